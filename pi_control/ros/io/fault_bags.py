"""Writing the seconds before a fault, in a process of its own: holding an arm must go on."""

import multiprocessing
import os
import secrets
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from pi_control.errors import InputError
from pi_control.recordings.journal import Pages
from pi_control.resources import resolve

MEMORY_S = 10.0


def save_fault_bag(folder: str, pages: Pages, logger: Any) -> threading.Thread:
    """Returns at once. Join the thread before the logger's node is destroyed."""
    name = f"fault_{time.strftime('%Y_%m_%d-%H_%M_%S')}_{secrets.token_hex(3)}"
    path = resolve(folder) / name

    def supervise() -> None:
        # Both are inherited by the writer: it yields to control, and outlasts a Ctrl-C.
        os.nice(10)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        writer = multiprocessing.get_context("spawn").Process(target=_write, args=(path, pages))
        writer.start()
        writer.join()
        if writer.exitcode:
            logger.error(f"The bag of the fault is not saved to {path}. The cause is above.")
        else:
            logger.warning(f"The seconds before the fault are in {path}")

    thread = threading.Thread(target=supervise)
    thread.start()
    return thread


def _write(path: Path, pages: Pages) -> None:
    from pi_control.recordings.bag_writer import write_bag  # the node itself never loads rosbags

    try:
        write_bag(path, pages)
    except InputError as error:
        sys.exit(str(error))
