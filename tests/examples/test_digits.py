import re
import subprocess
import sys
from pathlib import Path

import aotc

EXAMPLE = Path(__file__).parents[2] / "examples/digits"


def test_the_compiled_classifier_reads_new_digits(tmp_path):
    aotc.compile(EXAMPLE / "digits.onnx").save(tmp_path / "digits.aotc")
    text = subprocess.check_output([sys.executable, EXAMPLE / "classify.py", tmp_path / "digits.aotc"], text=True)
    assert int(re.search(r"(\d+) of 1000", text)[1]) >= 980
