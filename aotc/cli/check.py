"""`aotc check`: a compiled model's answers against another engine's."""

from pathlib import Path

import click

from aotc.cli import options
from aotc.cli.comparison import compare
from aotc.cli.compile import compile_with_progress
from aotc.cli.display import counted, print_table, say
from aotc.cli.inputs import Shapes, gather_inputs
from aotc.cli.sessions import open_session
from aotc.packaging.format import MAGIC
from aotc.packaging.reader import open_bundle
from aotc.runtime.inputs import as_input

_DIFFERENT = 3  # Statuses 1 and 2 are a refusal and a wrong flag.


@click.command()
@click.argument("model", type=options.PATH)
@click.argument("bundle", type=options.PATH, required=False)
@options.inputs
@options.targets
@options.shapes
@options.bounds
@options.outputs
@options.threads
@options.seed
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    metavar="X",
    help="The largest difference allowed, as a share of an output's largest value. The default is 1e-4 for float32.",
)
def check(
    model: Path,
    bundle: Path | None,
    inputs: list[str],
    targets: tuple[str, ...],
    shapes: Shapes,
    bounds: dict[str, int],
    outputs: list[str],
    threads: int | None,
    seed: int,
    tolerance: float | None,
) -> None:
    """Compare a compiled model's outputs with a reference's.

    MODEL is compiled first, unless its BUNDLE is given. The reference is ONNX Runtime if that is installed, and
    otherwise ONNX's own evaluator. For a TFLite model it is LiteRT. The status is 3 if an output differs.
    """
    from aotc.cli.reference import reference_outputs

    if model.is_file() and open_bundle(model).data[: len(MAGIC)] == MAGIC:
        raise click.UsageError(f"{model} is a bundle; the reference needs its model too: aotc check MODEL {model}")
    if bundle is not None and (targets or bounds or outputs):
        raise click.UsageError("--target, --bound and --outputs apply to compiling, so they cannot go with a bundle")
    session = open_session(bundle or compile_with_progress(model, targets, shapes, bounds, outputs), threads, seed)
    if bundle is None:  # They are pinned now, and may name an input that --outputs has dropped.
        shapes = {spec.name: shapes[spec.name] for spec in session.inputs if spec.name in shapes}
    given = gather_inputs(session.inputs, inputs, shapes, seed)
    got = session.run(given)
    converted = {spec.name: as_input(spec.name, given[spec.name], spec.dtype) for spec in session.inputs}
    engine, want = reference_outputs(model, converted, list(got))

    verdicts = {name: compare(got[name], want[name], tolerance) for name in got}
    print_table(
        ["output", "result", "detail"],
        ([name, "ok" if verdict.agrees else "DIFFERS", verdict.detail] for name, verdict in verdicts.items()),
    )
    if different := sum(not verdict.agrees for verdict in verdicts.values()):
        say(f"aotc for {session.target} differs from {engine} in {different} of {counted(len(got), 'output')}.")
        raise click.exceptions.Exit(_DIFFERENT)
    say(f"aotc for {session.target} agrees with {engine}.")
