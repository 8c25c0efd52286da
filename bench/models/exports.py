"""Exports the models that are published only for PyTorch. Each function writes one, and gives inputs for it."""

from pathlib import Path
from typing import Any

import numpy as np
import samples
import scipy.signal
import timm
import torch
import transformers
from samples import Array, Feed


def export(
    module: Any, path: Path, exporter: str, example: Feed, outputs: list[str], axes: dict[str, dict[int, str]]
) -> None:
    """`axes` names the open extents of inputs and outputs."""
    inputs = tuple(torch.from_numpy(value) for value in example.values())
    options: dict[str, Any] = {"dynamo": False, "opset_version": 17, "dynamic_axes": axes}
    if exporter == "dynamo":
        shapes = tuple(dict.fromkeys(axes.get(name, {}), torch.export.Dim.DYNAMIC) for name in example)
        # A module with open extents takes its inputs as one *pack.
        options = {"dynamo": True, "external_data": False, "dynamic_shapes": (shapes,) if axes else None}
    with torch.no_grad():
        torch.onnx.export(module.eval(), inputs, path, input_names=list(example), output_names=outputs, **options)


def classifier(module: Any, path: Path, exporter: str) -> list[Feed]:
    feeds: list[Feed] = [{"image": image} for image in samples.photographs()]
    export(module, path, exporter, feeds[0], ["logits"], {})
    return feeds


def resnet18(path: Path, exporter: str) -> list[Feed]:
    return classifier(timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True), path, exporter)


def mobilenet_v2(path: Path, exporter: str) -> list[Feed]:
    """It is untrained. Batch normalisation takes the photographs' statistics, so that no layer's output vanishes."""
    torch.manual_seed(1)
    module = timm.create_model("mobilenetv2_100")
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.bias, 0.0, 1.0)
    with torch.no_grad():
        module.train()(torch.from_numpy(np.concatenate(samples.photographs())))
    return classifier(module, path, exporter)


def whisper_encoder(path: Path, exporter: str, speech: Array, rate: int) -> list[Feed]:
    name = "openai/whisper-tiny"
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    resampled = scipy.signal.resample_poly(speech, extractor.sampling_rate, rate)
    repeated = np.resize(resampled, extractor.n_samples)
    features = extractor(repeated, sampling_rate=extractor.sampling_rate, return_tensors="np").input_features
    feed: Feed = {"input_features": features}
    export(transformers.WhisperModel.from_pretrained(name).encoder, path, exporter, feed, ["last_hidden_state"], {})
    return [feed]


class Decoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """A language model whose cache is plain tensors: a key and then a value for each layer."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        ids, mask, positions, *past = inputs
        cache = transformers.DynamicCache(config=self.model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        logits = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(half for layer in cache.layers for half in (layer.keys, layer.values))


def distilgpt2(path: Path, exporter: str) -> Feed:
    """Gives the prompt, with an empty cache."""
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    ids = np.array([transformers.AutoTokenizer.from_pretrained(name).encode(samples.PROMPT)], np.int64)
    heads, count = model.config.n_head, ids.shape[1]
    halves = [f"{layer}.{half}" for layer in range(model.config.n_layer) for half in ("key", "value")]

    def after(seen: int) -> Feed:
        shape = (1, heads, seen, model.config.n_embd // heads)
        return {
            "input_ids": ids,
            "attention_mask": np.ones((1, seen + count), np.int64),
            "position_ids": np.arange(seen, seen + count, dtype=np.int64)[np.newaxis],
        } | {f"past.{half}": np.zeros(shape, np.float32) for half in halves}

    axes = {port: {1: "new"} for port in ("input_ids", "position_ids", "logits")} | {"attention_mask": {1: "all"}}
    axes |= {f"past.{half}": {2: "seen"} for half in halves} | {f"present.{half}": {2: "all"} for half in halves}
    # An exporter would take an extent of 0 or 1 in the example for a constant.
    export(Decoder(model), path, exporter, after(3), ["logits", *(f"present.{half}" for half in halves)], axes)
    return after(0)
