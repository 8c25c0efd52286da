"""networks.py FOLDER: writes NAME.onnx and an input NAME.npy for each network, with seeded weights."""

import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import nn


class Layer(nn.Module):  # type: ignore[misc]
    """One of MiniLM's: attention and a dense pair, each with a residual and then a norm."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.mix = nn.Linear(width, width)
        self.dense = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, tokens, width = x.shape
        q, k, v = (one(x).view(batch, tokens, self.heads, -1).transpose(1, 2) for one in self.projections)
        attended = nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(batch, tokens, width)
        x = self.norms[0](x + self.mix(attended))
        return self.norms[1](x + self.dense(x))


class Encoder(nn.Module):  # type: ignore[misc]
    """The shape of MiniLM-L6."""

    def __init__(self, tokens: int, words: int = 30522, width: int = 384) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.positions = nn.Parameter(torch.randn(tokens, width))
        self.layers = nn.Sequential(nn.LayerNorm(width), *(Layer(width, 12) for _ in range(6)))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.layers(self.words(ids) + self.positions)


def networks() -> dict[str, tuple[nn.Module, torch.Tensor]]:
    """Each with an input. They are the same at every call."""
    torch.manual_seed(1)
    mlp = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4))
    resnet = torchvision.models.resnet18()
    for one in resnet.modules():
        if isinstance(one, nn.BatchNorm2d):  # or else the exporter would find no biases
            nn.init.normal_(one.bias, std=0.1)
    return {
        "mlp": (mlp.eval(), torch.randn(1, 16)),
        "resnet18": (resnet.eval(), torch.randn(1, 3, 224, 224)),
        "minilm": (Encoder(128).eval(), torch.randint(30522, (1, 128))),
    }


def main() -> None:
    folder = Path(sys.argv[1])
    for name, (network, given) in networks().items():
        torch.onnx.export(network, (given,), folder / f"{name}.onnx", opset_version=17, dynamo=False)
        np.save(folder / f"{name}.npy", given.numpy())


if __name__ == "__main__":
    main()
