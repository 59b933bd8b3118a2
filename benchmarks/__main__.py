"""Checks aotc's answers on real models, times it in turns with its peers, and prints the results as Markdown."""

import argparse
import sys
import tempfile
from pathlib import Path

import aotc
from benchmarks import measure, models, report


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(models.RECIPES), help=f"of: {', '.join(models.RECIPES)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="the default is 1 and 2")
    parser.add_argument("--rounds", type=int, default=20, help="how many turns each engine gets; the default is 20")
    arguments = parser.parse_args()
    if min(arguments.rounds, *arguments.threads) < 1:
        parser.error("--threads and --rounds must be at least 1")
    for name in arguments.models:
        if name not in models.RECIPES and not models.is_cached(name):
            parser.error(f"{name} has no recipe, and no .onnx and .npz files in {models.cache_directory()}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    costs, against_peers, against_pinned = {}, [], []
    with tempfile.TemporaryDirectory() as work:
        pinned, free = Path(work, "pinned.aotc"), Path(work, "free.aotc")
        for name in arguments.models:
            print(f"Measuring {name}", file=sys.stderr)
            model = models.prepare(name)
            costs[name] = measure.compile_pinned(model, pinned)
            for threads in arguments.threads:
                against_peers.append((name, measure.race_peers(model, pinned, threads, arguments.rounds)))
            if measure.has_free_dimensions(model):
                measure.compile_free(model, free)
                for threads in arguments.threads:
                    against_pinned.append((name, measure.race_pinned(model, free, pinned, threads, arguments.rounds)))
        target = aotc.load(pinned).target

    sections = [
        report.setting(target),
        "Latency. The ratio is aotc's time over the fastest peer's.",
        report.race_table(against_peers),
        "Costs.",
        report.cost_table(costs),
    ]
    if against_pinned:
        sections += ["Dimensions left free, against the same input pinned.", report.race_table(against_pinned)]
    print(*sections, sep="\n\n")


if __name__ == "__main__":
    main()
