"""The errors of users' input, and of the control loop."""

import difflib
import traceback
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """A parameter, file or goal is wrong. The message names the cause and the fix."""


class FaultError(Exception):
    """The controller must stop the rig. The message names the cause and what to check."""


def describe_fault(error: Exception) -> str:
    return str(error) if isinstance(error, FaultError) else traceback.format_exc()


def raise_problems(subject: str, problems: Sequence[str]) -> None:
    """Report all the problems of one input in one message, if it has any."""
    if len(problems) == 1:
        raise InputError(f"{subject}: {problems[0]}")
    if problems:
        raise InputError("\n- ".join([f"{subject}: {len(problems)} problems", *problems]))


def suggest(name: str, choices: Iterable[str]) -> str:
    """Offer the choice nearest to a mistyped name, or else all of them."""
    choices = list(choices)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
