"""Compares Quiver with ONNX Runtime: operators on random shapes, attributes and opsets, and small random networks.

Usage: onnx_differential.py QUIVER_TOOL FOLDER [CASES_FOR_EACH_MAKER [SEED]]

It needs numpy, onnx and onnxruntime. It writes each case that ONNX Runtime can run to FOLDER, in the layout of ONNX's
test data, runs `quiver check` on them with one thread and with two, and prints those that do not pass.
"""

import json
import random
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

Case = tuple[str, list[Any], dict[str, Any], int]  # the operator, its inputs, its attributes, how many outputs
pick = random.choice
between = random.randint


def extents(least_rank: int = 0, most_rank: int = 4, least: int = 0) -> list[int]:
    return [least if random.random() < 0.06 else between(1, 6) for _ in range(between(least_rank, most_rank))]


def floats(*shape: int) -> Any:
    return np.asarray(np.random.standard_normal(shape), np.float32)


def numbers(*shape: int) -> Any:
    return np.asarray(floats(*shape) * 3, pick([np.float32, np.float64, np.int32, np.int64]))


def ints(values: Any) -> Any:
    return np.asarray(values, np.int64)


def each(count: int, low: int, high: int) -> list[int]:
    return [between(low, high) for _ in range(count)]


def some(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if random.random() < 0.6}


def maybe(value: Any) -> Any:
    return pick([value, None])


def axis_of(rank: int) -> int:
    return between(-rank, rank - 1)


def axes_of(rank: int) -> list[int]:
    return [axis - pick([0, rank]) for axis in random.sample(range(rank), between(1, rank))]


def with_list(op: str, x: Any, name: str, values: list[int], is_input: bool, **settings: Any) -> Case:
    return (op, [x, ints(values)], settings, 1) if is_input else (op, [x], {name: values, **settings}, 1)


def binary(_: int) -> Case:
    x = numbers(*extents())
    other = [pick([n, n, 1]) for n in x.shape[between(0, x.ndim) :]]
    y = np.asarray(np.random.choice([-3, -2, -1, 1, 2, 3], other), x.dtype)
    op = pick(["Add", "Sub", "Div", "Mod", "Max", "Min", "Less", "Equal", "PRelu", "Pow"])
    return op, [x, np.abs(y) if op == "Pow" else y], some(fmod=1) if op == "Mod" else {}, 1


