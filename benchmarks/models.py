"""The models, each as NAME.onnx with its inputs in NAME.npz. Each is exported on first use and kept in a cache.

Weights are their publishers', except MobileNetV2's, which are seeded.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Arrays = dict[str, npt.NDArray[Any]]

_IMAGE = (1, 3, 224, 224)


class Model(NamedTuple):
    name: str
    path: Path
    inputs: Arrays


def cache_directory() -> Path:
    return Path(os.environ.get("AOTC_MODELS") or "~/.cache/aotc-models").expanduser()


def prepare(name: str) -> Model:
    """A name without a recipe works too, if its two files are in the cache."""
    path = cache_directory() / f"{name}.onnx"
    if not is_cached(name):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as work:
            partial = Path(work, path.name)
            np.savez(path.with_suffix(".npz"), allow_pickle=False, **RECIPES[name](partial))
            partial.replace(path)  # Last, so that an interrupted export is made again.
    with np.load(path.with_suffix(".npz")) as inputs:
        return Model(name, path, dict(inputs))


def is_cached(name: str) -> bool:
    return all((cache_directory() / f"{name}{suffix}").exists() for suffix in (".onnx", ".npz"))


def _noise(*shape: int, seed: int = 0) -> npt.NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _tokens(length: int) -> npt.NDArray[np.int64]:
    return np.random.default_rng(0).integers(1000, 20000, (1, length))


def _export(path: Path, model: Any, inputs: Arrays, **arguments: object) -> Arrays:
    """Writes a transformers model, keeping only its first output."""
    import torch

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *tensors: Any) -> Any:
            return self.model(**dict(zip(inputs, tensors, strict=True)), **arguments)[0]

    tensors = tuple(map(torch.from_numpy, inputs.values()))
    names = {"input_names": list(inputs), "output_names": ["output"]}
    torch.onnx.export(Wrapper().eval(), tensors, path, **names, external_data=False, verbose=False)
    return inputs


def _resnet50(path: Path) -> Arrays:
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return _export(path, model, {"pixel_values": _noise(*_IMAGE)})


def _mobilenetv2(path: Path) -> Arrays:
    import torch
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    torch.manual_seed(0)
    model = MobileNetV2ForImageClassification(MobileNetV2Config(num_labels=1000, tf_padding=False))
    # Without real batch-norm statistics the signal dies out, and any engine's answer would look right.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.from_numpy(_noise(8, *_IMAGE[1:], seed=1)))
    return _export(path, model, {"pixel_values": _noise(*_IMAGE)})


def _minilm(path: Path) -> Arrays:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    ids = _tokens(128)
    mask = (np.arange(128) < 120).astype(np.int64)[None]
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def _dinov2(path: Path) -> Arrays:
    from transformers import AutoModel

    return _export(path, AutoModel.from_pretrained("facebook/dinov2-small"), {"pixel_values": _noise(*_IMAGE)})


def _distilgpt2(path: Path) -> Arrays:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    return _export(path, model, {"input_ids": _tokens(32)}, use_cache=False)


def _whisper_encoder(path: Path) -> Arrays:
    from transformers import WhisperModel

    model = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return _export(path, model, {"input_features": _noise(1, 80, 3000)})


# Each writes its model to the path and returns the inputs.
RECIPES: dict[str, Callable[[Path], Arrays]] = {
    "resnet50": _resnet50,
    "mobilenetv2": _mobilenetv2,
    "minilm": _minilm,
    "dinov2": _dinov2,
    "distilgpt2": _distilgpt2,
    "whisper_encoder": _whisper_encoder,
}
