"""Regenerates the files that derive from the schema and the instruction table. Needs flatc and a checkout."""

import re
import subprocess
import tempfile
from pathlib import Path

from aotc.vm.instructions import c_header

_SCHEMA = Path(__file__).with_name("bundle.fbs")
_ROOT = Path(__file__).parents[2]


def python_files() -> dict[Path, str]:
    """What flatc makes of the schema."""
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["flatc", "--python", "--gen-object-api", "--gen-onefile", "-o", directory, _SCHEMA], check=True)
        text = Path(directory, "bundle_generated.py").read_text()
    return {_SCHEMA.with_name("generated") / "schema.py": "# mypy: ignore-errors\n" + text}


def c_files() -> dict[Path, str]:
    return {_ROOT / "runtime_c/src/opcodes.h": c_header(), _ROOT / "runtime_c/src/schema.h": _field_numbers()}


def _field_numbers() -> str:
    """A field's number is its position in its table."""
    lines = [
        "// Generated from aotc/packaging/bundle.fbs by `python -m aotc.packaging.generate`. Do not edit.",
        "// clang-format off",
        "#ifndef AOTC_SCHEMA_H",
        "#define AOTC_SCHEMA_H",
        "",
    ]
    for table, body in re.findall(r"table (\w+) \{(.*?)\}", re.sub(r"//.*", "", _SCHEMA.read_text()), re.DOTALL):
        fields = re.findall(r"(\w+):", body)
        lines += ["enum {", *(f"  AOTC_{table}_{name} = {i},".upper() for i, name in enumerate(fields)), "};", ""]
    return "\n".join([*lines, "#endif", ""])


if __name__ == "__main__":
    for path, text in (python_files() | c_files()).items():
        path.write_text(text)
