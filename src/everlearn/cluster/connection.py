"""A connection to Ray, and `map` over its workers."""

import logging
import os
import socket
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from ipaddress import ip_address
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import urlsplit

from everlearn.cluster.payloads import packed, unpacked
from everlearn.cluster.worker import VERSION, Job, Work, serve
from everlearn.errors import EverlearnError, needs_extra
from everlearn.machine import cores

T = TypeVar("T")
RETRIES = 10  # of a job whose worker dies
PATIENCE = 30  # seconds of waiting before a word on why


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray's nodes that start in this block listen on loopback alone, and report to nobody.

    Even with reporting off, Ray's dashboard process asks the clouds' metadata addresses, so it is not started.
    """
    from unittest.mock import patch  # slow to import

    from ray._private import node, ray_constants

    quiet = {"RAY_USAGE_STATS_ENABLED": "0", ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
    with (
        patch.dict(os.environ, quiet),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server"),
    ):
        yield


def _is_loopback(address: str) -> bool:
    """This fails at once if nothing listens there, where Ray would try for many minutes."""
    place = urlsplit(address if "://" in address else f"//{address}")
    if not (place.hostname and place.port):
        raise ValueError("that is no HOST:PORT")
    with socket.create_connection((place.hostname, place.port), timeout=10) as connection:
        return ip_address(connection.getpeername()[0]).is_loopback


class Cluster:
    """`address` is a head node's HOST:PORT, `auto` for this machine's own, or `local` to start one here.

    Ray has one connection a process. One that the user's program has made is used as it is, and left open.
    """

    _lock, _users, _ours = Lock(), 0, False

    def __init__(self, address: str) -> None:
        with needs_extra("ray", "Spreading work over Ray"):
            import ray
        self._ray: Any = ray
        self._shared: list[Any] = []
        self._warned: set[str] = set()
        with Cluster._lock:
            if not ray.is_initialized():
                self._connect(address)
                Cluster._ours = True
            Cluster._users += 1

    def share(self, payload: bytes) -> int:
        """Hold a payload for workers to fetch when they need it. Gives its number."""
        self._shared.append(self._ray.put(payload))
        return len(self._shared) - 1

    def uses_gpu(self, device: str) -> bool:
        """Whether work that can run on a GPU should wait for one."""
        return device.startswith("cuda") or (device == "auto" and bool(self._ray.cluster_resources().get("GPU")))

    def map(
        self, work: Work, jobs: Iterable[tuple[T, Job]], *, gpu: bool, ordered: bool = True
    ) -> Iterator[tuple[T, Job]]:
        """Each job's answer, once, beside what came with the job. Only a few jobs are read ahead.

        If the caller stops early, those few run on until they end or this process leaves Ray. They are not cancelled,
        because Ray 2.61 can abort the whole process when a task is cancelled just as it starts.
        """
        remote = self._ray.remote(num_cpus=1, num_gpus=int(gpu), max_calls=0, max_retries=RETRIES)(serve)
        pending: dict[Any, T] = {}
        ahead, resource = 0, "GPU" if gpu else "CPU"
        for number, (kept, job) in enumerate(jobs):
            if number % 64 == 0:  # nodes come and go
                ahead = 2 + 2 * int(self._ray.cluster_resources().get(resource, 0))
            pending[remote.remote(work, VERSION, packed(job), self._shared)] = kept
            while len(pending) >= ahead:
                yield self._next(pending, resource, ordered)
        while pending:
            yield self._next(pending, resource, ordered)

    def close(self) -> None:
        self._shared.clear()
        with Cluster._lock:
            Cluster._users -= 1
            if Cluster._ours and not Cluster._users:
                Cluster._ours = False
                self._ray.shutdown()

    def _next(self, pending: dict[Any, T], resource: str, ordered: bool) -> tuple[T, Job]:
        awaited = [next(iter(pending))] if ordered else list(pending)
        try:
            while not (ready := self._ray.wait(awaited, timeout=PATIENCE)[0]):
                if not self._ray.cluster_resources().get(resource):
                    self._warn(f"The cluster has no {resource} to work on. Waiting for a node to join.")
            answer = unpacked(self._ray.get(ready[0]))
        except self._ray.exceptions.RayError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise EverlearnError(
                f"A worker failed. Check that each node has everlearn with its extras, and memory to spare, and run "
                f"this again. The cause: {cause}"
            ) from error
        if "error" in answer:
            raise EverlearnError(answer["error"])
        for message in answer.pop("warnings"):
            self._warn(message)
        return pending.pop(ready[0]), answer

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, stacklevel=1)

    def _connect(self, address: str) -> None:
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            with warnings.catch_warnings(action="ignore"):
                if address == "local":
                    with on_loopback():
                        self._ray.init("local", num_cpus=cores(), include_dashboard=False, **quiet)
                else:  # left to itself, Ray puts this machine's outer address in the place of a loopback one
                    with on_loopback() if address != "auto" and _is_loopback(address) else nullcontext():
                        self._ray.init(address, **quiet)
        except Exception as error:  # Ray raises many kinds
            with suppress(Exception):
                self._ray.shutdown()
            cause = str(error).strip().partition("\n")[0]
            raise EverlearnError(
                f"Cannot reach Ray at {address!r}. Give the HOST:PORT that `ray start --head` printed, or local. "
                f"The cause: {cause}"
            ) from error
