"""The ratios as a bar chart in SVG. It has no background, and its colours are mid-tones that show on any."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.measure import Result
from benchmarks.report import by_group, thread_counts

_INK = "#768390"
_COLOURS = "#3987e5", "#d9730d", "#2f9e6e", "#a371f7"
_WIDTH, _HEADER, _FOOTER = 680, 56, 24
_BARS_LEFT, _BARS_WIDTH = 220, 410
_BAR_PITCH, _ROW_GAP, _GROUP_GAP = 12, 6, 12
_LEGEND_PITCH = 90


def chart(results: Sequence[Result]) -> str:
    colours = {threads: _COLOURS[index % len(_COLOURS)] for index, threads in enumerate(thread_counts(results))}
    scale = _BARS_WIDTH / max(1, *(race.ratio for result in results for race in result.races.values()))
    shapes, y = list(_header(colours)), _HEADER
    for group, members in by_group(results).items():
        shapes.append(_text(0, y + _BAR_PITCH * len(members[0].races) / 2, group, 'font-weight="bold"'))
        for result in members:
            shapes += _row(result, y, scale, colours)
            y += _BAR_PITCH * len(result.races) + _ROW_GAP
        y += _GROUP_GAP
    par, bottom = _BARS_LEFT + scale, y - _GROUP_GAP
    shapes.append(f'<path d="M{par:.1f} {_HEADER - _ROW_GAP}V{bottom}" stroke="{_INK}" stroke-dasharray="3"/>')
    shapes.append(_text(par, bottom + _FOOTER / 2, "fastest peer", 'text-anchor="middle"'))
    size = f'width="{_WIDTH}" height="{bottom + _FOOTER}" viewBox="0 0 {_WIDTH} {bottom + _FOOTER}"'
    style = f'font-family="sans-serif" font-size="12" fill="{_INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *shapes, "</svg>\n"])


def _header(colours: dict[int, str]) -> Iterator[str]:
    yield _text(_BARS_LEFT, 12, "aotc's time over the fastest peer's (shorter is faster)", 'font-weight="bold"')
    for index, (threads, colour) in enumerate(colours.items()):
        x = _BARS_LEFT + index * _LEGEND_PITCH
        yield _bar(x, 28, 10, colour)
        yield _text(x + 15, 34, "1 thread" if threads == 1 else f"{threads} threads")


def _row(result: Result, top: int, scale: float, colours: dict[int, str]) -> Iterator[str]:
    yield _text(_BARS_LEFT - 8, top + _BAR_PITCH * len(result.races) / 2, result.name, 'text-anchor="end"')
    for index, (threads, race) in enumerate(result.races.items()):
        y, length = top + index * _BAR_PITCH, race.ratio * scale
        yield _bar(_BARS_LEFT, y, length, colours[threads])
        yield _text(_BARS_LEFT + length + 4, y + _BAR_PITCH / 2, f"{race.ratio:.2f}", 'font-size="10"')


def _bar(x: float, top: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{top + 1}" width="{length:.1f}" height="{_BAR_PITCH - 2}" fill="{colour}"/>'


def _text(x: float, middle: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{middle:.1f}" dy=".35em" {attributes}>{escape(text)}</text>'
