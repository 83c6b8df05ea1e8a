"""Writing the seconds before a fault, in a process of its own: holding an arm must go on."""

import multiprocessing
import os
import secrets
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from pi_control.recordings.journal import Pages
from pi_control.resources import resolve

MEMORY_S = 10.0


def save_fault_bag(folder: str, pages: Pages, logger: Any) -> threading.Thread:
    """Returns at once. Join the thread before the logger's node is destroyed."""
    name = f"fault_{time.strftime('%Y_%m_%d-%H_%M_%S')}_{secrets.token_hex(3)}"

    def supervise() -> None:
        # Both are inherited by the writer: it yields to control, and outlasts a Ctrl-C.
        os.nice(10)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            path = resolve(folder) / name
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(_write, path, pages).result()
        except Exception as error:
            logger.error(f"The bag of the fault is not saved. {error}")
        else:
            logger.warning(f"The seconds before the fault are in {path}")

    thread = threading.Thread(target=supervise)
    thread.start()
    return thread


def _write(path: Path, pages: Pages) -> None:
    from pi_control.recordings.bag_writer import write_bag  # the node itself never loads rosbags

    write_bag(path, pages)
