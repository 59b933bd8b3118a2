"""`aotc targets`: what a model can be compiled for."""

import click

from aotc.cli.display import print_table
from aotc.runtime import cpu_has, host_architecture


@click.command()
def targets() -> None:
    """List the targets, and which of them this machine runs."""
    from aotc.compiler.targets import TARGETS, Target, find_target

    host = find_target("host", host_architecture(), cpu_has)

    def runs_here(target: Target) -> str:
        if target.name == host.name:
            return "yes (host)"
        return "yes" if target.architecture == host.architecture and all(map(cpu_has, target.features)) else "no"

    print_table(
        ["target", "runs here", "description"],
        ([target.name, runs_here(target), target.description] for target in TARGETS.values()),
    )
