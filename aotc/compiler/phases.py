"""The order of the passes."""

import functools
from collections.abc import Callable, Sequence

from aotc.compiler.passes.fusion.choose_layouts import choose_layouts
from aotc.compiler.passes.fusion.decompose import decompose
from aotc.compiler.passes.fusion.fuse import fuse
from aotc.compiler.passes.fusion.fuse_frames import fuse_frames
from aotc.compiler.passes.fusion.merge_constant_terms import merge_constant_terms
from aotc.compiler.passes.fusion.place_concats import place_concats
from aotc.compiler.passes.fusion.remove_copies import remove_copies
from aotc.compiler.passes.fusion.shorten_rounding import shorten_rounding
from aotc.compiler.passes.fusion.sink_widening import sink_widening
from aotc.compiler.passes.fusion.skip_narrowing import skip_narrowing
from aotc.compiler.passes.fusion.split_reductions import split_reductions
from aotc.compiler.passes.insert_copies import insert_copies
from aotc.compiler.passes.keep_denormals import keep_denormals
from aotc.compiler.passes.manager import Pass, Phase
from aotc.compiler.passes.outline import outline
from aotc.compiler.passes.quantize.form_requantize import form_requantize
from aotc.compiler.passes.quantize.lower_block_products import lower_block_products
from aotc.compiler.passes.quantize.lower_quantization import lower_quantization
from aotc.compiler.passes.quantize.match_signedness import match_signedness
from aotc.compiler.passes.quantize.narrow_products import narrow_products
from aotc.compiler.passes.quantize.record_encodings import record_encodings
from aotc.compiler.passes.quantize.settle_pruned_channels import settle_pruned_channels
from aotc.compiler.passes.quantize.shift_weights import shift_weights
from aotc.compiler.passes.quantize.shorten_additions import shorten_additions
from aotc.compiler.passes.quantize.sink_dequantize import sink_dequantize
from aotc.compiler.passes.quantize.spread_dequantize import spread_dequantize
from aotc.compiler.passes.quantize.tabulate_pixels import tabulate_pixels
from aotc.compiler.passes.simplify.fold_constants import fold_constants
from aotc.compiler.passes.simplify.fold_scales import fold_scales
from aotc.compiler.passes.simplify.merge_duplicates import merge_duplicates
from aotc.compiler.passes.simplify.merge_products import merge_products
from aotc.compiler.passes.simplify.recognize_atan2 import recognize_atan2
from aotc.compiler.passes.simplify.recognize_composites import recognize_composites
from aotc.compiler.passes.simplify.remove_dead_code import remove_dead_code
from aotc.compiler.passes.simplify.simplify_algebra import simplify_algebra
from aotc.compiler.passes.simplify.widen_floats import widen_floats
from aotc.compiler.passes.state.carry_state import carry_state
from aotc.compiler.passes.state.read_after_appends import read_after_appends
from aotc.compiler.schedule.choices import DEFAULTS, Choices
from aotc.compiler.schedule.form_pipelines import form_pipelines
from aotc.compiler.schedule.form_streams import form_streams
from aotc.compiler.schedule.fuse_attention import fuse_attention
from aotc.compiler.schedule.loops import schedule_loops
from aotc.compiler.schedule.order_for_memory import order_for_memory
from aotc.compiler.schedule.pack_blocks import pack_blocks
from aotc.compiler.schedule.pack_operands import pack_operands
from aotc.compiler.schedule.reduce_precision import reduce_precision
from aotc.compiler.schedule.separate_windows import separate_windows
from aotc.compiler.schedule.share_work import share_work
from aotc.compiler.schedule.split_long_products import split_long_products
from aotc.compiler.schedule.staging import stage_images
from aotc.compiler.schedule.unroll_filters import unroll_filters
from aotc.compiler.schedule.use_microkernels import use_microkernels
from aotc.compiler.schedule.use_winograd import use_winograd
from aotc.compiler.schedule.widen_bytes import widen_bytes
from aotc.ir import verifier
from aotc.ir.state import Binding
from aotc.targets.target import Target

_fold_around_quantized = functools.partial(fold_constants, keep_quantized=True)

SIMPLIFY = Phase(
    "simplify",
    (
        *(remove_dead_code, recognize_atan2, widen_floats),
        *(_fold_around_quantized, record_encodings, simplify_algebra, merge_duplicates),
        recognize_composites,
        *(sink_dequantize, remove_dead_code, _fold_around_quantized, simplify_algebra),
        *(form_requantize, narrow_products, remove_dead_code, simplify_algebra, merge_duplicates),
        *(fold_constants, fold_scales, merge_products, remove_dead_code),
    ),
)
"""What every device needs first. Operations keep their names and their meaning."""


def state_phases(bindings: Sequence[Binding]) -> list[Phase]:
    """After `SIMPLIFY`, which has removed the casts and reshapes that cancel out around a cache."""
    return [Phase("state", (functools.partial(carry_state, bindings=bindings), remove_dead_code))] if bindings else []


def kernel_phases(target: Target, choices: Choices = DEFAULTS) -> list[Phase]:
    """From named operations to dispatches of the device program."""

    def for_target(function: Callable[..., None], **more: object) -> Pass:
        return functools.partial(function, target=target, **more)

    # These spend memory on speed, and a microcontroller has none to spend.
    copying = [] if target.is_bare_metal else [stage_images, separate_windows]
    winograd = [for_target(use_winograd, choices=choices)] if choices.winograd and not target.is_bare_metal else []
    reducing = [for_target(reduce_precision)] if target.is_reduced else []
    pipelines = [for_target(form_pipelines, choices=choices)]
    if target.is_bare_metal:
        pipelines = [order_for_memory, for_target(form_streams, choices=choices)]
    sharing: list[Pass] = [] if target.is_bare_metal else [functools.partial(share_work, choices=choices)]
    narrowing = [sink_widening] if target.is_bare_metal else []
    products = [] if target.has_long_multiply else [split_long_products]
    tables = [tabulate_pixels] if target.is_bare_metal else []
    concats = functools.partial(place_concats, interleaves=not target.is_bare_metal)
    integers = (
        *tables,
        *(
            for_target(lower_block_products),
            settle_pruned_channels,
            shift_weights,
            spread_dequantize,
            for_target(match_signedness),
            remove_dead_code,
        ),
        *(for_target(lower_quantization), shorten_additions, remove_dead_code, fold_constants),
    )
    layout = (
        *(decompose, keep_denormals),
        *(choose_layouts, remove_copies, concats, split_reductions, remove_dead_code),
    )
    fusion = (
        *(fold_constants, *narrowing, fuse, merge_constant_terms, skip_narrowing, for_target(shorten_rounding)),
        *(remove_copies, merge_duplicates),
    )
    schedule = (
        *(for_target(fuse_attention), *copying, *winograd, for_target(unroll_filters), *reducing, *products),
        for_target(widen_bytes),
        *(for_target(each, choices=choices) for each in (pack_blocks, use_microkernels, pack_operands)),
        *(merge_duplicates, fold_constants, merge_duplicates, remove_dead_code, fuse_frames),
        *(read_after_appends, *pipelines, insert_copies, for_target(schedule_loops), *sharing),
    )
    return [
        Phase("integers", integers),
        Phase("layout", layout, verifier.DECOMPOSED),
        Phase("fuse", fusion, verifier.DECOMPOSED),
        Phase("schedule", schedule, verifier.DECOMPOSED),
        Phase("outline", (for_target(outline),), verifier.OUTLINED),
    ]
