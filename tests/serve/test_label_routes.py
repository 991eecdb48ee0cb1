"""The routes of the pool, and the copies of photos that the server keeps for it."""

import csv
import os
import shutil
from hashlib import sha256
from io import BytesIO, StringIO
from zipfile import ZipFile

import pytest
from PIL import Image

from everlearn import Learner
from everlearn.images.decode import Box
from everlearn.serve.access import Access
from everlearn.serve.limits import Limits
from everlearn.sources.sample import Sample


def post(server, route, **body):
    return server.http.post(f"/api/{route}", json=body)


def send(server, photos):
    """`photos` are pairs of a name and the bytes."""
    files, names = [("files", ("photo", content)) for _, content in photos], [name for name, _ in photos]
    return server.http.post("/api/pool", files=files, data={"names": names})


def id_of(content):
    return sha256(content).hexdigest()


def copies(server):
    return {path.read_bytes() for path in server.path.parent.glob(f"{server.path.name}.photos/*/[!.]*")}


def table(content):
    return list(csv.DictReader(StringIO(content.decode("utf-8-sig"))))


def sorted_zip(server):
    response = server.http.get("/api/labels", params={"format": "zip"}).raise_for_status()
    zipped = ZipFile(BytesIO(response.content))
    assert len(set(map(str.casefold, zipped.namelist()))) == len(zipped.namelist())
    return {name: zipped.read(name) for name in zipped.namelist()}, int(response.headers["Missing-Files"])


def large(colour):
    Image.new("RGB", (600, 400), colour).save(buffer := BytesIO(), "PNG")
    return buffer.getvalue()


def shown(server, id, **query):
    return Image.open(BytesIO(server.http.get(f"/api/pictures/{id}", params=query).raise_for_status().content))


def test_a_heap_is_pooled_labelled_by_groups_and_downloaded(server, pictures):
    photos = {f"heap/{colour}-{n}.png": pictures.png(colour) for colour in ("red", "blue") for n in range(30)}
    extra = [("again.png", photos["heap/red-0.png"]), ("heap/cut.png", b"x"), ("heap/.DS_Store", b"x")]
    result = send(server, [*photos.items(), *extra]).json()["result"]
    assert (result["added"], result["duplicates"], result["pool"]) == (60, 1, 60)
    assert [file["source"] for file in result["skipped"]] == ["heap/cut.png"]
    assert copies(server) == set(photos.values())

    for group in post(server, "suggest", count=2).json():
        (colour,) = {sample["name"].split("-")[0] for sample in (group, *group["similar"])}
        ids = [sample["id"] for sample in (group, *group["similar"])]
        assert post(server, "pool/label", ids=ids, label=colour).json()["result"]["learned"] == 24
    post(server, "set", target_precision=0.95).raise_for_status()
    progress = server.http.get("/api/pool").json()
    assert [progress[key] for key in ("labelled", "pool", "accepted")] == [48, 12, 0]
    assert (progress["checks"], progress["lacking"], progress["can_stop"]) == (0, None, False)  # 12 cannot prove it

    rows = table(server.http.get("/api/labels").content)
    assert {row["source"]: row["label"] for row in rows} == {name: name[5:].split("-")[0] for name in photos}
    assert [row["by"] for row in rows] == ["person"] * 48 + ["model"] * 12
    files, missing = sorted_zip(server)
    assert (table(files.pop("_labels.csv")), missing) == (rows, 0)
    for row in rows:
        folder = "_unknown" if row["unknown"] == "true" else "_check/" * (row["by"] == "model") + row["label"]
        assert files.pop(row["source"].replace("heap", folder)) == photos[row["source"]]
    assert not files


def test_an_answer_may_be_sent_twice_but_never_overrules_another(server, pictures):
    send(server, photos := [(f"{n}.png", pictures.png("red")) for n in range(3)])
    ids = [id_of(content) for _, content in photos]
    assert [post(server, "pool/label", ids=ids[:2], label="red").json()["change"] for _ in range(2)] == [2, 2]
    assert "labelled 'red' meanwhile" in post(server, "pool/label", ids=ids, label="rose").json()["error"]
    assert post(server, "pool/clear", change=1).status_code == 412
    assert post(server, "set", target_precision=2).status_code == 400
    assert (server.classes(), server.http.get("/api/model").json()["pool"]) == ({"red": 2}, 1)


def test_odd_names_stay_inside_their_folders_and_lose_no_photo(server, pictures, tmp_path):
    names = ["../../up.png", f"{tmp_path}/root.png", "C:\\x\\con.png", "a/same.png", "b/SAME.png", "=1+1", "é" * 300]
    photos = [(name, pictures.png("red")) for name in names]
    assert send(server, photos).json()["result"]["added"] == len(names)
    assert sorted(os.listdir(tmp_path)) == ["colours.everlearn", "colours.everlearn.photos"]
    post(server, "pool/label", ids=[id_of(content) for _, content in photos], label="../up").raise_for_status()
    files, _ = sorted_zip(server)
    assert [row["source"] for row in table(files.pop("_labels.csv"))] == [n.replace("=", "'=") for n in names]
    assert set(files.values()) == {content for _, content in photos}
    assert all(name.count("/") == 1 and "\\" not in name and not name.startswith((".", "/")) for name in files)


