"""A controller that learns a robot's dynamics while it moves."""

from typing import TYPE_CHECKING, Any

from pi_control.errors import InputError

if TYPE_CHECKING:
    from pi_control.control.controller import Controller

__all__ = ["Controller", "InputError"]


def __getattr__(name: str) -> Any:
    # Lazy, so that entry points can cap BLAS threads before numpy loads.
    if name == "Controller":
        from pi_control.control.controller import Controller

        return Controller
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
