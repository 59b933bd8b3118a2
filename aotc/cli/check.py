"""`aotc check`: a compiled model's answers against another engine's."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aotc.cli import images, options
from aotc.cli.compile import compile_with_progress
from aotc.cli.display import note, print_table, say
from aotc.cli.sessions import checked_contents, interruptible, open_board, open_board_for_targets, open_session
from aotc.packaging.bundle import Bundle
from aotc.packaging.contents import Contents
from aotc.packaging.reader import is_bundle, read_contents
from aotc.quantizer.summary import Summary
from aotc.runtime.remote.server import Server
from aotc.support.dtypes import Array
from aotc.support.errors import Error
from aotc.tools.check.comparison import REDUCED_TOLERANCE, Verdict, compare
from aotc.tools.inputs.calls import Call, InputRequest
from aotc.tools.inputs.gather import Shapes, shapes_text
from aotc.tools.text import counted

if TYPE_CHECKING:
    from aotc.tools.check.sequence import Exchange

_DIFFERENT = 3  # Statuses 1 and 2 are a refusal and a wrong flag.
_COMPILING = (
    "--target, --dim, --bound, --state, --keep-variables, --outputs, --image, --operator, --precision, "
    "--no-winograd and --tuning"
)
_DIFFERENCES_SHOWN = 8
"""A language model has dozens of state tensors."""


@click.command()
@click.argument("model", metavar="MODEL|NAME=MODEL...")
@click.argument("bundle", nargs=-1, metavar="[BUNDLE]")
@options.inputs
@click.option(
    "--function", "functions", metavar="NAME", multiple=True, help="Call these, in this order. The default is all."
)
@click.option(
    "--calls",
    type=click.IntRange(min=1, max=1_000_000),
    metavar="N",
    help="How many calls to make, by repeating the last function. With state the default repeats it three times.",
)
@options.targets
@options.shapes
@options.dims
@options.bounds
@options.state
@options.keep_variables
@options.outputs
@options.precision
@options.winograd
@options.tuning
@images.image
@options.operators
@options.threads
@options.seed
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    metavar="X",
    help="The largest difference allowed, as a share of an output's largest value. The default is 1e-4 for float32, "
    "and 5e-2 at reduced precision.",
)
@click.option(
    "--reproducer",
    type=options.PATH,
    metavar="DIR",
    help="Write the first node that differs here, as a model of its own with its inputs.",
)
@options.board
def check(
    model: str,
    bundle: Sequence[str],
    inputs: list[str],
    functions: Sequence[str],
    calls: int | None,
    shapes: Shapes,
    threads: int | None,
    seed: int,
    tolerance: float | None,
    reproducer: Path | None,
    on: list[str] | None,
    **flags: Any,
) -> None:
    """Compare a compiled model's outputs with a reference's.

    MODEL is compiled first, unless its BUNDLE is given. The reference is ONNX Runtime if that is installed, and
    otherwise ONNX's own evaluator. For a TFLite model it is LiteRT. If an output differs, the status is 3, and the
    first node that differs is named. A model with state is compared, state and all, after each of several calls;
    {call} in the name of an --input file stands for the call's number. For a bundle from --quantize the loss is
    shown, and is no fault unless --tolerance is given.
    """
    from aotc.tools.check.recompiling import is_reduced
    from aotc.tools.check.sequence import call_order, exchanges, models_by_function

    models, given = _split_arguments([model, *bundle])
    for each in models.values() if isinstance(models, dict) else [models]:
        if is_bundle(each):
            raise click.UsageError(f"{each} is a bundle; the reference needs its model too: aotc check MODEL {each}")
        if reproducer is not None:
            _check_folder(reproducer, each)
    is_default = flags["target"] == "host" and flags["winograd"] and flags["precision"] == "full"
    requests = "dims", "bounds", "state", "outputs", "tuning", "image", "operators"
    if given and (not is_default or any(flags[name] for name in requests)):
        raise click.UsageError(f"{_COMPILING} apply to compiling, so they cannot go with a bundle")
    compiled, program, board = _compiled(models, given, on, shapes=shapes, **flags)
    session = open_session(compiled, program, board, threads, seed)
    if tolerance is None and is_reduced(program, session.target):
        tolerance = REDUCED_TOLERANCE
    paths = models_by_function(program, models)
    order = call_order(program, functions, calls)
    if given is None:  # They are pinned now, and may name state, an input that --outputs has dropped, or an image.
        kept = {spec.name for each in order for spec in each.inputs if spec.image is None}
        shapes = {name: shape for name, shape in shapes.items() if name in kept}

    def run(call: Call) -> dict[str, Array]:
        with interruptible(session):
            return session.run(call.inputs, function=call.function)

    made = exchanges(session, program, paths, order, InputRequest(inputs, shapes, seed, note), run)
    summary = Summary.of(program)
    if summary and tolerance is None:
        _print_losses(list(made), summary, has_several=bool(program.other_functions), is_seeded=not inputs)
        return
    last, verdicts = _compare(made, tolerance, is_sequence=len(order) > 1)
    different = sum(not verdict.agrees for verdict in verdicts.values())
    if not different:
        say(f"aotc for {session.target} agrees with {last.engine}{f' in {len(order)} calls' if order[1:] else ''}.")
        return
    where = f"in {different} of {counted(len(verdicts), 'tensor' if program.state else 'output')}"
    if len(order) > 1:
        where = (
            f"first in call {len(last.calls)}{f' ({last.function.name})' if program.other_functions else ''}, {where}"
        )
    say(f"aotc for {session.target} differs from {last.engine} {where}.")
    if summary:  # No one node is at fault.
        say(f"It is quantized to {summary.mode}. To lose less, compile it with --max-error.")
        raise click.exceptions.Exit(_DIFFERENT)
    from aotc.cli.divergence import Diagnosis

    Diagnosis(paths, program, session, last, threads, seed, tolerance, board).report(given is not None, reproducer)
    raise click.exceptions.Exit(_DIFFERENT)


def _compiled(
    models: Path | dict[str, Path], given: Path | None, on: list[str] | None, **flags: Any
) -> tuple[Bundle | Path, Contents, Server | None]:
    """The bundle, its contents, and the board of --on, whose best target is the one to compile for by default."""
    board = None
    if given:
        program = checked_contents(given)
        return given, program, open_board(on, program.variants) if on else None
    if on:
        board, flags["target"] = open_board_for_targets(on, flags["target"])
    bundle = compile_with_progress(models, **flags)
    return bundle, read_contents(bundle), board


def _split_arguments(words: Sequence[str]) -> tuple[Path | dict[str, Path], Path | None]:
    """The models, and the bundle that may follow them."""
    *first, last = words
    name, equals, _ = last.partition("=")
    if first and (os.path.exists(last) or not (equals and name.isidentifier())):
        return options.parse_models(first), Path(last)
    return options.parse_models(words), None


def _compare(
    made: Iterable["Exchange"], tolerance: float | None, is_sequence: bool
) -> tuple["Exchange", dict[str, Verdict]]:
    """Stops at the first call that differs, and prints the comparison. Gives the last call and its verdicts."""
    rows = []
    for last in made:
        verdicts = {name: compare(array, last.want[name], tolerance) for name, array in last.got.items()}
        name, worst = max(verdicts.items(), key=lambda each: (not each[1].agrees, each[1].error), default=("", None))
        detail = "identical" if worst is None or not worst.error else f"{name}: {worst.detail.partition(';')[0]}"
        agrees = worst is None or worst.agrees
        inputs = shapes_text(last.calls[-1].inputs)
        rows.append([str(len(last.calls)), last.function.name, inputs, "ok" if agrees else "DIFFERS", detail])
        if not agrees:
            break
    if not is_sequence:
        _print_verdicts(verdicts)
        return last, verdicts
    print_table(["call", "function", "inputs", "result", "furthest off"], rows)
    if different := [(name, verdict) for name, verdict in verdicts.items() if not verdict.agrees]:
        say()
        _print_verdicts(dict(different[:_DIFFERENCES_SHOWN]))
    return last, verdicts


def _print_losses(made: Sequence["Exchange"], summary: Summary, *, has_several: bool, is_seeded: bool) -> None:
    from aotc.quantizer.losses import Losses

    losses = Losses()
    for each in made:
        outputs = {spec.name: each.want[spec.name] for spec in each.function.outputs}
        losses.add(each.got, outputs, f"{each.function.name}:" if has_several else "")
    recorded = {name: f"{loss:.2%}" for name, loss in summary.losses.items()}
    print_table(
        ["output", "loss here", "when it was compiled"],
        ([name, f"{loss:.2%}", recorded.get(name, "not measured")] for name, loss in losses.by_output().items()),
    )
    say(f"The bundle is quantized to {summary.mode}, so it is meant to differ from {made[0].engine}'s float results.")
    if is_seeded:
        note("Random inputs are unlike real ones, and may lose far more. Give a typical one with --input.")


def _print_verdicts(verdicts: Mapping[str, Verdict]) -> None:
    print_table(
        ["output", "result", "detail"],
        ([name, "ok" if verdict.agrees else "DIFFERS", verdict.detail] for name, verdict in verdicts.items()),
    )


def _check_folder(folder: Path, model: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise Error(f"cannot write into {folder}: it is a file; name a directory")
    if model.resolve().with_suffix("") == folder.resolve() / "reproducer":
        raise Error(f"will not overwrite {model}, which this command reads; name another directory")
