#!/usr/bin/env bash
# realtime.sh CLANG: runs the example amplifier under RealtimeSanitizer, which needs clang 20 or later.
set -euo pipefail
root=$(dirname -- "$0")/../..
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
compile=("$1" -std=c++20 -O1 -march=native -fsanitize=realtime -I"$root/include" -isystem /usr/include/eigen3)

"${compile[@]}" "$root/examples/amplifier/main.cpp" -lfmt -o "$scratch/amplifier"
"$scratch/amplifier" --calls 20000

# The same callback must be caught once it makes a system call.
cp -r "$root/examples/amplifier" "$scratch/faulty"
sed -i 's/return instance_.run/usleep(1); &/' "$scratch/faulty/effect.hpp"
"${compile[@]}" -O0 -include unistd.h "$scratch/faulty/main.cpp" -lfmt -o "$scratch/amplifier"
report=$("$scratch/amplifier" --calls 1 2>&1) && exit 1
grep 'ERROR: RealtimeSanitizer: unsafe-library-call' <<<"$report"
