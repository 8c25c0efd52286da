"""Writes mixer.onnx beside this script. It needs the onnx package."""

from pathlib import Path

import onnx

FRAMES = 4


def main() -> None:
    real = onnx.TensorProto.FLOAT
    graph = onnx.helper.make_graph(
        [
            onnx.helper.make_node("MatMul", ["gains", "channels"], ["mixed"], "mix"),
            onnx.helper.make_node("Limiter", ["mixed"], ["block"], "limit", domain="audio"),
        ],
        "mixer",
        [
            onnx.helper.make_tensor_value_info("gains", real, ["sources"]),
            onnx.helper.make_tensor_value_info("channels", real, ["sources", FRAMES]),
        ],
        [onnx.helper.make_tensor_value_info("block", real, [FRAMES])],
    )
    opsets = [onnx.helper.make_opsetid("", 18), onnx.helper.make_opsetid("audio", 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
    onnx.save(model, Path(__file__).with_name("mixer.onnx"))


if __name__ == "__main__":
    main()
