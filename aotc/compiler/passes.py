"""The order of the passes, and the running of them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from aotc.compiler.choices import DEFAULTS, Choices
from aotc.compiler.graph.choose_layouts import choose_layouts
from aotc.compiler.graph.decompose import decompose
from aotc.compiler.graph.fold_constants import fold_constants
from aotc.compiler.graph.fold_scales import fold_scales
from aotc.compiler.graph.form_pipelines import form_pipelines
from aotc.compiler.graph.form_requantize import form_requantize
from aotc.compiler.graph.fuse import fuse
from aotc.compiler.graph.fuse_attention import fuse_attention
from aotc.compiler.graph.insert_copies import insert_copies
from aotc.compiler.graph.label_maps import label_maps, remove_labels
from aotc.compiler.graph.lower_quantization import lower_quantization
from aotc.compiler.graph.match_signedness import match_signedness
from aotc.compiler.graph.merge_constant_terms import merge_constant_terms
from aotc.compiler.graph.merge_products import merge_products
from aotc.compiler.graph.narrow_products import narrow_products
from aotc.compiler.graph.outline import outline
from aotc.compiler.graph.place_concats import place_concats
from aotc.compiler.graph.prepare_operands import prepare_operands
from aotc.compiler.graph.recognize_composites import recognize_composites
from aotc.compiler.graph.record_encodings import record_encodings
from aotc.compiler.graph.remove_copies import remove_copies
from aotc.compiler.graph.remove_dead_code import remove_dead_code
from aotc.compiler.graph.shift_weights import shift_weights
from aotc.compiler.graph.shorten_additions import shorten_additions
from aotc.compiler.graph.simplify import simplify
from aotc.compiler.graph.sink_dequantize import sink_dequantize
from aotc.compiler.graph.split_reductions import split_reductions
from aotc.compiler.graph.spread_dequantize import spread_dequantize
from aotc.compiler.graph.unroll_filters import unroll_filters
from aotc.compiler.graph.use_winograd import use_winograd
from aotc.compiler.targets import Target
from aotc.errors import InternalError
from aotc.ir import scalar
from aotc.ir.mlir import PassManager, ir
from aotc.ir.program import Program

Pass: TypeAlias = Callable[[Program], None] | str
"""A pass of our own, or the name of one of MLIR's."""

_CSE: Sequence[Pass] = (label_maps, "cse", remove_labels)
_fold_around_quantized = functools.partial(fold_constants, keep_quantized=True)
_INTO_INTEGERS: Sequence[Pass] = (
    sink_dequantize,
    remove_dead_code,
    _fold_around_quantized,
    simplify,
    form_requantize,
    narrow_products,
    remove_dead_code,
    simplify,
    *_CSE,
)


def device_phases(
    target: Target, choices: Choices = DEFAULTS, partition: Pass | None = None
) -> dict[str, Sequence[Pass]]:
    """From the imported graph to dispatches of the device program. `partition` gives an accelerator its share."""

    def aimed(function: Callable[..., None]) -> Pass:
        return functools.partial(function, target=target)

    def choosing(function: Callable[..., None]) -> Pass:
        return functools.partial(function, target=target, choices=choices)

    # Both spend memory on speed, and a microcontroller has none to spend.
    winograd = [choosing(use_winograd)] if choices.winograd and not target.is_bare_metal else []
    pipelines = [] if target.is_bare_metal else [choosing(form_pipelines)]
    return {
        "simplify": (
            remove_dead_code,
            _fold_around_quantized,
            record_encodings,
            simplify,
            *_CSE,
            recognize_composites,
            *_INTO_INTEGERS,
            fold_constants,
            fold_scales,
            merge_products,
            remove_dead_code,
        ),
        **({"partition": (partition, simplify, remove_dead_code)} if partition else {}),
        "integers": (
            shift_weights,
            spread_dequantize,
            aimed(match_signedness),
            remove_dead_code,
            aimed(lower_quantization),
            shorten_additions,
            remove_dead_code,
            fold_constants,
        ),
        "layout": (decompose, choose_layouts, remove_copies, place_concats, split_reductions, remove_dead_code),
        "fuse": (fold_constants, fuse, merge_constant_terms, remove_copies, *_CSE),
        "algorithms": (aimed(fuse_attention), *winograd, unroll_filters),
        "pack": (choosing(prepare_operands), *_CSE, fold_constants, *_CSE, remove_dead_code, *pipelines),
        "outline": (insert_copies, outline),
    }


def run_passes(program: Program, passes: Sequence[Pass]) -> None:
    """MLIR's pass manager verifies the program after each pass."""
    failures: list[BaseException] = []

    def adapted(function: Callable[[Program], None]) -> Callable[[ir.Operation, Any], None]:
        def run(_: ir.Operation, handle: Any) -> None:
            scalar.forget_expressions()
            try:
                function(program)
            except BaseException as error:  # An exception must not unwind through MLIR's own frames.
                failures.append(error)
                handle.signal_pass_failure()

        return run

    manager = PassManager()
    for each in passes:
        if isinstance(each, str):
            manager.add(each)
        else:
            manager.add(adapted(each), name=getattr(each, "func", each).__name__)
    try:
        manager.run(program.module.operation)
    except ir.MLIRError as error:
        raise failures[0] if failures else InternalError(str(error)) from None
    finally:
        scalar.forget_expressions()
