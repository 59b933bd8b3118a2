"""Rounding to whole numbers by addition, for CPUs with no instruction for it. It stays in vectors, as no call would."""

from collections.abc import Callable

from aotc.compiler.numerics.floats import LAYOUTS, absolute, with_sign_of
from aotc.ir.scalar import Expr, select


def round_to_even(x: Expr) -> Expr:
    size, whole = absolute(x), 1 / LAYOUTS[x.dtype].epsilon  # From `whole` upwards, no float has a fraction.
    return select(size < whole, with_sign_of(x, size + whole - whole), x)


def floor(x: Expr) -> Expr:
    nearest = round_to_even(x)
    return select(x < nearest, nearest - 1, nearest)


def ceil(x: Expr) -> Expr:
    return -floor(-x)


ROUNDINGS: dict[str, Callable[[Expr], Expr]] = {"round": round_to_even, "floor": floor, "ceil": ceil}
