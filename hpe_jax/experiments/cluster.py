"""Where folds run: threads of this process, Dask workers on this computer, or a Dask cluster."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

import jax

from hpe_jax.cores import usable_cores
from hpe_jax.errors import HpeError
from hpe_jax.experiments.configs import Placement
from hpe_jax.models.backend import find_device

_MOST_THREADS = 8  # beyond these, tracing and reports would queue for Python's lock
_CONNECT_SECONDS = 10
_log = logging.getLogger(__name__)


class Workers(NamedTuple):
    pool: Executor
    size: int
    stop: threading.Event | None  # tells threads to save and end; Dask's workers get none


@contextlib.contextmanager
def open_workers(placement: Placement, tasks: int) -> Iterator[Workers]:
    """By default threads, which share data and compilations, unless there are many devices."""
    if placement.scheduler not in (None, "local"):
        with _on_scheduler(placement.scheduler) as workers:
            yield workers
        return
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share the GPUs
    on_gpu = find_device(placement.device).platform != "cpu" and ":" not in placement.device
    gpus = len(jax.local_devices()) if on_gpu else 0
    size = min(placement.workers or gpus or usable_cores(), tasks)
    if placement.scheduler or gpus > 1 or size > _MOST_THREADS:
        with _local_cluster(size, gpus) as workers:
            yield workers
        return
    pool, stop = ThreadPoolExecutor(size), threading.Event()
    try:
        yield Workers(pool, size, stop)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _on_scheduler(address: str) -> Iterator[Workers]:
    import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HpeError(f"No Dask scheduler answers at {address}.") from error
    with client:
        if not client.nthreads():
            _log.info("Waiting for a worker to join %s.", address)
            client.wait_for_workers(1)
        yield Workers(client.get_executor(pure=False), sum(client.nthreads().values()), None)


@contextlib.contextmanager
def _local_cluster(size: int, gpus: int) -> Iterator[Workers]:
    import distributed

    logging.getLogger("distributed").setLevel(logging.ERROR)  # it narrates each start and stop
    cluster = distributed.LocalCluster(
        n_workers=size,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(gpus)))
        for number, worker in enumerate(client.nthreads() if gpus else ()):
            client.run(_use_gpu, visible.split(",")[number % gpus], workers=[worker])
        yield Workers(client.get_executor(pure=False), size, None)


def _use_gpu(name: str) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = name
