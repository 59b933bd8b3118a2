"""Reads newly drawn digits with the compiled classifier: python classify.py digits.aotc"""

import argparse

from drawing import SIDE, Floats, samples

import aotc

UNSEEN_SEED = 1  # The model was trained on the images of another seed.
IMAGES, SHOWN = 1000, 4
SHADES = " .+#"


def text_rows(image: Floats) -> list[str]:
    """A character is about twice as tall as it is wide, so it stands for two pixels."""
    darkness = image.reshape(SIDE // 2, 2, SIDE).mean(axis=1)
    return ["".join(SHADES[min(int(value * len(SHADES)), len(SHADES) - 1)] for value in row) for row in darkness]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="what `aotc compile` made of digits.onnx")
    session = aotc.load(parser.parse_args().bundle, threads=1)

    images, labels = samples(IMAGES, UNSEEN_SEED)
    answers = [session.run({"image": image[None]})["probabilities"][0] for image in images]

    for rows in zip(*map(text_rows, images[:SHOWN]), strict=True):
        print("   ".join(rows))
    print("   ".join(f"{each.argmax()} ({each.max():.1%})".center(SIDE) for each in answers[:SHOWN]))
    right = sum(each.argmax() == label for each, label in zip(answers, labels, strict=True))
    print(f"\n{right} of {IMAGES} digits that the model has never seen were read rightly.")


if __name__ == "__main__":
    main()
