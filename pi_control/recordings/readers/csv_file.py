"""Reading a recording from CSV, as loggers and spreadsheets write it."""

import contextlib
import csv
import itertools
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TextIO

import numpy as np

from pi_control.errors import InputError
from pi_control.numerics.compiled import Array
from pi_control.recordings.readers.columns import find_columns, time_columns
from pi_control.recordings.recording import MAX_SAMPLES, Recording, SampleStore, means_to_next
from pi_control.robot.robot import Robot

MAX_BYTES = 3_000_000_000
_MAX_LINE, _MAX_TITLE_LINES, _BATCH = 20_000, 50, 4096
_BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "-"}


def read_csv(
    path: Path,
    robot: Robot,
    measured_effort: bool,
    chosen: Mapping[str, str],
    progress: Callable[[float], None],
) -> Recording:
    """`chosen` names columns outright; `progress` gets the share of the file that is read."""
    size, n = path.stat().st_size, len(robot.joints)
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Split it.")
    store, rejected = SampleStore(robot), Counter[str]()
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        table = _Table(path, file, chosen)
        columns = find_columns(str(path), table.titles, robot, measured_effort, chosen)
        present = [k for k, column in enumerate(columns) if column.place is not None]
        places = [column.place for column in columns if column.place is not None]
        for cells in table.batches(places, rejected):
            rows = np.full((len(cells), len(columns)), np.nan)
            rows[:, present] = cells
            rows *= [column.scale for column in columns]
            rows[np.isinf(rows)] = np.nan
            whole = ~np.isnan(np.delete(rows, np.s_[1 + n : 1 + 2 * n], axis=1)).any(axis=1)
            rejected["time, position or effort missing"] += int((~whole).sum())
            store.add(rows[whole])
            if len(store) > MAX_SAMPLES:
                raise InputError(f"{path} is over the limit of {MAX_SAMPLES:,} rows. Split it.")
            progress(os.lseek(file.fileno(), 0, os.SEEK_CUR) / size)
    source = "columns " + ", ".join(table.titles[place] for place in places)
    recording = store.recording(str(path), source, +rejected)
    if measured_effort:
        means_to_next(recording.efforts)
    return recording


class _Table:
    def __init__(self, path: Path, file: TextIO, chosen: Mapping[str, str]) -> None:
        """Reads up to the header, and the row of units under it if there is one."""
        self._path, self._line_number = path, 0
        self._lines: Iterator[str] = iter(lambda: file.readline(_MAX_LINE), "")
        self._marks: set[str] = set()  # the decimal marks seen so far
        self.titles: list[str] = []
        self._find_header(chosen)
        self._header = self.titles
        following = next(self._lines, "")
        units = self._split(following)
        if len(units) == len(self.titles) and any(units) and not any(map(str.isdigit, following)):
            pairs = zip(self.titles, units, strict=True)
            self.titles = [f"{t} [{u.strip('()[]')}]" if u else t for t, u in pairs]
            following = "\n"
        self._lines = itertools.chain([following], self._lines)

    def _find_header(self, chosen: Mapping[str, str]) -> None:
        """The fullest line that names the time: a title above it may do so too."""
        head, candidates = list(itertools.islice(self._lines, _MAX_TITLE_LINES)), []
        for number, line in enumerate(head, start=1):
            self._delimiter = max(";\t|,", key=line.count) if {*line} & {*";\t|,"} else None
            titles = self._split(line.lstrip("#% "))
            if len(titles) > 2 and time_columns(titles, chosen):
                fullness = bool(self._delimiter), sum(map(bool, titles))
                candidates.append((fullness, number, self._delimiter, titles))
        if not candidates:
            raise InputError(
                f"{self._path} has no row of column titles with `time` among them in its first "
                f"{_MAX_TITLE_LINES} lines. Give a rosbag2 folder, or UTF-8 CSV with such a row; "
                "--column time=TITLE names another title."
            )
        _, self._line_number, self._delimiter, self.titles = max(candidates, key=lambda c: c[0])
        self._lines = itertools.chain(head[self._line_number :], self._lines)

    def _split(self, line: str) -> list[str]:
        line = line.replace("\0", "\ufffd").strip("\n" if self._delimiter else None)
        cells = csv.reader([line], delimiter=self._delimiter or " ", skipinitialspace=True)
        return [cell.strip() for cell in next(cells)]

    def batches(self, places: list[int], rejected: Counter[str]) -> Iterator[Array]:
        """The numbers at `places` of each row; NaN for an empty cell."""
        while lines := list(itertools.islice(self._lines, _BATCH)):
            cells = self._parse_tidy(lines, places)
            yield self._parse(lines, places, rejected) if cells is None else cells
            self._line_number += len(lines)

    def _parse_tidy(self, lines: list[str], places: list[int]) -> Array | None:
        """The quick way, for whole rows of plain numbers."""
        delimiter, text = self._delimiter, "".join(lines)
        marks = {mark for mark in ".," if mark != delimiter and mark in text}
        separators = len(lines) * (len(self.titles) - 1)
        if delimiter and text.count(delimiter) == separators and len(self._marks | marks) < 2:
            with contextlib.suppress(ValueError):
                lines = text.replace(",", ".").splitlines() if "," in marks else lines
                cells = np.loadtxt(lines, delimiter=delimiter, usecols=places, ndmin=2)
                self._marks |= marks
                return cells
        return None

    def _parse(self, lines: list[str], places: list[int], rejected: Counter[str]) -> Array:
        rows = []
        for number, line in enumerate(lines, start=self._line_number + 1):
            cells, where = self._split(line), f"{self._path}, line {number}"
            if not any(cells) or cells == self._header or line.lstrip().startswith("#"):
                continue
            if any(cells[len(self.titles) :]) or len(line) == _MAX_LINE:
                raise InputError(
                    f"{where} has {len(cells)} cells under {len(self.titles)} titles. "
                    "If its numbers have decimal commas, save it with semicolons between cells."
                )
            if len(cells) <= max(places) or (len(cells) < len(self.titles) and line[-1] != "\n"):
                rejected["row cut short"] += 1
            else:
                rows.append([self._number(cells[k], where, self.titles[k]) for k in places])
        return np.array(rows).reshape(-1, len(places))

    def _number(self, cell: str, where: str, title: str) -> float:
        try:
            number = float(cell.replace(",", ".").replace("−", "-"))
        except ValueError:
            if cell.lower() in _BLANKS:
                return math.nan
            raise InputError(
                f"{where}: '{title}' is {cell[:40]!r}. Write a plain number, with no unit or "
                "thousands separator, or delete the line."
            ) from None
        self._marks |= {*cell} & {*".,"}
        if len(self._marks) > 1:
            raise InputError(
                f"{where}: '{title}' is {cell!r}, but other numbers have the other decimal mark, "
                "so one may separate thousands. Use only points, or only commas."
            )
        return number
