"""Row-major index arithmetic: between positions in a shape and flat offsets."""

from collections.abc import Sequence

from aotc.ir.algebra.symbolic import Call, Dim, Shape, exact_quotient, from_terms, memoized, product, terms


def linearize(position: Sequence[Dim], shape: Sequence[Dim]) -> Dim:
    return _linearize(tuple(position), tuple(shape))


@memoized
def _linearize(position: Shape, shape: Shape) -> Dim:
    offset: Dim = 0
    for index, extent in zip(position, shape, strict=True):
        offset = recombine(offset * extent + index)
    return offset


def delinearize(offset: Dim, shape: Sequence[Dim]) -> Shape:
    position: list[Dim] = []
    for extent in reversed(shape[1:]):
        position.append(offset % extent if extent != 0 else 0)
        offset = offset // extent if extent != 0 else 0
    return (offset, *reversed(position)) if shape else ()


@memoized
def recombine(offset: Dim) -> Dim:
    """Turn `(x // d) * d + x % d` back into `x`."""
    parts = terms(offset)
    for monomial, coefficient in parts.items():
        for place, atom in enumerate(monomial):
            if isinstance(atom, Call) and atom.function == "%":
                factor = from_terms({monomial[:place] + monomial[place + 1 :]: coefficient})
                whole = factor * atom.right * (atom.left // atom.right)
                if all(parts.get(each) == count for each, count in terms(whole).items() if each):
                    return recombine(offset - whole + factor * (atom.left - atom))
    return offset


def reshape_position(position: Sequence[Dim], shape: Sequence[Dim], source_shape: Sequence[Dim]) -> Shape:
    """Where the element at `position` of a reshaped tensor lies in its source.

    Runs of dimensions with equal products are converted apart, which keeps the indices of untouched dimensions plain.
    """
    result: list[Dim] = []
    start = source_start = 0
    for end in range(1, len(shape)):
        size = product(shape[start:end])
        for source_end in range(source_start + 1, len(source_shape)):
            group = source_shape[source_start:source_end]
            if product(group) == size:
                result += delinearize(linearize(position[start:end], shape[start:end]), group)
                start, source_start = end, source_end
                break
    result += delinearize(linearize(position[start:], shape[start:]), source_shape[source_start:])
    return tuple(0 if extent == 1 else index for index, extent in zip(result, source_shape, strict=True))


def broadcast_position(position: Sequence[Dim], source_shape: Sequence[Dim]) -> Shape:
    """Where the element at `position` of a broadcast tensor lies in its source."""
    tail = position[len(position) - len(source_shape) :]
    return tuple(0 if extent == 1 else index for index, extent in zip(tail, source_shape, strict=True))


def shifted(position: Sequence[Dim], axis: int, distance: Dim) -> Shape:
    return tuple(at + distance if place == axis else at for place, at in enumerate(position))


@memoized
def stride_of(offset: Dim, index: Dim) -> Dim | None:
    """How far `offset` moves for each step of the variable `index`, or None if it does not move evenly."""
    moving = {m: c for m, c in terms(offset).items() if any(index in atom.free for atom in m)}
    stride = exact_quotient(from_terms(moving), index)
    return stride if stride is None or isinstance(stride, int) or index not in stride.free else None
