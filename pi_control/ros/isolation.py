"""Child processes that cannot reach a real robot, and cannot outlive us."""

import contextlib
import ctypes
import os
import secrets
import signal
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

_SET_PARENT_DEATH_SIGNAL = 1
_EXIT_WAIT_S = 8.0


def private_network() -> dict[str, str]:
    """Environment for a ROS domain and a Gazebo partition of our own, on loopback."""
    domains = [d for d in map(str, range(30, 100)) if d != os.environ.get("ROS_DOMAIN_ID")]
    return {
        "ROS_DOMAIN_ID": secrets.choice(domains),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
        "GZ_IP": "127.0.0.1",
        "GZ_PARTITION": f"pi_control_{secrets.token_hex(4)}",
    }


@contextlib.contextmanager
def child(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """In its own session, so that Ctrl-C reaches us alone and we choose the order of exit."""
    prctl = ctypes.CDLL(None).prctl
    process = subprocess.Popen(
        command,
        start_new_session=True,
        preexec_fn=lambda: prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGTERM),
        **options,
    )
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_WAIT_S)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