def test_a_copy_lasts_only_as_long_as_the_model_knows_its_photo(server, pictures):
    kept, forgotten, cleared, undone = (pictures.png("red") for _ in range(4))
    send(server, [("a.png", kept), ("b.png", forgotten), ("c.png", cleared)])
    send(server, [("d.png", undone)])
    server.http.post("/api/undo")
    assert copies(server) == {kept, forgotten, cleared}
    post(server, "pool/label", ids=[id_of(kept)], label="red")
    post(server, "forget", ids=[id_of(forgotten)])
    assert copies(server) == {kept, cleared}
    post(server, "pool/clear")
    assert copies(server) == {kept}
    with Learner(server.path) as other:
        other.forget(label="red")
    server.http.get("/api/model")
    assert os.listdir(server.path.parent) == [server.path.name]


def test_a_refused_drop_leaves_nothing(start, pictures, tmp_path):
    server = start(limits=Limits(photo_bytes=len(photo := pictures.png("red")) + 1))
    assert "keeps at most" in send(server, [("a.png", photo), ("b.png", pictures.png("red"))]).json()["error"]
    error = send(server, [("heap/cut.png", b"x")]).json()["error"]
    assert "heap/cut.png" in error
    assert str(tmp_path) not in error
    assert not os.listdir(tmp_path)


def test_a_model_that_is_moved_with_its_folder_keeps_its_photos(server, start, tmp_path):
    send(server, [("a.png", photo := large("red"))])
    server.stop()
    for suffix in ("", ".photos"):
        shutil.move(f"{server.path}{suffix}", tmp_path / f"moved.everlearn{suffix}")
    assert shown(start(name="moved.everlearn"), id_of(photo)).size == (600, 400)


def test_a_pool_from_the_command_line_is_shown_from_its_files_while_they_are_unchanged(server, tmp_path):
    (path := tmp_path / "own.png").write_bytes(photo := large("red"))
    with Learner(server.path, encoder="pixels", settings={"size": 4}) as other:
        other.pool(path)
        (boxed := tmp_path / "boxed.png").write_bytes(large("blue"))
        other.pool(Sample(str(boxed), boxed.read_bytes, box=Box(10, 20, 200, 300)))
        whole, box = (sample.id for sample in other.labels())
    assert [shown(server, whole).size, shown(server, whole, size=300).size] == [(600, 400), (300, 200)]
    assert shown(server, box).size == (200, 300)
    files, _ = sorted_zip(server)
    assert files["_unknown/own.png"] == photo
    assert Image.open(BytesIO(files["_unknown/boxed_10_20_200_300.png"])).size == (200, 300)

    path.write_bytes(large("green"))
    boxed.unlink()
    assert [shown(server, id).size for id in (whole, box)] == [(96, 64), (64, 96)]
    files, missing = sorted_zip(server)
    assert (sorted(files), missing, len(table(files["_missing.csv"]))) == (["_labels.csv", "_missing.csv"], 2, 2)
    assert server.http.get("/api/pictures/own.png").status_code == 404


def test_a_frame_is_shown_from_its_video(server, tmp_path):
    av = pytest.importorskip("av")
    with av.open(tmp_path / "clip.mp4", "w") as video:
        stream = video.add_stream("mpeg4", 1, width=320, height=240)
        frames = [av.VideoFrame.from_image(Image.new("RGB", (320, 240), colour)) for colour in ("red", "blue")]
        for frame in (*frames, None):
            video.mux(stream.encode(frame))
    with Learner(server.path, encoder="pixels", settings={"size": 4}) as other:
        other.pool(tmp_path / "clip.mp4")
        _, second = other.labels()
    picture = shown(server, second.id)
    assert (picture.size, picture.getpixel((9, 9))) == ((320, 240), pytest.approx((0, 0, 255), abs=9))


def test_a_name_that_a_client_gave_is_never_opened(server, tmp_path):
    (path := tmp_path / "own.png").write_bytes(photo := large("red"))
    server.teach([("files", ("photo", photo))], names=[str(path)], label="red").raise_for_status()
    assert shown(server, id_of(photo)).size == (96, 64)


@pytest.mark.parametrize("route", ["labels", "pictures/{id}"])
def test_a_read_only_server_gives_no_whole_photo(server, start, route):
    send(server, [("a.png", photo := large("red"))])
    assert start(Access(read_only=True)).http.get("/api/" + route.format(id=id_of(photo))).status_code == 403
