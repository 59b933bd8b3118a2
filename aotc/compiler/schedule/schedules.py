"""The schedules, one for each generator. A schedule never changes what its operation computes."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

from aotc.ir import attributes, operations
from aotc.ir.mlir import ir
from aotc.ir.tensor import Tensor

_KINDS: dict[str, type["Record"]] = {}


class Record:
    """A dataclass that the IR holds as a dictionary attribute, under its `kind`."""

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str = "") -> None:
        cls.kind, _KINDS[kind] = kind, cls


@dataclass(frozen=True)
class Schedule(Record):
    """Its `kind` names its generator. An axis counts only the indices that are longer than 1."""

    coarseness: int = dataclasses.field(default=1, kw_only=True, repr=False)
    """Its work items are so many times the least that is worth handing to another thread."""

    @property
    def label(self) -> str:
        """The start of its kernel's name."""
        return self.kind


@dataclass(frozen=True)
class Tile(Record, kind="tile"):
    """The results that stay in registers through a whole sum. `columns` is also the width of a packed panel."""

    rows: int
    columns: int
    dot_product: str = ""
    """The instruction that sums the innermost index, a group of 8-bit products, in one step."""


@dataclass(frozen=True)
class General(Schedule, kind="general"):
    """Plain loops, with the lanes along the last index or, if `across`, within each point's reduction."""

    across: bool = False
    rows: int = 1
    """So many points along the last index are reduced across together."""
    splits: bool = False
    """Whether a last index that is divided becomes two."""
    peels: bool = False
    """Whether the last loop's interior has code of its own."""
    merges_guards: bool = False
    """Whether short rows run on into one another across their padding."""
    vectors: int = 1
    """Narrow elements that are never widened take so many times the usual lanes."""
    prefetch: bool = False
    """Whether the next row that a gather will pick from is fetched meanwhile."""


@dataclass(frozen=True)
class Ordered(Schedule, kind="ordered"):
    """One point at a time, on one thread. If `in_vectors`, points along the last index never meet, and run together."""

    in_vectors: bool = False


@dataclass(frozen=True)
class Transposing(Schedule, kind="transposing"):
    """Square blocks of the last loop and the one at `axis`, once loops are merged, are transposed in registers."""

    axis: int
    interleaves: bool = False
    """Whether a few channels follow that last loop, each with a square of its own."""


@dataclass(frozen=True)
class Interleaving(Schedule, kind="interleaving"):
    """A few planes become the channels of pixels. `splits` is as in `General`."""

    splits: bool = False


@dataclass(frozen=True)
class Columnwise(Schedule, kind="columnwise"):
    """A reduction down long rows adds `rows` of them at a time to the totals of a block of `columns`."""

    rows: int
    columns: int


@dataclass(frozen=True)
class Rowwise(Schedule, kind="rowwise"):
    """Each row's reductions, and then the row."""


@dataclass(frozen=True)
class Windowed(Schedule, kind="window"):
    """At most this many neighbouring `windows` share their loads. Each is so many `vectors` wide.

    Unless `channels` is zero, a tile runs down a `band` of rows with so many, whose inputs then stay in the cache.
    """

    windows: int
    vectors: int = 1
    band: int = 1
    channels: int = 0


@dataclass(frozen=True)
class Depthwise(Schedule, kind="depthwise"):
    """As `Windowed`, with every tap unrolled."""

    windows: int


@dataclass(frozen=True)
class DottedDepthwise(Schedule, kind="dotted_depthwise"):
    """A tile is so many `windows`, each so many `vectors` wide, whose columns are summed by `dot_product`.

    Columns are interleaved for one block at a time: so many `rows` of results, `tiles` along them, and `channels`.
    """

    windows: int
    vectors: int
    dot_product: str
    rows: int
    tiles: int
    channels: int


@dataclass(frozen=True)
class Patches(Schedule, kind="patches"):
    """At most this many `rows` go through a microkernel together. Their sums are filled up to `depth`."""

    microkernel: str
    rows: int
    depth: int
    in_place: bool
    """Whether rows are read where they lie, and not gathered into scratch memory."""


@dataclass(frozen=True)
class Stencil(Schedule, kind="stencil"):
    """For each index that is longer than 1, how many of its points are computed together."""

    unroll: tuple[int, ...]
    vectors: int = 1
    """As in `General`."""


