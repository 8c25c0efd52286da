"""Compiles each header alone, and included twice: headers.py INCLUDE_FOLDER JOBS COMPILER [FLAGS...].

A header that includes one of a few heavy ones anyway starts from that one, precompiled, and so sees nothing new. One
that needs the CUDA toolkit is skipped without it.
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from layers import reached_from, read_headers

TOOLKIT = {"cuda.h", "nvrtc.h", "cublasLt.h", "cudnn.h"}
HEAVIEST_FIRST = [
    "quiver/backends/cuda/contest.hpp",
    "quiver/backends/cuda/task.hpp",
    "quiver/runtime/expansion.hpp",
    "quiver/dsl/instance.hpp",
    "quiver/actors/execute.hpp",
    "quiver/ops/elementwise.hpp",
    "quiver/kernels/simd.hpp",
    "quiver/core/result.hpp",
]


def main() -> int:
    root, jobs, *compiler = sys.argv[1:]
    texts = read_headers(Path(root))

    def compiles(source: str, *flags: str) -> bool:
        return subprocess.run([*compiler, f"-I{root}", *flags], input=source, text=True).returncode == 0

    def is_installed(header: str) -> bool:
        probe = [*compiler, "-E", "-x", "c++", "-"]
        return subprocess.run(probe, input=f"#include <{header}>\n", text=True, capture_output=True).returncode == 0

    absent = {header for header in TOOLKIT if not is_installed(header)}
    headers = [header for header in texts if not absent & reached_from(header, texts)]
    if absent:
        print(f"SKIPPED: {len(texts) - len(headers)} headers, for lack of {', '.join(sorted(absent))}")

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(int(jobs)) as workers:
        precompiled = {base: f"{scratch}/{number}" for number, base in enumerate(HEAVIEST_FIRST) if base in headers}

        def precompile(base: str) -> bool:
            path = precompiled[base]
            Path(path).write_text(f"#include <{base}>\n")  # g++ precompiles only a file
            return compiles("", "-x", "c++-header", "-o", f"{path}.gch", path)

        def check(header: str) -> bool:
            reached = reached_from(header, texts)
            start = [f"-include{path}" for base, path in precompiled.items() if base in reached][:1]
            return compiles(f"#include <{header}>\n" * 2, *start, "-fsyntax-only", "-x", "c++", "-")

        if not all(workers.map(precompile, precompiled)):
            return 1
        failed = [header for header, fine in zip(headers, workers.map(check, headers), strict=True) if not fine]
    print(*failed, f"{len(headers)} headers, {len(failed)} that do not compile alone", sep="\n")
    return 1 if failed or not headers else 0


if __name__ == "__main__":
    sys.exit(main())
