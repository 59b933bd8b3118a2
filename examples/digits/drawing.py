"""Draws digits as unsteady pen strokes, so that the example needs no data set."""

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]
Labels = npt.NDArray[np.int64]

SIDE = 16

# Each digit is one stroke through points (x, y) of a grid that is 5 wide and 9 tall.
_STROKES = (
    "20 01 04 07 28 47 44 41 20",
    "12 20 24 28",
    "02 10 30 42 34 08 48",
    "01 20 41 33 14 45 47 28 07",
    "38 30 05 45",
    "40 00 03 33 45 47 28 07",
    "30 11 04 07 28 47 45 24 05",
    "00 40 24 18",
    "20 01 02 46 47 28 07 06 42 41 20",
    "43 24 03 01 20 41 44 37 18",
)
_POINTS = [np.array([list(map(int, point)) for point in stroke.split()]) - (2, 4) for stroke in _STROKES]
_PIXELS = np.stack(np.meshgrid(np.arange(SIDE), np.arange(SIDE)), axis=-1) - (SIDE - 1) / 2


def draw(digit: int, random: np.random.Generator) -> Floats:
    """One image, with its own wobble, slant, size, position, pen and noise. Ink is 1 and paper 0."""
    points = _POINTS[digit] + random.normal(0, 0.3, _POINTS[digit].shape)
    distortion = np.diag([1.7, 1.35]) + random.normal(0, 0.17, (2, 2))
    points = points @ distortion + random.uniform(-1.5, 1.5, 2)
    ink = np.clip(random.uniform(0.9, 1.5) - _distance_to_stroke(points), 0, 1)
    return np.asarray(np.clip(ink + random.normal(0, 0.12, ink.shape), 0, 1), np.float32)


def _distance_to_stroke(points: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
    segments = np.diff(points, axis=0)
    offsets = _PIXELS[:, :, None] - points[:-1]
    along = np.clip((offsets * segments).sum(-1) / (segments**2).sum(-1), 0, 1)
    return np.asarray(np.linalg.norm(offsets - along[..., None] * segments, axis=-1).min(-1))


def samples(count: int, seed: int) -> tuple[Floats, Labels]:
    """Images of shape [count, 1, SIDE, SIDE], and the digit that each shows."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, 10, count)
    return np.stack([draw(digit, random) for digit in labels])[:, None], labels
