"""Compiles each header alone, and included twice: headers.py INCLUDE_FOLDER JOBS COMPILER [FLAGS...].

A header that includes one of a few heavy ones anyway starts from that one, precompiled, and so sees nothing new.
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from layers import reached_from, read_headers

HEAVIEST_FIRST = [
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

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(int(jobs)) as workers:
        precompiled = {base: f"{scratch}/{number}" for number, base in enumerate(HEAVIEST_FIRST)}

        def precompile(base: str) -> bool:
            path = precompiled[base]
            Path(path).write_text(f"#include <{base}>\n")  # g++ precompiles only a file
            return compiles("", "-x", "c++-header", "-o", f"{path}.gch", path)

        def check(header: str) -> bool:
            reached = reached_from(header, texts)
            start = [f"-include{path}" for base, path in precompiled.items() if base in reached][:1]
            return compiles(f"#include <{header}>\n" * 2, *start, "-fsyntax-only", "-x", "c++", "-")

        if not all(workers.map(precompile, HEAVIEST_FIRST)):
            return 1
        failed = [header for header, fine in zip(texts, workers.map(check, texts), strict=True) if not fine]
    print(*failed, f"{len(texts)} headers, {len(failed)} that do not compile alone", sep="\n")
    return 1 if failed or not texts else 0


if __name__ == "__main__":
    sys.exit(main())
