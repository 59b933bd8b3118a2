from xml.etree import ElementTree

import pytest

from benchmarks import report
from benchmarks.chart import chart
from benchmarks.costs import Costs
from benchmarks.measure import Race, Result

COSTS = Costs(0.0005, 12_000_000, 10_000_000, 1_500_000, 7.0)
RESULTS = [
    Result(
        "a<b",
        {
            1: Race({"aotc": 0.05, "ORT": 0.2}, 0.25, {"IREE": "not installed"}),
            2: Race({"aotc": 0.03, "ORT": 0.03}, 1.0, {"IREE": "not installed"}),
        },
        {1: 1.1, 2: 1.2},
        COSTS,
    ),
    Result("sobel3", {1: Race({"aotc": 0.0002, "OpenCV": 0.0001}, 2.0, {})}, {}, COSTS),
]


def test_the_document_has_rows_footnotes_and_summaries():
    lines = report.document(RESULTS).replace("\N{EN DASH}", "-").splitlines()
    assert set(lines) >= {
        "| model | aotc | ORT | IREE | OpenCV | ratio | load, ms | peak, MB | bundle, MB | arena, MB | compile, s |",
        "| a<b | 50.0 / 30.0 | 200 / 30.0 | - |  | **0.25 / 1.00** | 0.50 | 12.0 | 10.0 | 1.50 | 7.0 |",
        "| sobel3 | 0.200 |  |  | 0.100 | **2.00** | 0.50 | 12.0 | 10.0 | 1.50 | 7.0 |",
        "- IREE on a<b: not installed.",
        "- float: geometric mean 0.50, worst 1.00",
        "- sobel: geometric mean 2.00, worst 2.00",
        "Time with dimensions left free, over the time with them pinned: a<b 1.10 / 1.20.",
    }


def test_bars_are_in_proportion_and_inside_the_chart():
    svg = ElementTree.fromstring(chart(RESULTS))
    bars = svg.findall("{*}rect")[-3:]
    widths = [float(bar.get("width")) for bar in bars]
    assert [width / widths[1] for width in widths] == pytest.approx([0.25, 1, 2], abs=0.001)
    assert float(bars[0].get("x")) + max(widths) < float(svg.get("width"))
    assert "a<b" in svg.itertext()
