"""Which column of a table holds which joint's position, velocity and effort."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pi_control.errors import InputError, raise_problems, suggest
from pi_control.robot.robot import Robot

_WORDS = {
    "position": {"position", "positions", "pos", "q", "angle", "theta"},
    "velocity": {"velocity", "velocities", "vel", "v", "speed", "dq", "qd", "qdot", "omega"},
    "effort": {"effort", "efforts", "eff", "tau", "torque", "force", "u", "command", "cmd"},
}
_TIME = {"time", "t", "timestamp", "stamp", "seconds"}
_SENT = {"con", "cmd", "command", "commanded", "sent"}
_WANTED = {"des", "desired", "ref", "reference", "target", "goal", "setpoint", "error", "err"}
_MEASURED = {"meas", "measured", "actual"}
_ANGLES = {"": 1.0, "rad": 1.0, "radians": 1.0, "m": 1.0, "mm": 1e-3}
_ANGLES |= dict.fromkeys(("deg", "degrees", "°"), math.pi / 180)
_UNITS = {
    "time": {"": 1.0, "s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9},
    "position": _ANGLES,
    "velocity": {f"{u}/s": k for u, k in _ANGLES.items()} | {"": 1.0, "rpm": math.tau / 60},
    "effort": {"": 1.0, "nm": 1.0, "n": 1.0, "mnm": 1e-3},
}
_BRACKETS = re.compile(r"\s*[(\[]([^\d()\[\]]*)[)\]]\s*$")


class Column(NamedTuple):
    place: int | None  # None: a velocity that the table lacks
    scale: float  # to SI units


def _words(title: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _BRACKETS.sub("", title))
    return [word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", spaced.lower())]


def _letters(text: str) -> str:
    return "".join(_words(text))


def _beside(name: str, words: list[str]) -> list[str] | None:
    """The other words, if a run of `words` spells `name`."""
    letters = _letters(name)
    for begin in range(len(words)):
        for end in range(begin + 1, len(words) + 1):
            if "".join(words[begin:end]) == letters:
                return words[:begin] + words[end:]
    return None


def time_columns(titles: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
    """Those titled as the time, like `t (ms)`; or else those that mention it, like `sim_time`."""
    if "time" in chosen:
        return _titled(titles, chosen["time"])
    words = [set(_words(title)) - set(_UNITS["time"]) for title in titles]
    exact = [i for i, used in enumerate(words) if used and used <= _TIME]
    return exact or [i for i, used in enumerate(words) if used & (_TIME - {"t"})]


def _unit(title: str) -> str:
    if bracketed := _BRACKETS.search(title):
        return re.sub(r"[\s·*.-]", "", bracketed[1].lower())
    *_, before, last = ["", "", *_words(title)]
    if last == "s" and f"{before}/s" in _UNITS["velocity"]:
        return f"{before}/s"
    return last if last in {*_UNITS["time"], "deg", "degrees", "mm", "rpm"} else ""


def _candidates(
    titles: Sequence[str], kind: str, robot: Robot, measured_effort: bool
) -> dict[str, list[int]]:
    """By joint: the columns that name it; or, in a table that numbers its joints, its number's."""
    named: dict[str, list[int]] = {}
    numbered: dict[int, list[int]] = {}
    wants_sent = kind == "effort" and not measured_effort
    shunned = _WANTED | (_MEASURED if wants_sent else _SENT)
    for index, title in enumerate(titles):
        words = _words(title)
        rests = {name: _beside(name, words) for name in robot.joints}
        joint = max((name for name in rests if rests[name] is not None), key=len, default="")
        rest = set(rests[joint] or []) if joint else set(words)
        found = next((k for k, known in _WORDS.items() if rest & known), "")
        if found == kind and not rest & shunned:
            if joint:
                named.setdefault(joint, []).append(index)
            else:
                number = next((int(word) for word in words if word.isdecimal()), 1)
                numbered.setdefault(number, []).append(index)
    orders = [robot.joints, robot.actuated_joints] if kind == "effort" else [robot.joints]
    for joints in orders:
        if not named and len(joints) == len(numbered):
            named = {name: numbered[k] for name, k in zip(joints, sorted(numbered), strict=True)}
    for name, indices in named.items():
        explicit = [i for i in indices if {*_words(titles[i])} & (_SENT | _MEASURED)]
        named[name] = explicit or indices
    return named


def find_columns(
    subject: str,
    titles: Sequence[str],
    robot: Robot,
    measured_effort: bool,
    chosen: Mapping[str, str],
) -> list[Column]:
    """The columns of time, q, v and effort. `chosen` maps `time` or `JOINT.KIND` to a title."""
    found = {"time": time_columns(titles, chosen)}
    for kind in _WORDS:
        by_joint = _candidates(titles, kind, robot, measured_effort)
        for joint in robot.actuated_joints if kind == "effort" else robot.joints:
            found[f"{joint}.{kind}"] = by_joint.get(joint, [])
    for key, title in chosen.items():
        if key not in found:
            raise InputError(f"--column cannot set '{key}'. {suggest(key, found)}")
        found[key] = _titled(titles, title)
        if not found[key]:
            raise InputError(f"{subject} has no column '{title}'. {suggest(title, titles)}")
    columns, problems = [], []
    missing = [key for key, at in found.items() if not at and not key.endswith(".velocity")]
    if missing:
        hint = " For measured effort, add --set use_measured_effort=true." * (not measured_effort)
        problems.append(
            f"no column among {list(titles)} holds {', '.join(missing)}. Title one so, or "
            f"add --column {missing[0]}=TITLE.{hint * missing[-1].endswith('.effort')}"
        )
    for key, indices in found.items():
        units, unit = _UNITS[key.rpartition(".")[2]], _unit(titles[indices[0]]) if indices else ""
        if len(indices) > 1:
            rivals = [titles[i] for i in indices]
            problems.append(f"any of {rivals} could be {key}. Choose with --column {key}=TITLE.")
        elif unit not in units:
            known = ", ".join(filter(None, units))
            problems.append(f"'{titles[indices[0]]}' is in '{unit}'. Convert it to one of {known}.")
        columns.append(Column(indices[0] if indices else None, units.get(unit, 1.0)))
    raise_problems(subject, problems)
    return columns


def _titled(titles: Sequence[str], wanted: str) -> list[int]:
    spellings = ((title.lower(), _BRACKETS.sub("", title).lower()) for title in titles)
    return [i for i, both in enumerate(spellings) if wanted.lower() in both]
