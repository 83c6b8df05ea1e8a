"""The error that users' input raises."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """A parameter, file or goal is wrong. The message names the cause and the fix."""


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