@dataclass(frozen=True)
class Tiled(Schedule, kind="contraction"):
    """At most `block` tiles of rows run down each panel in turn. They may `prefetch` the next panel meanwhile."""

    tile: Tile
    block: int
    prefetch: bool
    ahead: int = 0
    """A tile that may be alone on its panel fetches its own right factor early, by so many bytes."""
    unpacks: int = 0
    """Unless zero, each panel is first converted or copied into scratch memory, which holds so many steps of it."""
    skips_padding: bool = False
    """Whether a tile leaves out the taps at which all its rows read zeros."""
    deferred_rows: int = 0
    """Unless zero, a tile's epilogue runs during the next tile's sum, so many rows at a time."""
    fetches_residuals: bool = False
    """Whether a tile's sum fetches what its epilogue will read, a row at a time."""


@dataclass(frozen=True)
class Blockwise(Schedule, kind="blockwise"):
    """As `Tiled`, with an integer total beside each float one. Weights are fetched `ahead` by so many bytes."""

    tile: Tile
    block: int
    ahead: int


@dataclass(frozen=True)
class OnlineSoftmax(Schedule, kind="attention"):
    """A block of `queries` meets a chunk of `keys` at a time."""

    queries: int
    keys: int
    whole: tuple[Tiled, Tiled]
    """Of the scores and of the weighted sum, in a whole block."""
    rest: tuple[Tiled, Tiled]
    """The same in a shorter last block."""


@dataclass(frozen=True)
class FewQueries(Schedule, kind="decoding"):
    """The queries along `axis`, or one alone if it is -1, meet a chunk of `keys` at a time, which take `lanes`."""

    axis: int
    keys: int
    lanes: int
    sums: Tiled


@dataclass(frozen=True)
class Versioned(Schedule, kind="versioned"):
    """The run takes the `short` schedule if the indices at `axes` have fewer points than `limit`.

    The indices of the body's main reduction count as the axis -1.
    """

    axes: tuple[int, ...]
    limit: int
    short: Schedule
    long: Schedule
    drops_last: bool = False
    """Whether `short` is for exactly one point on the last axis, and of the body without that axis."""

    @property
    def label(self) -> str:
        return self.long.label


@dataclass(frozen=True)
class Scanning(Schedule, kind="scan"):
    """Each row in order."""


@dataclass(frozen=True)
class Sorting(Schedule, kind="sort"):
    """A heap for each row, or a radix sort for a long one that is wanted whole."""


@dataclass(frozen=True)
class Suppressing(Schedule, kind="suppress"):
    """Each candidate in turn, against vectors of the boxes that are kept."""


ATTENTION = (OnlineSoftmax, FewQueries, Versioned)


@dataclass(frozen=True)
class Stage(Record, kind="stage"):
    """One map of a pipeline. A block takes one place on each of the leading `axes`, and `rows` on the last."""

    axes: tuple[int, ...]
    rows: int
    schedule: Schedule
    """Of the part that one block computes."""


@dataclass(frozen=True)
class Pipeline(Schedule, kind="pipeline"):
    """The maps that lead to this one, from the first, and then itself."""

    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class RowStage(Record, kind="row stage"):
    """One map of a stream. It computes row `r` at the time `r * period + delay`, and keeps its last `ring_rows`."""

    period: int
    delay: int
    ring_rows: int
    schedule: Schedule
    """Of one row."""


@dataclass(frozen=True)
class Stream(Schedule, kind="stream"):
    """The maps that lead to this one, in the program's order, and then itself."""

    stages: tuple[RowStage, ...]


@dataclass(frozen=True)
class Staged(Schedule, kind="staged"):
    """The map has no kernel of its own: it is a stage of a later map's pipeline or stream, never stored whole."""


def assign(result: Tensor, schedule: Schedule | None) -> Tensor:
    if schedule is not None:
        result.value.owner.attributes["schedule"] = attributes.encode(_to_plain(schedule))
    return result


def of(op: ir.OpView | None) -> Schedule | None:
    return _from_plain(operations.attribute(op, "schedule")) if op and "schedule" in op.attributes else None


def _to_plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and isinstance(value, Record):
        return {"kind": value.kind, **{name: _to_plain(each) for name, each in vars(value).items()}}
    return list(map(_to_plain, value)) if isinstance(value, tuple | list) else value


def _from_plain(value: Any) -> Any:
    if isinstance(value, dict):
        return _KINDS[value.pop("kind")](**{name: _from_plain(each) for name, each in value.items()})
    return tuple(map(_from_plain, value)) if isinstance(value, tuple) else value
