"""Integer expressions in a normal form: the sizes of tensors, and the indices into them.

A `Dim` is an `int`, or a polynomial over atoms: variables, opaque values and a few calls. Expressions are interned, so
`==` means "the same in normal form", and `!=` only "not known to be equal". `<` is not defined: ask `proves`, or build
the run-time comparison with `less`. Division rounds down, and dividing by zero gives zero, as in the VM.
But simplifications and proofs take a symbolic divisor not to be zero: `n * m // n` is `m`, and `i % n` is below `n`.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Self, TypeAlias

from aotc.ir import limits
from aotc.ir.algebra import intervals, printing

MAX_SIZE = 2**31 - 1
"""The largest size of one dimension."""

INT64 = (-(2**63), 2**63 - 1)
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()
_serials = itertools.count()
_text = operator.attrgetter("text")
memoized = functools.lru_cache(maxsize=4096, typed=True)
"""Generators ask for the same sums and proofs for each point of a tile."""


class Sym:
    """An integer that is not known at compile time."""

    text: str
    free: frozenset[Var]
    low: int
    high: int
    opaque: bool = False
    _define: Callable[..., None]
    """Each subclass sets up a new node from its fields."""

    def __new__(cls, *fields: Any) -> Self:
        key = (cls, *fields)
        node: Self | None = _interned.get(key)
        if node is None:
            node = super().__new__(cls)
            node._define(*fields)
            _interned[key] = node
        return node

    def __repr__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is known only at run time")

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other) if isinstance(other, (int, Sym)) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other) if isinstance(other, (int, Sym)) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other if isinstance(other, (int, Sym)) else NotImplemented

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return mod(self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return mod(other, self)


Dim: TypeAlias = int | Sym
Shape: TypeAlias = tuple[Dim, ...]
Monomial: TypeAlias = tuple[Sym, ...]
Terms: TypeAlias = dict[Monomial, int]


class Var(Sym):
    """A named integer."""


class Symbol(Var):
    """A value that the host program knows at run time, from `low` to `high`. By default it is any size.

    Any other range is part of its text, as in `n3[0:512]`, so the IR needs no table of symbols.
    """

    name: str

    def __new__(cls, name: str, low: int = 0, high: int = MAX_SIZE) -> Self:
        return super().__new__(cls, name, low, high)

    def _define(self, name: str, low: int, high: int) -> None:
        self.name, self.low, self.high, self.free = name, low, high, frozenset([self])
        ends = "" if (low, high) == (0, MAX_SIZE) else "[:]" if (low, high) == INT64 else f"[{low}:{high}]"
        self.text = name + ends


class Index(Var):
    """A loop variable in `range(extent)`. The extent may hold symbols, but no other index."""

    extent: Dim

    def _define(self, name: str, extent: Dim) -> None:
        self.text, self.extent, self.free = name, extent, frozenset([self])
        self.low, self.high = 0, max(0, bounds(extent)[1] - 1)


class Computed(Protocol):
    @property
    def free(self) -> frozenset[Var]: ...


class Opaque(Sym):
    """An integer that a kernel computes from data, such as the index of a gather."""

    source: Any

    def _define(self, source: Computed) -> None:
        self.text, self.source, self.free, self.opaque = f"x{next(_serials):012}", source, source.free, True
        self.low, self.high = INT64


class Call(Sym):
    """One of `FUNCTIONS`, where it could not be simplified away."""

    function: str
    left: Dim
    right: Dim

    def _define(self, function: str, left: Dim, right: Dim) -> None:
        self.function, self.left, self.right = function, left, right
        self.text = printing.format_call(function, str(left), str(right))
        self.free, self.opaque = free(left) | free(right), is_opaque(left) or is_opaque(right)
        self.low, self.high = intervals.of_call(function, bounds(left), bounds(right))


class Poly(Sym):
    """A sum of products of atoms."""

    terms: tuple[tuple[Monomial, int], ...]

    def _define(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms
        self.free, self.low, self.high = frozenset(), 0, 0
        for monomial, coefficient in terms:
            low = high = coefficient
            for atom in monomial:
                self.free |= atom.free
                self.opaque |= atom.opaque
                low, high = intervals.of_product(low, high, atom.low, atom.high)
            self.low += low
            self.high += high

    @functools.cached_property
    def text(self) -> str:  # type: ignore[override]
        return printing.format_terms(self.terms, str)


def fresh_index(extent: Dim) -> Index:
    return Index(f"v{next(_serials):012}", extent)


def fresh_indices(shape: Iterable[Dim]) -> tuple[Index, ...]:
    return tuple(fresh_index(extent) for extent in shape)


def free(dim: Dim) -> frozenset[Var]:
    return dim.free if isinstance(dim, Sym) else frozenset()


def is_opaque(dim: Dim) -> bool:
    return isinstance(dim, Sym) and dim.opaque


def varies(dim: Dim) -> bool:
    """Whether `dim` can change within one run of a kernel."""
    return isinstance(dim, Sym) and (dim.opaque or any(isinstance(var, Index) for var in dim.free))


def fixed(dims: Sequence[Dim]) -> tuple[int, ...] | None:
    """`dims`, if they are all known at compile time."""
    known = tuple(dim for dim in dims if isinstance(dim, int))
    return known if len(known) == len(dims) else None


def bounds(dim: Dim) -> tuple[int, int]:
    return (dim.low, dim.high) if isinstance(dim, Sym) else (dim, dim)


def terms(dim: Dim) -> Terms:
    if isinstance(dim, Poly):
        return dict(dim.terms)
    if isinstance(dim, Sym):
        return {(dim,): 1}
    return {(): dim} if dim else {}


def from_terms(parts: Mapping[Monomial, int]) -> Dim:
    kept = [(monomial, coefficient) for monomial, coefficient in parts.items() if coefficient]
    if not kept:
        return 0
    if len(kept) == 1:
        monomial, coefficient = kept[0]
        if not monomial:
            return coefficient
        if len(monomial) == 1 and coefficient == 1:
            return monomial[0]
    return Poly(tuple(sorted(kept, key=_term_order) if len(kept) > 1 else kept))


def _term_order(term: tuple[Monomial, int]) -> tuple[int | str, ...]:
    return (-len(term[0]), *map(_text, term[0]))


def atoms(dim: Dim) -> Iterator[Sym]:
    """Every atom in `dim`, those within calls too."""
    for monomial in terms(dim):
        for atom in monomial:
            yield atom
            if isinstance(atom, Call):
                yield from atoms(atom.left)
                yield from atoms(atom.right)


# Arithmetic


def total(dims: Iterable[Dim]) -> Dim:
    parts: Terms = {}
    for dim in dims:
        for monomial, coefficient in terms(dim).items():
            parts[monomial] = parts.get(monomial, 0) + coefficient
    return from_terms(parts)


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


@memoized
def _add(left: Sym, right: Dim) -> Dim:
    return left if right == 0 else total((left, right))


@memoized
def _multiply(left: Sym, right: Dim) -> Dim:
    if right == 1:
        return left
    if isinstance(left, Poly) and isinstance(right, Poly):
        count = len(left.terms) * len(right.terms)
        limits.require(count, limits.MOST_TERMS, "the number of terms in a size", "pin some of the free dimensions")
    parts: Terms = {}
    for (a, a_factor), (b, b_factor) in itertools.product(terms(left).items(), terms(right).items()):
        monomial = tuple(sorted(a + b, key=_text)) if a and b else a or b
        parts[monomial] = parts.get(monomial, 0) + a_factor * b_factor
    return from_terms(parts)


@memoized
def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The polynomial that gives `dividend` when multiplied by `divisor`, if there is one."""
    if divisor == 0:
        return None
    lead, lead_factor = next(iter(terms(divisor).items()))
    quotient: Dim = 0
    while dividend != 0:
        monomial, coefficient = next(iter(terms(dividend).items()))
        rest = list(monomial)
        if coefficient % lead_factor or any(lead.count(atom) > rest.count(atom) for atom in lead):
            return None
        for atom in lead:
            rest.remove(atom)
        step = from_terms({tuple(rest): coefficient // lead_factor})
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient


def _split(dividend: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """`(q, r)` with `dividend == q * divisor + r`, and as much as possible in `q`."""
    if isinstance(divisor, int):
        parts = {m: c // divisor for m, c in terms(dividend).items() if not m or c % divisor == 0}
        quotient = from_terms(parts)
    else:
        groups: dict[Monomial, Terms] = {}
        for monomial, coefficient in terms(dividend).items():
            groups.setdefault(tuple(filter(varies, monomial)), {})[monomial] = coefficient
        quotients = (exact_quotient(from_terms(group), divisor) for group in groups.values())
        quotient = total(each for each in quotients if each is not None)
    return quotient, dividend - quotient * divisor


def _common_factor(dividend: Dim, divisor: int) -> tuple[int, Dim, Dim] | None:
    """`(g, q, r)` with `dividend == q * g + r`, where `g` divides `divisor` and `r` lies in `range(g)`."""
    for factor in sorted({math.gcd(each, divisor) for each in terms(dividend).values()} - {1, divisor}, reverse=True):
        quotient, rest = _split(dividend, factor)
        if lies_within(rest, factor):
            return factor, quotient, rest
    return None


@memoized
def floordiv(dividend: Dim, divisor: Dim) -> Dim:
    if divisor == 0:
        return 0
    if isinstance(divisor, int) and divisor < 0:
        return floordiv(-dividend, -divisor)
    quotient, rest = _split(dividend, divisor)
    if rest == 0 or lies_within(rest, divisor):
        return quotient
    if isinstance(divisor, int) and (common := _common_factor(rest, divisor)):
        return quotient + floordiv(common[1], divisor // common[0])
    if bounds(divisor)[0] >= 0:
        offset = terms(rest).get((), 0)
        inner = rest - offset
        if isinstance(inner, Call) and inner.function == "//" and bounds(inner.right)[0] >= (offset != 0):
            return quotient + floordiv(inner.left + offset * inner.right, inner.right * divisor)
    return quotient + Call("//", rest, divisor)


@memoized
def mod(dividend: Dim, divisor: Dim) -> Dim:
    if divisor == 0:
        return 0
    if isinstance(divisor, int) and divisor < 0:
        return -mod(-dividend, -divisor)
    rest = _split(dividend, divisor)[1]
    if rest == 0 or lies_within(rest, divisor):
        return rest
    if isinstance(divisor, int) and (common := _common_factor(rest, divisor)):
        factor, quotient, remainder = common
        return mod(quotient, divisor // factor) * factor + remainder
    return Call("%", rest, divisor)


def ceildiv(dividend: Dim, divisor: Dim) -> Dim:
    """Division that rounds up, for a positive divisor."""
    return floordiv(dividend + divisor - 1, divisor)


def minimum(left: Dim, right: Dim) -> Dim:
    if proves(left, right):
        return left
    return right if proves(right, left) else Call("min", *sorted((left, right), key=str))


def maximum(left: Dim, right: Dim) -> Dim:
    if proves(left, right):
        return right
    return left if proves(right, left) else Call("max", *sorted((left, right), key=str))


def clamp(dim: Dim, low: Dim, high: Dim) -> Dim:
    return minimum(maximum(dim, low), high)


def less(left: Dim, right: Dim) -> Dim:
    """1 where `left < right`, else 0."""
    if proves(left + 1, right):
        return 1
    return 0 if proves(right, left) else Call("less", left, right)


def equal(left: Dim, right: Dim) -> Dim:
    """1 where the two are equal, else 0."""
    difference = left - right
    if isinstance(difference, int):
        return int(difference == 0)
    parts = terms(difference)
    if parts.pop((), 0) % math.gcd(*parts.values()) or proves(1, difference) or proves(difference, -1):
        return 0
    return Call("equal", *sorted((left, right), key=str))


def select(flag: Dim, chosen: Dim, otherwise: Dim) -> Dim:
    """`chosen` where `flag` is 1, and `otherwise` where it is 0."""
    return flag * (chosen - otherwise) + otherwise


FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "//": floordiv,
    "%": mod,
    "min": minimum,
    "max": maximum,
    "less": less,
    "equal": equal,
}


def replace_atoms(dim: Dim, replacement: Callable[[Sym], Dim], affected: Callable[[Sym], bool]) -> Dim:
    """Rebuild `dim` with each variable and opaque value replaced. Parts that are not `affected` are kept."""
    if isinstance(dim, int) or not affected(dim):
        return dim
    if isinstance(dim, Poly):
        parts: Terms = {}
        for monomial, coefficient in dim.terms:
            replaced: Dim = 1
            for place, atom in enumerate(monomial):
                factor = replace_atoms(atom, replacement, affected)
                replaced = replaced * factor if place else factor
            for new, count in terms(replaced).items():
                parts[new] = parts.get(new, 0) + count * coefficient
        return from_terms(parts)
    if isinstance(dim, Call):
        left, right = (replace_atoms(each, replacement, affected) for each in (dim.left, dim.right))
        return FUNCTIONS[dim.function](left, right)
    return replacement(dim)


def substitute(dim: Dim, values: Mapping[Any, Dim]) -> Dim:
    """Give variables their values, in an expression without opaque values."""
    return replace_atoms(dim, values.__getitem__, lambda part: not part.free.isdisjoint(values))


# Proofs


@memoized
def proves(left: Dim, right: Dim) -> bool:
    """Whether `left <= right` is certain."""
    return bounds(left)[1] <= bounds(right)[0] or _is_nonnegative(right - left, depth=3)


def lies_within(dim: Dim, extent: Dim) -> bool:
    """Whether `0 <= dim < extent` is certain."""
    return proves(0, dim) and proves(dim + 1, extent)


def _is_nonnegative(dim: Dim, depth: int) -> bool:
    low, high = bounds(dim)
    if low >= 0 or high < 0 or not depth:
        return low >= 0
    # Intervals forget that `i < n`. So trade the atoms that pull the sum down for their symbolic limits.
    weakened = total(
        coefficient * product(map(_highest, monomial))
        if coefficient < 0 and all(atom.low >= 0 for atom in monomial)
        else from_terms({monomial: coefficient})
        for monomial, coefficient in terms(dim).items()
    )
    if weakened != dim:
        return _is_nonnegative(weakened, depth - 1)
    for monomial, coefficient in terms(dim).items():
        call = monomial[0] if len(monomial) == 1 else None
        if isinstance(call, Call) and call.function in ("min", "max"):
            enough = any if (call.function == "max") == (coefficient > 0) else all
            cases = (dim + coefficient * (each - call) for each in (call.left, call.right))
            return enough(_is_nonnegative(case, depth - 1) for case in cases)
    return False


def _highest(atom: Sym) -> Dim:
    """An upper limit of a non-negative atom, in terms of symbols where that is possible."""
    if isinstance(atom, Index):
        return atom.extent - 1
    if not isinstance(atom, Call) or not varies(atom) or varies(atom.right) or bounds(atom.right)[0] < 0:
        return atom
    if atom.function == "%":
        return atom.right - 1
    if atom.function == "//" and all(c > 0 and all(a.low >= 0 for a in m) for m, c in terms(atom.left).items()):
        top = total(coefficient * product(map(_highest, m)) for m, coefficient in terms(atom.left).items())
        whole = exact_quotient(top + 1, atom.right)
        return atom if whole is None else whole - 1
    return atom


# Text


def to_text(dim: Dim, names: Mapping[Any, str]) -> str:
    """`dim` as Python text, with some variables and opaque values under other names."""
    if isinstance(dim, Poly):
        return printing.format_terms(dim.terms, lambda atom: to_text(atom, names))
    if isinstance(dim, Call):
        return printing.format_call(dim.function, to_text(dim.left, names), to_text(dim.right, names))
    return names.get(dim) or str(dim)
