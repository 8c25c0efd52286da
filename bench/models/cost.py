"""The least that a run must do, from the shapes that reach a model's products and convolutions."""

import json
import math
import tempfile
from pathlib import Path

import onnxruntime
from samples import Feed

Shape = list[int]

# Which input holds the weights, or else the right-hand matrix.
WEIGHTS = dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulInteger"), 1) | dict.fromkeys(
    ("QGemm", "QLinearConv", "QLinearMatMul"), 3
)


def multiplications(operator: str, x: Shape, weights: Shape, y: Shape) -> int:
    if operator == "ConvTranspose":
        return math.prod(x) * math.prod(weights[1:])
    if operator.endswith("Conv"):
        return math.prod(y) * math.prod(weights[1:])
    if operator.endswith("Gemm"):
        return y[0] * math.prod(weights)
    return math.prod(y) * x[-1]


def costs(model: Path, feeds: list[Feed]) -> list[dict[str, int]]:
    """For each feed: `flops`, two for each multiplication, and `bytes` of weights. ONNX Runtime reports the shapes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")  # a profile leaves out packed inputs
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as scratch:
        options.profile_file_prefix = f"{scratch}/profile"
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        for feed in feeds:
            session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_text())

    found = []
    total = {"flops": 0, "bytes": 0}
    for event in events:
        if event["name"] == "model_run":  # it follows its nodes
            found.append(total)
            total = {"flops": 0, "bytes": 0}
        elif (operator := event["args"].get("op_name")) in WEIGHTS and "input_type_shape" in event["args"]:
            inputs = event["args"]["input_type_shape"]
            [x], [y] = inputs[0].values(), event["args"]["output_type_shape"][0].values()
            [(element, weights)] = inputs[WEIGHTS[operator]].items()
            total["flops"] += 2 * multiplications(operator, x, weights, y)
            total["bytes"] += math.prod(weights) * (4 if element == "float" else 1)
    return found
