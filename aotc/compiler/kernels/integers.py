"""Emits symbolic integers, each in the narrowest width that holds it."""

import itertools
from collections.abc import Callable

import numpy as np

from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.instructions import binary, compare, like, resize, select, splat
from aotc.compiler.kernels.scopes import Scopes
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Call, Dim, Index, Opaque, Sym, Var
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr

_serials = itertools.count()


class Lane(Index):
    """The place within a vector. Whatever depends on a lane is emitted as a vector."""

    extent: int


def new_lane(width: int) -> Dim:
    return Lane(f"w{next(_serials):012}", width) if width > 1 else 0


def lane_of(variables: frozenset[Var]) -> Lane | None:
    for each in variables:  # A generator would take several times as long, and every emitted value comes here.
        if isinstance(each, Lane):
            return each
    return None


def lane_count(variables: frozenset[Var]) -> int | None:
    lane = lane_of(variables)
    return None if lane is None else lane.extent


def first_lane(dim: Dim) -> Dim:
    return symbolic.substitute(dim, {lane_of(symbolic.free(dim)): 0})


def each_lane(dim: Dim) -> list[Dim]:
    """What `dim` is in each of its lanes."""
    lane = lane_of(symbolic.free(dim))
    return [dim] if lane is None else [symbolic.substitute(dim, {lane: place}) for place in range(lane.extent)]


class Integers:
    def __init__(self, scopes: Scopes, index_bits: int, compute: Callable[[Expr], ir.Value]) -> None:
        self._scopes, self._index_bits, self._compute = scopes, index_bits, compute

    def bits_for(self, *dims: Dim) -> int:
        """A width that holds these exactly. Scalars take a whole register; vectors take as little as they can."""
        if not all(-(2**31) <= limit < 2**31 for dim in dims for limit in symbolic.bounds(dim)):
            return 64
        return 32 if any(lane_count(symbolic.free(dim)) for dim in dims) else self._index_bits

    def emit(self, dim: Dim, bits: int) -> ir.Value:
        """`dim` modulo 2 to the `bits`."""
        key = (dim, bits)
        if key not in self._scopes.known:
            self._scopes.known[key] = self._emit(dim, bits)
        return self._scopes.known[key]

    def pair(self, left: Dim, right: Dim) -> tuple[ir.Value, ir.Value]:
        """Two integers, exactly, in one type."""
        bits, width = self.bits_for(left, right), lane_count(symbolic.free(left) | symbolic.free(right))
        return splat(self.emit(left, bits), width), splat(self.emit(right, bits), width)

    def _emit(self, dim: Dim, bits: int) -> ir.Value:
        if isinstance(dim, int):
            return instructions.number(dim, instructions.integer_type(bits))
        if not isinstance(dim, symbolic.Poly):
            return resize(self._atom(dim), bits)
        # The constant is added last, so that neighbouring accesses share the rest and differ by a displacement.
        *leading, (monomial, coefficient) = dim.terms
        if leading:
            name, parts = "addi", (symbolic.from_terms(dict(leading)), symbolic.from_terms({monomial: coefficient}))
        elif coefficient != 1:
            name, parts = "muli", (symbolic.from_terms({monomial: 1}), coefficient)
        else:
            name, parts = "muli", (symbolic.from_terms({monomial[:-1]: 1}), monomial[-1])
        return binary(name, *(splat(self.emit(part, bits), lane_count(dim.free)) for part in parts))

    def _atom(self, atom: Sym) -> ir.Value:
        if atom not in self._scopes.known:
            if isinstance(atom, Lane):
                kind = instructions.widened(instructions.integer_type(32), atom.extent)
                steps = ir.DenseElementsAttr.get(np.arange(atom.extent, dtype=np.int32), type=kind)
                self._scopes.known[atom] = instructions.emit("arith.constant", steps.type, value=steps)
            elif isinstance(atom, Opaque):
                self._scopes.known[atom] = self._compute(atom.source)
            elif isinstance(atom, Call):
                self._scopes.known[atom] = self._call(atom)
        return self._scopes.known[atom]

    def _call(self, call: Call) -> ir.Value:
        left, right = self.pair(call.left, call.right)
        if call.function in ("min", "max"):
            return binary(f"{call.function}si", left, right)
        if call.function in ("less", "equal"):
            return resize(compare("slt" if call.function == "less" else "eq", left, right), 32, signed=False)
        function = "div" if call.function == "//" else "rem"
        if symbolic.proves(0, call.left) and symbolic.proves(0, call.right):
            return instructions.divide(function, left, right, signed=False)
        rest = instructions.divide("rem", left, right, signed=True)
        zero = like(0, rest)
        rounds_up = binary("andi", compare("ne", rest, zero), compare("slt", binary("xori", rest, right), zero))
        if function == "rem":
            return select(rounds_up, binary("addi", rest, right), rest)
        quotient = instructions.divide("div", left, right, signed=True)
        return select(rounds_up, binary("subi", quotient, like(1, quotient)), quotient)
