"""export_small.py FOLDER: writes an MLP and an LSTM as PyTorch exports them, and their weights for the DSL."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file


class Step(torch.nn.Module):  # type: ignore[misc]
    """One sample through an LSTM and a dense layer."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(1, 32)
        self.out = torch.nn.Linear(32, 1)

    def forward(self, x: torch.Tensor, h: torch.Tensor, c: torch.Tensor) -> tuple[torch.Tensor, ...]:
        y, (h, c) = self.lstm(x, (h, c))
        return self.out(y), h, c


def main() -> None:
    folder = Path(sys.argv[1])
    torch.manual_seed(1)
    nn = torch.nn
    mlp = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4)).eval()
    torch.onnx.export(mlp, (torch.zeros(1, 16),), folder / "mlp.onnx", input_names=["x"], verbose=False)
    step = Step().eval()
    given = (torch.zeros(1, 1, 1), torch.zeros(1, 1, 32), torch.zeros(1, 1, 32))
    names = {"input_names": ["x", "h", "c"], "output_names": ["y", "next_h", "next_c"]}
    torch.onnx.export(step, given, folder / "lstm.onnx", verbose=False, **names)

    twins: dict[str, torch.Tensor] = {}
    for part in ("weight", "bias"):
        twins |= {f"{k + 1}.{part}": getattr(mlp[2 * k], part) for k in range(3)}
        twins[f"input.{part}"] = getattr(step.lstm, f"{part}_ih_l0")
        twins[f"hidden.{part}"] = getattr(step.lstm, f"{part}_hh_l0")
        twins[f"out.{part}"] = getattr(step.out, part)
    save_file({name: one.detach().clone() for name, one in twins.items()}, folder / "twins.safetensors")


if __name__ == "__main__":
    main()
