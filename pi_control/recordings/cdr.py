"""Decoding many ROS messages at once.

A driver's messages differ only in their stamps and numbers. So one message is walked to find where
those lie, and all that match it elsewhere are read as the columns of one array.
"""

import struct
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pi_control.numerics.compiled import Array

_HEADER = 4  # bytes that name the encoding; alignment counts from their end


class Layout:
    """Where the fields of one CDR message lie. Its methods walk them in order."""

    def __init__(self, raw: bytes) -> None:
        self._raw, self._at, self._order = raw, _HEADER, "<" if raw[1] & 1 else ">"
        self.fixed = [1]  # the bytes that all messages of this layout share; padding is garbage
        self.fields: list[tuple[slice, str]] = []
        self.names: list[str] = []

    def _take(self, size: int, alignment: int) -> slice:
        begin = self._at + -(self._at - _HEADER) % alignment
        self._at = begin + size
        if self._at > len(self._raw):
            raise ValueError("a message is cut short")
        return slice(begin, self._at)

    def _fixed(self, size: int, alignment: int) -> bytes:
        span = self._take(size, alignment)
        self.fixed += range(span.start, span.stop)
        return self._raw[span]

    def count(self) -> int:
        return int(struct.unpack(f"{self._order}I", self._fixed(4, 4))[0])

    def text(self) -> str:
        return self._fixed(self.count(), 1)[:-1].decode(errors="replace")

    def numbers(self, kind: str, count: int) -> None:
        size = int(kind[1:])
        self.fields.append((self._take(size * count, size if count else 1), self._order + kind))


def joint_state(layout: Layout) -> None:
    """The fields are the stamp (s, ns), the positions, the velocities and the efforts."""
    layout.numbers("i4", 2)
    layout.text()
    layout.names = [layout.text() for _ in range(layout.count())]
    for _ in range(3):
        layout.numbers("f8", layout.count())


def float64_multi_array(layout: Layout) -> None:
    """The one field is the data."""
    for _ in range(layout.count()):
        layout.text(), layout.count(), layout.count()
    layout.count()
    layout.numbers("f8", layout.count())


def decode(
    messages: Sequence[bytes], walk: Callable[[Layout], None]
) -> Iterator[tuple[Array, list[str], list[Array]]]:
    """For each layout: which messages (K,) have it, its names, and its fields (K, any)."""
    sizes = np.fromiter(map(len, messages), int)
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        joined = b"".join(map(messages.__getitem__, rows.tolist()))
        table = np.frombuffer(joined, np.uint8).reshape(len(rows), size)
        while len(rows):
            layout = Layout(table[0].tobytes())
            walk(layout)
            alike = (table[:, layout.fixed] == table[0, layout.fixed]).all(axis=1)
            fields = [table[alike, span].view(kind) for span, kind in layout.fields]
            yield rows[alike], layout.names, fields
            rows, table = rows[~alike], table[~alike]