def reduce(version: int) -> Case:
    op = "Reduce" + pick(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"])
    x = (floats if op == "ReduceLogSumExp" else numbers)(*extents(1, least=int(op == "ReduceMean")))
    return with_list(op, x, "axes", axes_of(x.ndim), version >= (13 if op == "ReduceSum" else 18), **some(keepdims=0))


def along_axis(version: int) -> Case:
    x = np.round(floats(*extents(1)) * 2)
    axis = axis_of(x.ndim)
    k = ints([between(0, x.shape[axis])])
    cases: list[Case] = [
        (pick(["Softmax", "LogSoftmax", "Hardmax", "Flatten"]), [x], some(axis=axis), 1),
        (pick(["ArgMax", "ArgMin"]), [x], some(axis=axis, keepdims=0, select_last_index=1), 1),
        ("CumSum", [x, ints(axis)], some(reverse=1, exclusive=1), 1),
        ("TopK", [x, k], {"axis": axis, **some(largest=0)}, 2),
        ("Unique", [x + 0.0], some(axis=axis, sorted=0) if x.size else {}, 4),  # ONNX Runtime aborts on empty slices
        ("Compress", [x, floats(min(x.shape[axis], x.size)) > 0], some(axis=axis), 1),
        ("NonZero", [x], {}, 1),
        ("Split", [x], {"axis": axis, **some(num_outputs=2)}, 2),
        ("OneHot", [ints(x if version >= 11 else np.abs(x)), ints(3), floats(2)], some(axis=axis), 1),
        ("Trilu", [x, ints(between(-7, 7))], some(upper=0), 1),
    ]
    return pick(cases)


def move(version: int) -> Case:
    x = numbers(*extents(1))
    axes = axes_of(x.ndim)
    starts, ends = ([pick([between(-8, 8), between(-8, 8), 2**62, -(2**63)]) for _ in axes] for _ in range(2))
    steps = ints([pick([-3, -1, 1, 2]) for _ in axes])
    mode = pick(["constant", "edge", "reflect", "wrap"])
    cases: list[Case] = [
        ("Slice", [x], {"starts": starts, "ends": ends, "axes": axes}, 1),
        ("Slice", [x, ints(starts), ints(ends), ints(axes), maybe(steps)], {}, 1),
        with_list("Pad", x, "pads", each(2 * x.ndim, -1, 3), version >= 11, mode=mode),
        with_list("Unsqueeze", x, "axes", axes, version >= 13),
        ("Tile", [x, ints(each(x.ndim, 0, 3))], {}, 1),
        ("Expand", [x, ints([2] + [pick([1, n]) for n in x.shape])], {}, 1),
        ("Reshape", [x, ints([0, -1])], {}, 1),
        ("Concat", [x, x, x], {"axis": axes[0]}, 1),
    ]
    return pick(cases)


def index(_: int) -> Case:
    x = numbers(*extents(1, least=1))
    axis = axis_of(x.ndim)

    def within(extent: int, shape: Sequence[int]) -> Any:
        return ints(np.random.randint(-extent, extent, shape))

    picks = within(x.shape[axis], [between(1, n) for n in x.shape])
    depth, count = between(1, x.ndim), extents(0, 2)
    tuples = np.stack([within(n, count) for n in x.shape[:depth]], -1)
    merge = {"reduction": pick(["add", "mul", "max", "min"])}
    cases: list[Case] = [
        ("Gather", [x, within(x.shape[axis], extents(0, 2))], {"axis": axis}, 1),
        ("GatherElements", [x, picks], {"axis": axis}, 1),
        ("GatherND", [x, tuples], {}, 1),
        ("ScatterElements", [x, picks, floats(*picks.shape).astype(x.dtype)], {"axis": axis, **merge}, 1),
        ("ScatterND", [x, tuples, floats(*count, *x.shape[depth:]).astype(x.dtype)], merge, 1),
    ]
    return pick(cases)


def multiply(_: int) -> Case:
    m, k, n = extents(3, 3)
    flips = {"transA": between(0, 1), "transB": between(0, 1)}
    a, b = floats(*[m, k][:: 1 - 2 * flips["transA"]]), floats(*[k, n][:: 1 - 2 * flips["transB"]])
    terms = pick(["ij,jk", "bij,bkj->ikb", "ii,ij->j", "ab,bc,cd->da", "i,j", "...ij,j...->...i", "iji,jk->"])
    sizes = {letter: between(1, 4) for letter in ".abcdijk"}
    operands = [floats(*(sizes[c] for c in term)) for term in terms.split("->")[0].replace("...", ".").split(",")]
    cases: list[Case] = [
        ("Gemm", [a, b, maybe(floats(*pick([[], [n], [m, 1], [m, n]])))], flips | some(alpha=0.5, beta=2.0), 1),
        ("MatMul", [floats(*pick([[], [m], [3, m], [2, 1, m]]), k), floats(*pick([[k], [k, n], [3, k, n]]))], {}, 1),
        ("Einsum", operands, {"equation": terms}, 1),
    ]
    return pick(cases)


def window_settings(rank: int) -> dict[str, Any]:
    padding: list[dict[str, Any]] = [
        {"pads": each(2 * rank, 0, 2), **some(dilations=each(rank, 1, 2))},
        {"pads": each(rank, 0, 1) * 2},
        {"auto_pad": pick(["SAME_UPPER", "SAME_LOWER"])},
    ]
    return {"kernel_shape": each(rank, 2, 4), **some(strides=each(rank, 1, 2)), **pick(padding)}


def convolve(_: int) -> Case:
    rank, groups, inputs, outputs = each(4, 1, 3)
    settings: dict[str, Any] = {"group": groups, **window_settings(rank)}
    x = floats(between(0, 3), groups * inputs, *each(rank, 1, 9))
    taps: list[int] = settings["kernel_shape"]
    bias = maybe(floats(groups * outputs))
    if pick([True, False]):
        return "Conv", [x, floats(groups * outputs, inputs, *taps), bias], settings, 1
    settings |= some(output_padding=each(rank, 0, 1)) if "pads" in settings else {}
    return "ConvTranspose", [x, floats(groups * inputs, outputs, *taps), bias], settings, 1


def pool(_: int) -> Case:
    rank = between(1, 3)
    x, settings = floats(*each(2, 1, 3), *each(rank, 7, 10)), window_settings(rank)
    settings |= some(ceil_mode=1) if "pads" in settings else {}
    cases: list[Case] = [
        ("MaxPool", [x], settings | some(storage_order=1), between(1, 2)),
        ("AveragePool", [x], settings | some(count_include_pad=1), 1),
        ("LpPool", [x], settings | some(p=between(1, 3)), 1),
    ]
    return pick(cases)


def normalize(_: int) -> Case:
    x = floats(*each(between(3, 4), 1, 4))
    axis, channels = axis_of(x.ndim), x.shape[1]
    cases: list[Case] = [
        ("BatchNormalization", [x, *floats(3, channels), floats(channels) ** 2], some(epsilon=0.1), 1),
        ("InstanceNormalization", [x, *floats(2, channels)], {"epsilon": 0.1}, 1),
        ("LayerNormalization", [x, *floats(2, *x.shape[axis:])], {"axis": axis, "epsilon": 0.1}, pick([1, 3])),
        ("LpNormalization", [x], some(axis=axis, p=1), 1),
        ("LRN", [x], {"size": pick([1, 3, 5]), **some(alpha=0.5, beta=0.5, bias=2.0)}, 1),
    ]
    return pick(cases)


def recur(_: int) -> Case:
    op, gates, functions = pick([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction = pick(["forward", "reverse", "bidirectional"])
    ways, (steps, batch, width, units) = 1 + (direction == "bidirectional"), each(4, 1, 4)
    inputs = [floats(steps, batch, width), floats(ways, gates * units, width), floats(ways, gates * units, units)]
    optional = [floats(ways, 2 * gates * units), np.array(each(batch, 0, steps), np.int32), floats(ways, batch, units)]
    optional += [floats(ways, batch, units), floats(ways, 3 * units)] if op == "LSTM" else []
    names = [pick(["Tanh", "Sigmoid", "Softsign"]) for _ in range(ways * functions)]
    own = {"RNN": {}, "GRU": some(linear_before_reset=1), "LSTM": some(input_forget=1)}[op]
    settings = {"hidden_size": units, "direction": direction, **own, **some(clip=1.5, activations=names)}
    return op, inputs + [maybe(one) for one in optional], settings, 3 if op == "LSTM" else 2


def resize(version: int) -> Case:
    x, mode = floats(*each(2, 1, 2), *each(2, 2, 7)), pick(["nearest", "linear", "cubic"])
    scales = np.array([1, 1] + [pick([0.5, 0.75, 1.5, 2, 4]) for _ in range(2)], np.float32)
    if version < 11:
        return "Resize" if version == 10 else "Upsample", [x, scales], {"mode": mode}, 1
    settings = some(
        coordinate_transformation_mode=pick(["asymmetric", "align_corners", "pytorch_half_pixel"]),
        nearest_mode=pick(["floor", "ceil", "round_prefer_ceil"]),
    )
    settings |= some(exclude_outside=1, cubic_coeff_a=-0.5) if mode == "cubic" else {}
    return "Resize", [x, floats(0), scales], settings | {"mode": mode}, 1


def sample(_: int) -> Case:
    x = floats(2, between(1, 3), *each(2, 2, 6))
    grid = some(mode="nearest", padding_mode=pick(["border", "reflection"]), align_corners=1)
    regions = some(mode="max", output_height=2, output_width=3, sampling_ratio=2, spatial_scale=0.5)
    corners = np.sort(np.abs(floats(3, 2, 2)) * 4, 1).reshape(3, 4)
    limits = [ints([between(0, 5)]), np.array([random.random()], np.float32), maybe(floats(1))]
    cases: list[Case] = [
        ("GridSample", [x, floats(2, *each(2, 1, 4), 2)], grid, 1),
        ("RoiAlign", [x, corners, ints(each(3, 0, 1))], regions, 1),
        ("NonMaxSuppression", [np.abs(floats(2, 7, 4)), floats(2, 3, 7), *limits], some(center_point_box=1), 1),
    ]
    return pick(cases)


def count_ngrams(_: int) -> Case:
    settings = {
        "mode": pick(["TF", "IDF", "TFIDF"]),
        "max_skip_count": between(0, 3),
        **some(weights=floats(5).tolist()),
    }
    settings |= {"min_gram_length": between(1, 2), "max_gram_length": between(2, 3), "ngram_counts": [0, 2, 6]}
    settings |= {"pool_int64s": [0, 2, 1, 1, 2, 0, 0, 1, 2], "ngram_indexes": random.sample(range(5), 5)}
    return "TfIdfVectorizer", [ints(np.random.randint(0, 3, each(between(1, 2), 1, 9)))], settings, 1


def open_port(name: str, x: Any) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)


def model_of(nodes: list[Any], given: dict[str, Any], stored: dict[str, Any], results: list[str], version: int) -> Any:
    ports = [open_port(name, x) for name, x in given.items()]
    weights = [numpy_helper.from_array(x, name) for name, x in stored.items()]
    graph = helper.make_graph(nodes, "case", ports, [onnx.ValueInfoProto(name=name) for name in results], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)], ir_version=10)


