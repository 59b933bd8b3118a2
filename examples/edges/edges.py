"""Finds the edges in a grey image with a Sobel filter, which is built as an ONNX model and compiled by aotc."""

import argparse
import re
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx

import aotc

Image = npt.NDArray[np.uint8]

_SOBEL = """
<ir_version: 10, opset_import: ["" : 21]>
sobel (uint8[height, width] image) => (uint8[height, width] edges)
<
  float[2, 1, 3, 3] filters = {-1, 0, 1, -2, 0, 2, -1, 0, 1,  -1, -2, -1, 0, 0, 0, 1, 2, 1},
  int64[2] outer = {0, 1}, int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}, float gain = {0.25}, float white = {255}
>
{
  grey = Cast <to = 1> (image)
  batch = Unsqueeze (grey, outer)
  padded = Pad <mode = "edge"> (batch, border)
  gradient = Conv (padded, filters)
  length = ReduceL2 <keepdims = 0> (gradient, outer)
  scaled = Mul (length, gain)
  limited = Min (scaled, white)
  rounded = Round (limited)
  edges = Cast <to = 2> (rounded)
}
"""
_GAP = rb"(?:\s|#.*\n)+"
_PGM_HEADER = re.compile(rb"P5" + _GAP + rb"([1-9]\d*)" + _GAP + rb"([1-9]\d*)" + _GAP + rb"255\s")


def read_pgm(path: Path) -> Image:
    data = path.read_bytes()
    header = _PGM_HEADER.match(data)
    if not header or len(data) - header.end() < int(header[1]) * int(header[2]):
        raise SystemExit(f"{path} is not a whole binary PGM image of 8 bits")
    width, height = map(int, header.groups())
    return np.frombuffer(data, np.uint8, width * height, header.end()).reshape(height, width)


def write_pgm(path: Path, image: Image) -> None:
    height, width = image.shape
    path.write_bytes(f"P5\n{width} {height}\n255\n".encode() + image.tobytes())


def draw_shapes() -> Image:
    """A disc, a box and a diamond on a gentle slope."""
    y, x = np.mgrid[:240, :320]
    shapes = [
        np.hypot(x - 100, y - 100) < 60,
        (abs(x - 200) < 70) & (abs(y - 160) < 40),
        abs(x - 250) + abs(y - 60) < 40,
    ]
    return np.select(shapes, [240, 170, 255], 20 + x // 8).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, nargs="?", help="a binary PGM file; without one, shapes are drawn")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the PGM file to write")
    arguments = parser.parse_args()

    image = read_pgm(arguments.image) if arguments.image else draw_shapes()
    bundle = aotc.compile(onnx.parser.parse_model(_SOBEL), shapes={"image": image.shape})
    write_pgm(arguments.output, aotc.load(bundle).run({"image": image})["edges"])
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
