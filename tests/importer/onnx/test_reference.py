from pathlib import Path

from aotc.importer.onnx import reference


def test_the_page_of_operators_is_current():
    page = Path(__file__).parents[3] / "docs" / "operators.md"
    assert page.read_text() == reference.render(), "run `python -m aotc.importer.onnx.reference > docs/operators.md`"
