"""Finding and reading files, with or without ROS."""

import os
from pathlib import Path

from pi_control.errors import InputError

MAX_TEXT_BYTES = 10_000_000
_CHECKOUT = Path(__file__).resolve().parents[1]


def share_directory(package: str) -> Path:
    """Where a package keeps its data: in this checkout, beside this install, or in a workspace."""
    if package == "pi_control" and (_CHECKOUT / "resource" / package).exists():
        return _CHECKOUT
    workspaces = [Path(p) for p in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if p]
    beside = [_CHECKOUT, *_CHECKOUT.parents] if package == "pi_control" else []
    for prefix in beside + workspaces:
        if (prefix / "share" / package).is_dir():
            return prefix / "share" / package
    raise InputError(
        f"Package '{package}' is not on AMENT_PREFIX_PATH. "
        "Source its workspace, or give a file path instead."
    )


def resolve(address: str | Path) -> Path:
    """The file behind a path, a file:// address or a package:// address."""
    text = str(address)
    if text.startswith("package://"):
        package, _, inside = text.removeprefix("package://").partition("/")
        return share_directory(package) / inside
    return Path(text.removeprefix("file://")).expanduser()


def read_bytes(path: Path) -> bytes:
    """A user's text file, undecoded: its parser knows the encodings of its format."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES:,} bytes. Check the path.")
    return content
