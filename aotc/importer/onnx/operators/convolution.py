"""Convolutions, and their transposes."""

from collections.abc import Sequence
from dataclasses import dataclass

from aotc.dtypes import DType
from aotc.errors import ModelError
from aotc.importer.onnx import windows
from aotc.importer.onnx.node import Node
from aotc.importer.onnx.table import operator
from aotc.importer.onnx.tensors import add_bias, require_rank
from aotc.importer.onnx.windows import Slide
from aotc.ir import graph, indexing, scalar, sizes, symbolic
from aotc.ir.scalar import Expr
from aotc.ir.symbolic import Dim
from aotc.ir.tensor import Tensor


def group_count(node: Node, name: str = "group") -> int:
    groups: int = node.attribute(name, 1)
    if groups < 1:
        raise ModelError(f"'{name}' must be positive, but is {groups}")
    return groups


def convolve(node: Node, x: Tensor, w: Tensor, dtype: DType | None = None) -> Tensor:
    slides = windows.slide_windows(node, x.shape[2:], w.shape[2:])
    return graph.conv(x, w, groups=group_count(node), dtype=dtype, **windows.placement(slides))


@operator("Conv")
def conv(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return add_bias(convolve(node, x, w), bias)


def _transposed_slides(node: Node, x: Tensor, w: Tensor) -> list[Slide]:
    """The windows of the convolution that this is the transpose of: they slide over the result."""
    rank = x.rank - 2
    strides, dilations = (windows.per_axis(node, name, rank, 1) for name in ("strides", "dilations"))
    extras, pads = windows.per_axis(node, "output_padding", rank, 0), windows.explicit_pads(node, rank)
    wanted = node.attribute("output_shape", [])[-rank:]
    if len(wanted) not in (0, rank):
        raise ModelError(f"'output_shape' must have {rank} values, but is {wanted}")
    slides = []
    for axis, (count, taps) in enumerate(zip(x.shape[2:], w.shape[2:], strict=True)):
        full = (count - 1) * strides[axis] + windows.span(taps, dilations[axis]) + extras[axis]
        if wanted or windows.auto_pad(node).startswith("SAME"):
            size = wanted[axis] if wanted else count * strides[axis]
            before, after = windows.split_padding(node, full - size)
        else:
            before, after = pads[axis]
            size = full - before - after
        size = sizes.as_size(size, "the size of the result")
        slides.append(Slide(size, taps, strides[axis], dilations[axis], before, after, count))
    return slides


@dataclass(frozen=True)
class _Phases:
    """One axis of a transposed convolution, as `stride` ordinary convolutions whose results take turns."""

    slide: Slide

    @property
    def dilation(self) -> int:
        return self.slide.dilation if self.slide.stride == 1 else 1

    @property
    def taps(self) -> Dim:
        return symbolic.ceildiv(windows.span(self.slide.taps, self.slide.dilation), self.slide.stride * self.dilation)

    def offset(self, phase: Dim, tap: Dim) -> Dim:
        """Where a tap of one phase lies in the window of the original filter."""
        return phase + (self.taps - 1 - tap) * self.dilation * self.slide.stride


def _phase_filters(w: Tensor, axes: Sequence[_Phases], groups: int) -> Tensor:
    """The filters of all phases, in the order group, phase, feature."""
    channels, strides = w.shape[0] // groups, [each.slide.stride for each in axes]
    filters = [groups, *strides, w.shape[1]]

    def element(filter_: Dim, channel: Dim, *tap: Dim) -> Expr:
        group, *phase, feature = indexing.delinearize(filter_, filters)
        offsets = [(each.offset(*at), each.slide.dilation) for each, *at in zip(axes, phase, tap, strict=True)]
        is_tap = scalar.conjunction([scalar.within(offset % dilation, 1) for offset, dilation in offsets])
        position = [group * channels + channel, feature, *(offset // dilation for offset, dilation in offsets)]
        return scalar.select(is_tap, w.padded(position), 0)

    return graph.compute([symbolic.product(filters), channels, *(each.taps for each in axes)], element)


@operator("ConvTranspose")
def conv_transpose(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    """One ordinary convolution gives every phase of the result, so no zeros are put between the input's elements."""
    require_rank(x, "the input", 3)
    require_rank(w, "the filter", x.rank, x.rank)
    sizes.require_equal(x.shape[1], w.shape[0], "the channels of a convolution and of its filter")
    groups, features, slides = group_count(node), w.shape[1], _transposed_slides(node, x, w)
    axes, strides = [_Phases(each) for each in slides], [each.stride for each in slides]
    phases = graph.conv(
        x,
        _phase_filters(w, axes, groups),
        windows=[symbolic.ceildiv(each.before + each.size, each.stride) for each in slides],
        strides=[1] * len(axes),
        dilations=[each.dilation for each in axes],
        pads=[(each.taps - 1) * each.dilation for each in axes],
        groups=groups,
    )

    def interleaved(image: Dim, feature: Dim, *position: Dim) -> Expr:
        uncropped = [(at + each.before, each.stride) for at, each in zip(position, slides, strict=True)]
        phase = [at % stride for at, stride in uncropped]
        channel = indexing.linearize([feature // features, *phase, feature % features], [groups, *strides, features])
        return phases[image, channel, *(at // stride for at, stride in uncropped)]

    y = graph.compute([x.shape[0], groups * features, *(each.size for each in slides)], interleaved)
    return add_bias(y, bias)


@operator("Col2Im")
def col2im(node: Node, x: Tensor, image_shape: Tensor, block_shape: Tensor) -> Tensor:
    require_rank(x, "the input", 3, 3)
    image, block = ([sizes.as_size(dim, "a size") for dim in node.dims(each)] for each in (image_shape, block_shape))
    slides = windows.slide_windows(node, image, block)
    counts, channels = [each.count for each in slides], x.shape[1] // symbolic.product(block)
    sizes.require_equal(x.shape[1], channels * symbolic.product(block), "the input's rows and those of whole blocks")
    sizes.require_equal(x.shape[2], symbolic.product(counts), "the input's columns and the number of blocks")

    def element(batch: Dim, channel: Dim, *position: Dim) -> Expr:
        def term(*tap: Dim) -> Expr:
            starts = [
                (at - each.position(0, k), each.stride) for each, at, k in zip(slides, position, tap, strict=True)
            ]
            window = [start // stride for start, stride in starts]
            is_aligned = scalar.conjunction([scalar.within(start % stride, 1) for start, stride in starts])
            value = x[
                batch, indexing.linearize([channel, *tap], [channels, *block]), indexing.linearize(window, counts)
            ]
            return scalar.branch(is_aligned & scalar.inside(window, counts), value, 0)

        return scalar.reduce("add", block, term)

    return graph.compute([x.shape[0], channels, *image], element)
