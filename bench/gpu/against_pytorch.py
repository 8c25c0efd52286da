"""against_pytorch.py BRIDGE FOLDER: races the networks that networks.py wrote there against PyTorch's CUDA graphs.

Both sides keep their inputs and outputs on the device, are called from Python, and wait for the device after each run.
"""

import copy
import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from networks import networks

TARGET = 1.2
# Of the error's norm, as a share of the result's. TF32 would give about 3e-4.
TOLERANCES = {torch.float32: 5e-5, torch.float16: 1e-2}
# A capsule keeps a pointer to its name.
FRESH, USED = b"dltensor", b"used_dltensor"

Side = tuple[Callable[[], object], Callable[[], torch.Tensor]]  # one run, and the last output


def declared(library: ctypes.CDLL, name: str, result: type | None, *parameters: type) -> Callable[..., object]:
    function = library[name]
    function.restype, function.argtypes = result, parameters
    return function


class Session:
    """Quiver's side, through bridge.cpp."""

    def __init__(self, bridge: ctypes.CDLL, model: Path, fp16: bool, given: torch.Tensor) -> None:
        pointer, text, anything, python = ctypes.c_void_p, ctypes.c_char_p, ctypes.py_object, ctypes.pythonapi
        capsule = torch.utils.dlpack.to_dlpack(given)
        tensor = declared(python, "PyCapsule_GetPointer", pointer, anything, text)(capsule, FRESH)
        declared(python, "PyCapsule_SetName", ctypes.c_int, anything, text)(capsule, USED)
        self.handle = declared(bridge, "open_session", pointer, text, ctypes.c_bool, pointer)(
            bytes(model), fp16, tensor
        )
        if self.handle is None:
            sys.exit(1)
        self.run_once = declared(bridge, "run_session", ctypes.c_bool, pointer)
        self.share = declared(bridge, "session_output", pointer, pointer)
        self.release = declared(bridge, "close_session", None, pointer)
        self.wrap = declared(python, "PyCapsule_New", anything, pointer, text, pointer)

    def run(self) -> None:
        if not self.run_once(self.handle):
            sys.exit(1)

    def output(self) -> torch.Tensor:
        return torch.utils.dlpack.from_dlpack(self.wrap(self.share(self.handle), FRESH, None)).clone()


def replayed(network: torch.nn.Module, given: torch.Tensor) -> Side:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # cuDNN picks its kernels
            network(given)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = network(given)
    wait = torch.cuda.current_stream().synchronize

    def run() -> tuple[object, ...]:
        graph.replay()
        wait()
        return network, given  # the graph reads their memory, so they must last

    return run, lambda: output


def take_turns(runs: list[Callable[[], object]], rounds: int = 21, turn_seconds: float = 0.01) -> list[list[float]]:
    """The microseconds that a run took, by side and then by round."""
    samples: list[list[float]] = [[] for _ in runs]
    for number in range(rounds * len(runs)):
        side = (number + number // len(runs)) % len(runs)
        run, count = runs[side], 0
        run()
        start = now = time.perf_counter()
        while now - start < turn_seconds:
            run()
            count, now = count + 1, time.perf_counter()
        samples[side].append((now - start) / count * 1e6)
    return samples


def race(title: str, sides: dict[str, Side], expected: torch.Tensor, tolerance: float) -> bool:
    """Quiver comes first. Returns whether every result is right."""
    samples = take_turns([run for run, _ in sides.values()])
    errors = [float((output().double().cpu() - expected).norm() / expected.norm()) for _, output in sides.values()]
    print(title)
    for name, times, error in zip(sides, samples, errors, strict=True):
        verdict = "" if error <= tolerance else ": WRONG"
        print(f"  {name:<28}{statistics.median(times):10.1f} us, with an error of {error:.1e}{verdict}")
    fastest = min(samples[1:], key=statistics.median)
    ratio = statistics.median(theirs / ours for ours, theirs in zip(samples[0], fastest, strict=True))
    print(f"  {ratio:.3f}x the speed of PyTorch; the target of {TARGET}x is {'met' if ratio >= TARGET else 'MISSED'}")
    return all(error <= tolerance for error in errors)


def race_all(bridge: ctypes.CDLL, folder: Path, device: str) -> bool:
    right = True
    for name, (network, given) in networks().items():
        floating = given.is_floating_point()
        expected = copy.deepcopy(network).double()(given.double() if floating else given)
        for dtype, tolerance in TOLERANCES.items():
            ours = Session(bridge, folder / f"{name}.onnx", dtype == torch.float16, given.to(device))
            theirs = given.to(device, dtype if floating else given.dtype)
            sides = {
                "Quiver": (ours.run, ours.output),
                "PyTorch": replayed(copy.deepcopy(network).to(device, dtype), theirs),
            }
            if given.dim() == 4:
                last = {"memory_format": torch.channels_last}
                sides["PyTorch, channels last"] = replayed(
                    copy.deepcopy(network).to(device, dtype, **last), theirs.contiguous(**last)
                )
            right &= race(f"{name}, {dtype}", sides, expected, tolerance)
            ours.release(ours.handle)
    return right


def main() -> int:
    if not torch.cuda.is_available():
        print("SKIPPED: PyTorch finds no CUDA device")
        return 0
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    with torch.no_grad():
        return 0 if race_all(ctypes.CDLL(sys.argv[1]), Path(sys.argv[2]), "cuda") else 1


if __name__ == "__main__":
    sys.exit(main())
