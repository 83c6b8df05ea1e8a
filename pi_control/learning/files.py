"""Replacing a file so that a crash or a power cut leaves the old one or the new one, whole."""

import fcntl
import os
from pathlib import Path

from pi_control.errors import InputError


def write_file(path: Path, content: bytes) -> None:
    """The draft has a fixed name, so the next save takes up one that a kill left behind."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
            os.fsync(folder)
        finally:
            draft.unlink(missing_ok=True)
            os.close(folder)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def check_writable(path: Path) -> None:
    """Raise InputError unless a model can be saved at `path`."""
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write {path}. Choose a file in a folder that you may write to.")
