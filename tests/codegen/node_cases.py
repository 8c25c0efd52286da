"""Generates, compiles and checks ONNX's node cases, in batches. It needs the onnx package, whose cases it takes.

A case qualifies if the runtime scheduler passes it, all its inputs and outputs are tensors, and it has no operator
whose shape depends on data. Each input that decides a shape is bound, as the generator's error says.
"""

import argparse
import json
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).resolve().parent
SHAPED_BY_DATA = {"Compress", "NonMaxSuppression", "NonZero", "Unique"}
RANDOM = re.compile("Bernoulli|Multinomial|Random.*")


def run(*words):
    return subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)


def tensors(folder, side, ports):
    paths = (folder / "test_data_set_0" / f"{side}_{k}.pb" for k in range(len(ports)))
    return {
        port.name: onnx.numpy_helper.to_array(onnx.load_tensor(path)) for port, path in zip(ports, paths, strict=True)
    }


def as_held(array):
    """Static graphs hold 16-bit floats as float."""
    return array.astype(np.float32) if array.dtype.name.endswith("float16") else array


@dataclass
class Case:
    source: Path
    folder: Path
    graph: onnx.GraphProto
    inputs: int = 0
    expected: dict = field(default_factory=dict)
    fault: str = ""

    def qualifies(self, tool):
        ports = [*self.graph.input, *self.graph.output]
        if any(port.type.WhichOneof("value") not in (None, "tensor_type") for port in ports):
            return False
        if SHAPED_BY_DATA & {node.op_type for node in self.graph.node}:
            return False
        checked = run(tool, "check", self.source)
        return checked.returncode == 0 or "draws other random numbers" in checked.stdout

    def generate(self, tool):
        self.folder.mkdir()
        stored = {one.name for one in self.graph.initializer}
        given = tensors(self.source, "input", [port for port in self.graph.input if port.name not in stored])
        words = [tool, "codegen", self.source / "model.onnx", "--output", self.folder / "net.hpp"]
        words += ["--namespace", self.folder.name]
        for name, array in given.items():
            words += ["--shape", f"{name}={'x'.join(map(str, array.shape))}"]
        while (made := run(*words)).returncode != 0:
            wanted = [name for name in re.findall(r"--bind (\S+)=VALUE", made.stderr) if name in given]
            if not wanted:
                self.fault = made.stderr
                return
            for name in wanted:
                words += ["--bind", f"{name}={','.join(map(str, as_held(given.pop(name)).ravel().tolist())).lower()}"]
        for array in given.values():
            if array.size > 0:
                as_held(array).tofile(self.folder / f"input_{self.inputs}")
                self.inputs += 1
        self.expected = {
            name: one for name, one in tensors(self.source, "output", self.graph.output).items() if one.size > 0
        }

    def compare(self):
        settings = self.source / "data.json"
        within = {"rtol": 1e-3, "atol": 1e-7} | (json.loads(settings.read_text()) if settings.exists() else {})
        header = (self.folder / "net.hpp").read_text()
        for k, (name, array) in enumerate(self.expected.items()):
            extents = f"[{', '.join(map(str, array.shape))}]" if array.shape else ""
            assert f'"{name}": {array.dtype.name}{extents}' in header, f"{name} has another type"
            wanted = as_held(array)
            found = np.fromfile(self.folder / f"output_{k}", wanted.dtype).reshape(wanted.shape)
            if any(RANDOM.fullmatch(node.op_type) for node in self.graph.node):
                continue
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, rtol=within["rtol"], atol=within["atol"])
            else:
                np.testing.assert_array_equal(found, wanted)


def check_batch(cases, compiler, runner):
    """A batch that does not compile is halved until the culprits stand alone."""
    source = cases[0].folder / "batch.cpp"
    lines = ['#include "case_runner.hpp"', *(f'#include "{case.folder}/net.hpp"' for case in cases)]
    lines.append("void run_case(const std::string& folder, int number) {")
    for k, case in enumerate(cases):
        lines.append(
            f"  if (number == {k}) run_graph<{case.folder.name}::net, {case.inputs}, {len(case.expected)}>(folder);"
        )
    source.write_text("\n".join([*lines, "}\n"]))
    program = source.with_suffix("")
    built = run(*compiler, source, runner, "-lfmt", "-o", program)
    if built.returncode != 0 and len(cases) > 1:
        for half in (cases[: len(cases) // 2], cases[len(cases) // 2 :]):
            check_batch(half, compiler, runner)
        return
    for k, case in enumerate(cases):
        ran = run(program, case.folder, k) if built.returncode == 0 else built
        try:
            assert ran.returncode == 0, (
                "\n".join(re.findall(".*error.*", ran.stderr)[:3]) or f"{ran.returncode}: {ran.stderr}"
            )
            case.compare()
        except AssertionError as failure:
            case.fault = str(failure)
            print(f"{case.source.name}: {case.fault.strip()[:1000]}", flush=True)
    program.unlink(missing_ok=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path, help="the program quiver")
    parser.add_argument("--cases", type=Path, default=Path(onnx.__path__[0]) / "backend/test/data/node")
    parser.add_argument("--only", default="", help="a regular expression that a case's name must have")
    parser.add_argument("--sample", type=int, help="take only so many, at random")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--batch", type=int, default=24, help="cases in each program")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--flags", default="-O0 -march=native", help="for the compiler, which CXX names")
    asked = parser.parse_args()
    compiler = [*shlex.split(os.environ.get("CXX", "g++")), "-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    compiler += [*shlex.split(asked.flags), f"-I{HERE}", f"-I{HERE.parents[1]}/include", "-isystem/usr/include/eigen3"]
    sources = sorted(path for path in asked.cases.iterdir() if re.search(asked.only, path.name))
    if asked.sample:
        random.Random(asked.seed).shuffle(sources)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(asked.jobs) as pool:
        runner = Path(scratch, "runner.o")
        building = pool.submit(subprocess.run, [*compiler, "-c", HERE / "case_runner.cpp", "-o", runner], check=True)
        cases = []
        for source in sources:
            case = Case(source, Path(scratch, f"case_{len(cases)}"), onnx.load(source / "model.onnx").graph)
            if len(cases) != asked.sample and case.qualifies(asked.tool):
                cases.append(case)
                case.generate(asked.tool)
                if case.fault:
                    print(f"{source.name}: {case.fault.strip()}", flush=True)
        building.result()
        sound = [case for case in cases if not case.fault]
        batches = [sound[k : k + asked.batch] for k in range(0, len(sound), asked.batch)]
        list(pool.map(lambda batch: check_batch(batch, compiler, runner), batches))
    failed = sum(bool(case.fault) for case in cases)
    print(f"{len(cases) - failed} of {len(cases)} cases passed")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
