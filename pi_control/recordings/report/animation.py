"""A GIF of the rig and its plan."""

import io

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from pi_control.control.controller import Controller
from pi_control.numerics.compiled import Array
from pi_control.recordings.readers.steps import Steps
from pi_control.recordings.recording import Recording

_SIZE, _MARGIN, _OVERSAMPLING = np.array([600, 340]), 34, 2
_FRAME_S, _MAX_LENGTH_S, _REST_S, _LAST_FRAME_MS = 0.04, 12.0, 1.5, 1200
_PAUSE_S = 0.9  # a longer one begins a new trial
_TRAIL_FRAMES, _GHOSTS = 12, 4
_TILT, _TURN = 0.35, 0.5  # rad, of the view of a rig that leaves the plane
_PAPER, _INK, _PLAN, _GHOST, _TRAIL, _GOAL = (
    "#ffffff", "#1f2933", "#e8590c", "#fbd5bd", "#b8c2cc", "#2b8a3e"
)  # fmt: skip


def animate(controller: Controller, recording: Recording, steps: Steps) -> bytes:
    """The last 12 s of motion, at their own speed."""
    frame, elapsed = controller.end_effector, recording.elapsed()
    # Without a tool frame the last link has no length, so it is drawn to its centre of mass.
    bones = np.diff(frame.skeleton(recording.q[0]), axis=0)
    lever = controller.robot.model.inertias[frame.joint_index + 1].lever
    tip = np.append(0 * lever if np.abs(bones[-1:]).sum() > 1e-6 else lever, 1.0)

    def end(q: Array) -> Array:
        return frame.pose(q)[:3] @ tip

    def skeleton(q: Array) -> Array:
        return np.vstack([frame.skeleton(q), end(q)])

    glances, directions = recording.glances(controller.robot)
    moving = elapsed[glances[directions.any(axis=1)]]
    end_s = min(moving[-1] + _REST_S, elapsed[-1]) if len(moving) else elapsed[-1]
    times = np.arange(max(end_s - _MAX_LENGTH_S, 0.0), end_s, _FRAME_S)
    rows = np.searchsorted(elapsed, times - 1e-4)
    rigs = np.array([skeleton(q) for q in recording.q[rows]])
    goals = np.array([end(q) for q in steps.references(rows)])
    canvas = _Canvas(np.vstack([*rigs, goals[np.isfinite(goals).all(axis=1)]]))
    trials = np.cumsum(np.abs(np.diff(recording.times, prepend=np.inf)) > _PAUSE_S)
    images = []
    for k, positions in enumerate(steps.plans(rows)):
        canvas.clear()
        canvas.line(rigs[:, 0], _TRAIL, 2)  # a cart's rail
        if len(positions) and np.isfinite(positions).all():
            for knot in np.linspace(0, len(positions) - 1, _GHOSTS + 1)[1:].astype(int):
                canvas.line(skeleton(positions[knot]), _GHOST, 3)
            canvas.line(np.array([end(q) for q in positions]), _PLAN, 2)
            canvas.text(1, "plan", _PLAN)
        trail = slice(max(k - _TRAIL_FRAMES, 0), k + 1)
        canvas.line(rigs[trail, -1][trials[rows[trail]] == trials[rows[k]]], _TRAIL, 2)
        if np.isfinite(goals[k]).all():
            canvas.dots(goals[k : k + 1], None, _GOAL, 10)
            canvas.text(2, "goal", _GOAL)
        canvas.line(rigs[k], _INK, 5)
        canvas.dots(rigs[k], _PAPER, _INK, 5)
        trial = f", trial {trials[rows[k]]}" if trials[-1] > 1 else ""
        canvas.text(0, f"{times[k]:.1f} s{trial}", _INK)
        images.append(canvas.finish())
    file, durations = io.BytesIO(), [1e3 * _FRAME_S] * (len(images) - 1) + [_LAST_FRAME_MS]
    images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    return file.getvalue()


def _palette() -> Image.Image:
    """Each colour in three shades toward the paper, for smooth edges in few bytes."""
    inks = [ImageColor.getrgb(color) for color in (_INK, _PLAN, _GHOST, _TRAIL, _GOAL)]
    shades = [255 - share * (255 - np.array(inks)) for share in (1.0, 0.65, 0.3)]
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.vstack([[255] * 3, *shades]).astype(np.uint8).tobytes())
    return palette


class _Canvas:
    """Draws places (K, 3), seen from the side on which the rig moves most."""

    def __init__(self, places: Array) -> None:
        spreads, axes = np.linalg.eigh(np.cov(places[:, :2].T))
        x, y = axes[:, 1] * np.sign(axes[np.abs(axes[:, 1]).argmax(), 1])
        flat = spreads[0] < 1e-3 * (spreads[1] + places[:, 2].var())
        turn, tilt = np.arctan2(y, x) + _TURN * (not flat), _TILT * (not flat)
        right = np.array([np.cos(turn), np.sin(turn), 0.0])
        up = np.array([-np.sin(tilt) * right[1], np.sin(tilt) * right[0], np.cos(tilt)])
        self._view = np.column_stack([right, -up])
        low, high = (places @ self._view).min(axis=0), (places @ self._view).max(axis=0)
        scale = ((_SIZE - 2 * _MARGIN) / np.maximum(high - low, 1e-3)).min()
        self._view *= scale * _OVERSAMPLING
        self._origin = 0.5 * _OVERSAMPLING * (_SIZE - scale * (low + high))
        self._font, self._palette = ImageFont.load_default(15 * _OVERSAMPLING), _palette()

    def clear(self) -> None:
        self._image = Image.new("RGB", tuple((_SIZE * _OVERSAMPLING).tolist()), _PAPER)
        self._draw = ImageDraw.Draw(self._image)

    def line(self, places: Array, color: str, width: int) -> None:
        self._draw.line(self._pixels(places).ravel().tolist(), color, width * _OVERSAMPLING)

    def dots(self, places: Array, fill: str | None, outline: str, radius: int) -> None:
        for centre in self._pixels(places):
            box = np.append(centre - radius * _OVERSAMPLING, centre + radius * _OVERSAMPLING)
            self._draw.ellipse(box.tolist(), fill, outline, 2 * _OVERSAMPLING)

    def text(self, row: int, text: str, color: str) -> None:
        place = 12 * _OVERSAMPLING, (8 + 20 * row) * _OVERSAMPLING
        self._draw.text(place, text, color, self._font)

    def finish(self) -> Image.Image:
        image = self._image.reduce(_OVERSAMPLING)
        return image.quantize(palette=self._palette, dither=Image.Dither.NONE)

    def _pixels(self, places: Array) -> Array:
        return np.clip(places @ self._view + self._origin, -1e4, 1e4)
