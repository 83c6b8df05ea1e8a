"""The low-priority process in which refits run while the controller is live."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from typing import Any


def _prepare() -> None:
    os.nice(19)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the controller to answer
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(0)


def _load_torch() -> None:
    import pi_control.gp.fit  # noqa: F401


class RefitProcess(Executor):
    """One worker, started again if it dies."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        others = set(multiprocessing.active_children())
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)
        self._pool.submit(_load_torch)
        self._workers = set(multiprocessing.active_children()) - others

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        try:
            return self._pool.submit(fn, *args, **kwargs)
        except BrokenExecutor:
            self._start()
            return self._pool.submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """A refit under way is worth nothing now, so it is not waited for."""
        for worker in self._workers:
            worker.kill()
        self._pool.shutdown(wait, cancel_futures=True)
