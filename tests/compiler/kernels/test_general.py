"""The general route against NumPy: broadcasts, strides, guards, gathers, placements and reductions."""

import numpy as np


def test_maps(sweep):
    for dtype in (np.float32, *sweep.random.sample([np.float64, np.float16, np.int8, np.uint16, np.int64], 2)):
        rows, columns = sweep.dim(), sweep.dim()
        x = sweep.input(rows, columns, dtype=dtype)
        product = sweep.add("Mul", np.multiply, x, sweep.input(rows, 1, dtype=dtype))
        sweep.add("Less", np.less, product, sweep.input(columns, dtype=dtype))
    sweep.check("general")


def test_moves(sweep):
    rows, columns = sweep.dim(least=1), sweep.dim(least=1)
    x = sweep.input(rows, columns, dtype=sweep.random.choice([np.float32, np.float32, np.uint8, np.int64]))
    sweep.add("Transpose", np.transpose, x)
    sweep.add("Slice", lambda x, *_: x[:, ::-2], x, [-1], [-9999], [1], [-2])
    sweep.add("Pad", lambda x, _: np.pad(x, [(1, 0), (3, 2)]), x, [1, 3, 0, 2])
    sweep.add("Pad", lambda x, _: np.pad(x, [(0, 1), (2, 5)], "edge"), x, [0, 2, 1, 5], mode="edge")
    sweep.add("Concat", lambda *parts: np.hstack(parts), x, sweep.add("Abs", np.abs, x), axis=1)
    places = sweep.input(sweep.dim(), dtype=np.int64)
    sweep.add("Gather", lambda x, at: x[:, at], sweep.input(rows, 9), places, axis=1)
    sweep.add("Gather", lambda x, at: x[at], sweep.input(9, columns), places)
    sweep.check("general")


def test_short_strides_read_nothing_past_their_last_element(sweep):
    for step in (2, 3, 4, -1, -2, -3, -4):
        x = sweep.input(sweep.dim(least=1), 31 * abs(step) + 1, dtype=sweep.random.choice([np.float32, np.int64]))
        start, stop = (0, 9999) if step > 0 else (-1, -9999)
        sweep.add("Slice", lambda x, *_, step=step: x[:, ::step], x, [start], [stop], [1], [step])
    sweep.check("general")


def test_rows_that_share_a_vector(sweep):
    depth = sweep.dim(4 * sweep.lanes, least=64)
    product = sweep.add("MatMul", np.matmul, sweep.input(2, sweep.dim(4, least=65), depth), sweep.input(depth))
    sweep.add("Neg", np.negative, product)
    sweep.check("general" if sweep.target.is_bare_metal else "general._generate_rows_together")


def test_picks_from_long_rows(sweep):
    x, picks = sweep.input(sweep.dim(least=2), 300), sweep.input(100 + sweep.size(), dtype=np.int64)
    sweep.add("Gather", lambda x, picks: x[:, picks], x, picks, axis=1)
    sweep.check("general")


def test_reductions(sweep):
    meanings = {
        "ReduceSum": lambda x, axes: x.sum(tuple(axes), keepdims=True),
        "ReduceMax": lambda x, axes: x.max(tuple(axes), keepdims=True, initial=-np.inf),
    }
    for axes in ([0], [1], [2], [0, 2], [0, 1, 2]):
        op_type = sweep.random.choice(list(meanings))
        sweep.add(op_type, meanings[op_type], sweep.input(sweep.dim(2), sweep.dim(), sweep.dim(2 * sweep.lanes)), axes)
    sweep.check("general")


def test_indices_that_divide_wrap_or_clamp(sweep):
    rows, columns = sweep.dim(2, least=2), sweep.dim(3 * sweep.lanes, least=6)
    x = sweep.input(rows, columns, dtype=sweep.random.choice([np.float32, np.float32, np.uint8]))
    for mode in ("edge", "reflect", "wrap", "constant"):
        left, right = sweep.random.choices(range(6), k=2)
        widths = [(1, 0), (left, right)]
        sweep.add("Pad", lambda x, _, w=widths, m=mode: np.pad(x, w, m), x, [1, left, 0, right], mode=mode)
    sweep.add("Tile", np.tile, x, [2, 3])
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for factor in (2, 3, 8):
        scales = np.array([1, factor], np.float32)
        sweep.add("Resize", lambda x, *_, n=factor: x.repeat(n, 1), x, None, scales, **nearest)
    sweep.check("general")


def test_a_row_that_threads_share_is_peeled_too(sweep):
    length = (6, 7, 70_001, 200_000, 33) if isinstance(sweep.dim(), tuple) else 70_001
    sweep.add("Pad", lambda x, _: np.pad(x, (5, 4), "reflect"), sweep.input(length), [5, 4], mode="reflect")
    sweep.check("general")


def test_reductions_down_long_rows(sweep):
    rows, columns = sweep.dim(16, least=16), sweep.dim(512, least=256)
    x = sweep.input(2, rows, columns)
    sweep.add("Neg", np.negative, sweep.add("ReduceSum", lambda x, _: x.sum(1, keepdims=True), x, [1]))
    sweep.add("ArgMin", lambda x: x.argmin(1, keepdims=True), x, axis=1)
    sweep.add("MatMul", np.matmul, sweep.input(1, rows), sweep.input(rows, columns))
    sweep.check("window" if sweep.target.is_bare_metal or sweep.lanes == 1 else "columnwise")


def test_updates_in_order(sweep):
    rows, columns = sweep.dim(), sweep.dim()
    x = sweep.input(2, rows, columns)
    sweep.add("CumSum", np.cumsum, x, 1)
    sweep.add("CumSum", lambda x, _: x[:, ::-1].cumsum(1)[:, ::-1] - x, x, 1, reverse=1, exclusive=1)

    def scattered(table, places, updates):
        table = table.copy()
        np.add.at(table, places[:, 0], updates)
        return table

    places = sweep.input(rows, 1, dtype=np.int64)
    sweep.add("ScatterND", scattered, sweep.input(9, columns), places, sweep.input(rows, columns), reduction="add")
    table, places = sweep.input(9, columns), sweep.input(9, 1, dtype=np.int64)
    sweep.add("ScatterND", scattered, table, places, table, reduction="add")
    sweep.check("general.generate_ordered")


def test_rows_of_a_few_elements(sweep):
    for length in (2, 3, 4):
        x = sweep.input(sweep.dim(), length)
        sweep.add("Softmax", lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True), x)
        sweep.add("ArgMax", lambda x: x.argmax(1, keepdims=True), x, axis=1)
    sweep.check("transposing" if sweep.lanes >= 4 else "rowwise")
