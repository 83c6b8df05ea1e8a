"""Running one node as a process that has the last word on Ctrl-C and SIGTERM."""

import contextlib
import importlib.metadata
import logging
import os
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from pi_control.errors import InputError
from pi_control.resources import resolve
from pi_control.settings.files import write_strict_copy

_PROFILE_VARIABLES = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"


class _RosLog(logging.Handler):
    def __init__(self, node: Any) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(record.getMessage())


def _shun_shared_memory() -> None:
    """A process killed while it writes to Fast DDS shared memory can leave the reader deaf, and
    then the watchdog's commands never arrive. So we use UDP, unless the user has set DDS up."""
    environment = os.environ
    custom = any(map(environment.get, (*_PROFILE_VARIABLES, "ROS_STATIC_PEERS")))
    if custom or not rclpy.get_rmw_implementation_identifier().startswith("rmw_fastrtps"):
        return
    environment.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    if environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST":  # it forces shared memory
        profile = str(resolve("package://pi_control/config/dds/loopback.xml").resolve(strict=True))
        jazzy = int(importlib.metadata.version("rclpy").partition(".")[0]) < 9
        environment[_PROFILE_VARIABLES[jazzy]] = profile
        environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"


def _start_ros(arguments: Sequence[str]) -> None:
    """ROS refuses `[0, 3.14]`, among others, so it gets a tidied copy of each parameter file."""
    with tempfile.TemporaryDirectory() as folder:
        tidied = list(arguments)
        for i, argument in enumerate(arguments[:-1]):
            if argument == "--params-file":
                tidied[i + 1] = str(Path(folder) / f"{i}.yaml")
                write_strict_copy(Path(arguments[i + 1]), Path(tidied[i + 1]))
        try:
            rclpy.init(args=["pi-control", *tidied], signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise InputError(f"ROS refused the arguments {list(arguments)}: {error}") from error


@contextlib.contextmanager
def ros_started(arguments: Sequence[str]) -> Iterator[None]:
    _shun_shared_memory()
    _start_ros(arguments)
    try:
        yield
    finally:
        rclpy.try_shutdown()


def run_node(create: Callable[[], Any], arguments: Sequence[str]) -> int:
    """Call the node's `poll(executor)` until a signal comes, then its `finish()`."""
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    sys.setswitchinterval(0.0005)  # a thread that saves a model must not hold up the loop
    with ros_started(arguments):
        node = create()
        logging.getLogger("pi_control").addHandler(_RosLog(node))
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not interrupted.is_set():
                try:
                    node.poll(executor)
                except Exception:  # some rclpy releases raise on a wrong transition
                    node.get_logger().error(traceback.format_exc(), throttle_duration_sec=1.0)
        finally:
            node.finish()
            node.destroy_node()
    return 0