def in_peer(model: Any, given: dict[str, Any]) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, given))


class Network:
    """Layers in a row, with some that read earlier ones: what the passes fuse, rewrite and lay out anew."""

    version = 20

    def __init__(self, x: Any) -> None:
        self.given = {"x": x}
        self.stored: dict[str, Any] = {}
        self.values = {"x": x}
        self.nodes: list[Any] = []

    def op(self, op: str, *inputs: Any, **settings: Any) -> str:
        """Adds a node. An input is a value's name, or else a constant."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        result = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [result], **settings))
        read = {name: self.values[name] for name in names}
        (self.values[result],) = in_peer(model_of(self.nodes[-1:], read, {}, [result], self.version), read)
        return result

    def constant(self, x: Any) -> str:
        name = f"w{len(self.stored)}"
        self.stored[name] = self.values[name] = np.asarray(x, np.float32 if isinstance(x, float) else None)
        return name

    def shape(self, x: str) -> list[int]:
        return list(self.values[x].shape)

    def activate(self, x: str) -> str:
        kind = pick(["Relu", "Tanh", "Sigmoid", "HardSwish", "LeakyRelu", "Gelu", "Clip", "Erf"])
        if kind == "Erf":
            bent = self.op("Add", self.op("Erf", self.op("Div", x, 2**0.5)), 1.0)
            return self.op("Mul", self.op("Mul", x, bent), 0.5)
        return self.op(kind, x, -1.0, 6.0) if kind == "Clip" else self.op(kind, x)

    def scale(self, x: str) -> str:
        other = floats(*(pick([n, 1, 1]) for n in self.shape(x)[between(0, 2) :]))
        return self.op(pick(["Add", "Sub", "Mul"]), *random.sample([x, other], 2))

    def join(self, x: str) -> str:
        alike = [name for name in self.values if self.shape(name) == self.shape(x)]
        op = pick(["Add", "Add", "Max", "Concat"])
        return self.op(op, x, pick(alike), **({"axis": axis_of(len(self.shape(x)))} if op == "Concat" else {}))

    def move(self, x: str) -> str:
        shape = self.shape(x)
        if pick([True, False]):
            return self.op("Transpose", x, perm=random.sample(range(len(shape)), len(shape)))
        axis = axis_of(len(shape))
        bounds = [between(0, shape[axis] // 2), shape[axis], axis, between(1, 2)]
        return self.op("Slice", x, *(ints([n]) for n in bounds))

    def convolve(self, x: str) -> str:
        _, channels, *sides = self.shape(x)
        group = pick([1, 1, channels, pick([n for n in range(1, channels + 1) if channels % n == 0])])
        each_group = pick([1, 1, 2]) if group == channels > 1 else max(1, pick([5, 16, 32, 40, 64]) // group)
        kernel = [pick([1, 3, 3, 3, 2, 5])] * len(sides)
        settings = {"group": group, "pads": [kernel[0] // 2] * 2 * len(sides)}
        if random.random() < 0.4:
            settings |= some(strides=each(len(sides), 1, 2), dilations=each(len(sides), 1, 2))
        op = pick(["Conv"] * 5 + ["ConvTranspose"])
        first = [group * each_group, channels // group] if op == "Conv" else [channels, each_group]
        weights = floats(*first, *kernel) / float(channels // group * np.prod(kernel)) ** 0.5
        return self.op(op, x, weights, *[floats(group * each_group)][: between(0, 1)], **settings)

    def normalize_channels(self, x: str) -> str:
        gain, bias, mean, spread = floats(4, self.shape(x)[1])
        return self.op("BatchNormalization", x, gain, bias, mean, np.abs(spread) + 1)

    def pool(self, x: str) -> str:
        taps = [min(between(2, 3), side) for side in self.shape(x)[2:]]
        window = {"kernel_shape": taps, "pads": each(2 * len(taps), 0, 1), "strides": each(len(taps), 1, 2)}
        return self.op(pick(["MaxPool", "AveragePool"]), x, **window)

    def dense(self, x: str, features: int = 0) -> str:
        depth = self.shape(x)[-1]
        y = self.op("MatMul", x, floats(depth, features or pick([7, 16, 48, 100])) / depth**0.5)
        return self.op("Add", y, floats(self.shape(y)[-1])) if pick([True, False]) else y

    def normalize_rows(self, x: str) -> str:
        gain, bias = floats(2, self.shape(x)[-1])
        if pick([True, False]):
            return self.op("LayerNormalization", x, gain, bias, epsilon=0.01)
        centred = pick([x, self.op("Sub", x, self.op("ReduceMean", x, ints([-1])))])
        variance = self.op("ReduceMean", self.op("Pow", centred, 2.0), ints([-1]))
        return self.op("Mul", self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, 0.01))), gain)

    def attend(self, x: str) -> str:
        batch, length, _ = self.shape(x)
        heads, size = between(1, 4), pick([4, 10, 16, 32])
        q, k, v = (
            self.op("Transpose", self.op("Reshape", self.dense(x, heads * size), ints([0, 0, heads, size])), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = self.op("Div", self.op("MatMul", q, k), size**0.5)
        if pick([True, False]):
            hidden = floats(*pick([[batch, 1, 1], [length], [heads, length]]), length) > 0.5
            hidden[..., 0] = False
            scores = self.op("Add", scores, np.where(hidden, -np.inf, 0).astype(np.float32))
        mixed = self.op("Transpose", self.op("MatMul", self.op("Softmax", scores), v), perm=[0, 2, 1, 3])
        return self.op("Reshape", mixed, ints([0, 0, -1]))


def write_network(folder: Path) -> str:
    """Gives its operators, or nothing if the layers that were drawn do not fit each other."""
    is_image = pick([True, False])
    inner = [pick([3, 16, 24, 32, 64]), *each(pick([1, 2, 2]), 4, 30)] if is_image else each(2, 1, 70)
    net = Network(floats(between(1, 2), *inner))
    layers = [net.activate, net.scale, net.join, net.move]
    if is_image:
        layers += [net.convolve] * 4 + [net.normalize_channels, net.pool]
    else:
        layers += [net.dense] * 2 + [net.attend, net.normalize_rows]
    x = "x"
    try:
        for _ in range(between(2, 8)):
            x = pick(layers)(x)
    except Exception:  # ONNX Runtime's errors have no other base
        return ""
    results = sorted({x, pick([x, pick(net.nodes).output[0]])})
    model = model_of(net.nodes, net.given, net.stored, results, net.version)
    is_written = write_model(folder, model, net.given)
    return f"{net.shape('x')}, {' '.join(node.op_type for node in net.nodes)}" if is_written else ""


def write_case(folder: Path, case: Case, version: int) -> bool:
    op, inputs, settings, count = case
    names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
    given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    stored = {name: given.pop(name) for name in list(given)[1:] if pick([True, False])}
    results = [f"y{k}" for k in range(count)]
    nodes = [helper.make_node(op, names, results, **settings)]
    return write_model(folder, model_of(nodes, given, stored, results, version), given)


def write_model(folder: Path, model: Any, given: dict[str, Any]) -> bool:
    try:
        outputs = in_peer(model, given)
    except Exception:  # its errors have no other base
        return False
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps({"rtol": 1e-4, "atol": 1e-4}))
    for side, values in (("input", list(given.values())), ("output", outputs)):
        for k, value in enumerate(values):
            onnx.save_tensor(numpy_helper.from_array(np.asarray(value)), data / f"{side}_{k}.pb")
    return True


def main(tool: str, folder: str, cases: str = "200", seed: str = "1") -> int:
    random.seed(int(seed))
    np.random.seed(int(seed))
    onnxruntime.set_default_logger_severity(4)
    makers: list[Callable[[int], Case]] = [binary, reduce, along_axis, move, index, multiply]
    makers += [convolve, pool, normalize, recur, resize, sample, count_ngrams]
    described = {}
    for number, make in enumerate(makers * int(cases)):
        version = between(7, 23)
        case = make(version)
        name = f"{case[0]}_{number}"
        if write_case(Path(folder, name), case, version):
            shown = [x if x is None else x.tolist() if x.ndim < 2 else (x.dtype.name, x.shape) for x in case[1]]
            described[name] = f"opset {version}, {case[2]}, {shown}"
    for name in (f"network_{number}" for number in range(2 * int(cases))):
        if layers := write_network(Path(folder, name)):
            described[name] = layers
    status = 0
    for threads in "12":
        command = [str(Path(tool).resolve()), "check", "--threads", threads, *described]
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        for line in report.stdout.splitlines():
            if not line.startswith("passed"):
                print(line, described.get(line.split()[1].rstrip(":"), ""))
        status = status or report.returncode
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
