"""Trains an LSTM to sound like an overdriven amplifier, and writes amplifier.onnx beside this script. It needs torch,
onnx and onnxscript."""

from pathlib import Path

import torch

FRAMES = 32
UNITS = 24


class Amplifier(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(1, UNITS)
        self.mix = torch.nn.Linear(UNITS, 1)

    def forward(self, dry: torch.Tensor, h: torch.Tensor, c: torch.Tensor) -> tuple[torch.Tensor, ...]:
        hidden, (h, c) = self.lstm(dry, (h, c))
        return self.mix(hidden), h, c


def circuit(dry: torch.Tensor) -> torch.Tensor:
    """A clipping stage, and then a tone control."""
    wet = 0.2 * torch.tanh(5 * dry)
    for time in range(1, len(wet)):
        wet[time] += 0.8 * wet[time - 1]
    return wet


def chords(frames: int, count: int) -> torch.Tensor:
    """Three tones each, of up to 2.3 kHz at a rate of 48 kHz."""
    time = torch.arange(frames).reshape(-1, 1, 1)
    pitch, phase, level = torch.rand(3, count, 3)
    return (0.4 * level * torch.sin(0.3 * pitch**2 * time + 6.3 * phase)).sum(2, keepdim=True)


def main() -> None:
    torch.manual_seed(1)
    torch.set_num_threads(1)
    model = Amplifier()
    steps = 1500
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.03, total_steps=steps)
    for _ in range(steps):
        dry = chords(128, 16)
        loss = torch.nn.functional.mse_loss(model(dry, *torch.zeros(2, 1, 16, UNITS))[0], circuit(dry))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimiser.step()
        schedule.step()

    given = (torch.zeros(FRAMES, 1, 1), torch.zeros(1, 1, UNITS), torch.zeros(1, 1, UNITS))
    names = {"input_names": ["dry", "h", "c"], "output_names": ["wet", "next_h", "next_c"]}
    exported = torch.onnx.export(model.eval(), given, verbose=False, **names)
    for part in (exported.model.graph, *exported.model.graph):
        part.metadata_props.clear()  # these have the paths of the Python sources
    exported.save(Path(__file__).with_name("amplifier.onnx"))


if __name__ == "__main__":
    main()
