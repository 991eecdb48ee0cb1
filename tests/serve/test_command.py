"""`everlearn serve`, as a process."""

import signal
import subprocess
import sys

import httpx
import pytest

from everlearn import Learner

SERVE = [sys.executable, "-m", "everlearn", "serve"]


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl+C cannot be sent to one process.")
def test_it_serves_a_new_model_on_loopback_until_interrupted(tmp_path, pictures, monkeypatch):
    monkeypatch.setenv("EVERLEARN_TOKEN", "open-sesame-123")
    command = [*SERVE, tmp_path / "new.everlearn", "--port", "0", "--encoder", "pixels", "--memory", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "no classes yet" in process.stdout.readline()
            url = process.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                assert http.get("/api/model").status_code == 401
                http.headers["Authorization"] = "Bearer open-sesame-123"
                assert http.post("/api/learn", files=pictures.parts("red"), data={"label": "red"}).status_code == 200
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (0, "")
        finally:
            process.kill()
    with Learner(tmp_path / "new.everlearn") as model:
        assert (model.classes, model.info().remembered) == ({"red": 4}, 3)


def test_what_cannot_be_served_fails_at_the_start_with_its_cause(server, tmp_path):
    for arguments, cause in [
        (["--port", server.url.rpartition(":")[2]], "Give another --port"),
        (["--port", "0", "--read-only"], "does not exist"),
    ]:
        ended = subprocess.run([*SERVE, tmp_path / "m", *arguments], capture_output=True, text=True, timeout=60)
        assert ended.returncode == 1 and cause in ended.stderr and "Traceback" not in ended.stderr
