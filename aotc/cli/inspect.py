"""`aotc inspect`: what a bundle holds, for any target."""

import json
from pathlib import Path
from typing import Any

import click

from aotc.cli import options
from aotc.cli.display import arena_bytes, counted, memory_text, print_table, say, shape_text, size_text
from aotc.packaging import format
from aotc.packaging.program import Dispatch, Program, TensorSpec, Variant
from aotc.packaging.reader import open_bundle, read_program
from aotc.vm.disassembler import disassemble

_NODES_SHOWN = 4


@click.command()
@click.argument("bundle", type=options.PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for other programs.")
@click.option("--bytecode", is_flag=True, help="Disassemble the host program too.")
def inspect(bundle: Path, as_json: bool, bytecode: bool) -> None:
    """Show a bundle's inputs, outputs, sizes and dispatches."""
    opened = open_bundle(bundle)
    program = read_program(opened, verify_weights=True)
    if as_json:
        click.echo(json.dumps(_program_json(program, opened.data.nbytes, bytecode), indent=2))
        return
    say(f"{bundle}: {size_text(opened.data.nbytes)}, format version {format.VERSION}")
    _print_tensors("input", program.inputs)
    _print_tensors("output", program.outputs)
    for variant in program.variants:
        _print_variant(variant)
        if bytecode:
            say()
            for line in disassemble(variant.bytecode).splitlines():
                say(line)


def _print_tensors(heading: str, specs: tuple[TensorSpec, ...]) -> None:
    say()
    print_table([heading, "type", "shape"], ([spec.name, _type_text(spec), shape_text(spec.shape)] for spec in specs))


def _type_text(spec: TensorSpec) -> str:
    if spec.quantization is None:
        return spec.dtype.name
    return f"{spec.dtype.name} (scale {spec.quantization.scale:.9g}, zero point {spec.quantization.zero_point})"


def _print_variant(variant: Variant) -> None:
    kernels = sum(len(executable.entries) for executable in variant.executables)
    say()
    say(f"target   {variant.target}")
    say(f"needs    {' '.join([variant.architecture, *variant.features])}")
    say(f"code     {size_text(_code_bytes(variant))} in {counted(kernels, 'kernel')}")
    say(f"weights  {size_text(_weight_bytes(variant))}")
    say(f"memory   {memory_text(variant)}")
    say()
    print_table(
        ["#", "dispatch", "device", "nodes"],
        (
            [str(index), each.name, variant.executables[each.executable].device, _nodes_text(each.nodes)]
            for index, each in enumerate(variant.dispatches)
        ),
    )
    _print_placement(variant)


def _print_placement(variant: Variant) -> None:
    for each in variant.dispatches:
        if estimates := variant.executables[each.executable].estimates:
            figures = ", ".join(f"{value:,} {name.replace('_', ' ')}" for name, value in estimates.items())
            say()
            say(f"{each.name}, as its device's compiler estimates it (not measured): {figures}")
    if variant.fallbacks:
        say()
        print_table(["node", "on the CPU because"], map(list, variant.fallbacks.items()))


def _nodes_text(nodes: tuple[str, ...]) -> str:
    hidden = len(nodes) - _NODES_SHOWN
    return ", ".join(nodes[:_NODES_SHOWN]) + (f" and {hidden} more" if hidden > 0 else "")


def _code_bytes(variant: Variant) -> int:
    return sum(len(executable.image) for executable in variant.executables)


def _weight_bytes(variant: Variant) -> int:
    """Equal weights are stored once, so they count once."""
    return sum({weight.ctypes.data: weight.nbytes for weight in variant.weights if weight.nbytes}.values())


def _program_json(program: Program, size: int, with_bytecode: bool) -> dict[str, Any]:
    """The first variant's keys are repeated at the top, since most bundles have only that one."""
    variants = [_variant_json(variant, with_bytecode) for variant in program.variants]
    return {
        "format_version": format.VERSION,
        "bundle_bytes": size,
        "inputs": list(map(_tensor_json, program.inputs)),
        "outputs": list(map(_tensor_json, program.outputs)),
        **(variants[0] if variants else {}),
        "variants": variants,
    }


def _tensor_json(spec: TensorSpec) -> dict[str, Any]:
    shape = [dim if isinstance(dim, int) else {"name": dim.name, "bound": dim.bound} for dim in spec.shape]
    described: dict[str, Any] = {"name": spec.name, "type": spec.dtype.name, "shape": shape}
    if spec.quantization is not None:
        described |= {"scale": spec.quantization.scale, "zero_point": spec.quantization.zero_point}
    return described


def _dispatch_json(dispatch: Dispatch, variant: Variant) -> dict[str, Any]:
    executable = variant.executables[dispatch.executable]
    described: dict[str, Any] = {"name": dispatch.name, "device": executable.device, "nodes": dispatch.nodes}
    return described | ({"estimates": executable.estimates} if executable.estimates else {})


def _variant_json(variant: Variant, with_bytecode: bool) -> dict[str, Any]:
    described = {
        "target": variant.target,
        "architecture": variant.architecture,
        "features": variant.features,
        "code_bytes": _code_bytes(variant),
        "weight_bytes": _weight_bytes(variant),
        "arena_bytes": arena_bytes(variant),
        "scratch_bytes": variant.scratch_bytes,
        "stack_bytes": variant.stack_bytes,
        "allocates": variant.bytecode.allocates,
        "dispatches": [_dispatch_json(each, variant) for each in variant.dispatches],
        "fallbacks": variant.fallbacks,
    }
    return described | ({"bytecode": disassemble(variant.bytecode).splitlines()} if with_bytecode else {})
