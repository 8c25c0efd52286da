#!/usr/bin/env bash
# tests/package/run.sh: builds and runs a program that uses Quiver, in each way that a project can.
set -euo pipefail
# shellcheck source=.cmake/build.sh
source "$(dirname -- "$0")/../../.cmake/build.sh"

need_packages libcli11-dev doctest-dev qemu-user
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# check WAY
check() {
  local printed
  printed=$("$scratch/$1/consumer")
  echo "$1: $printed"
  [[ $printed == '[[8.0, 0.0]]' ]]
}

# check_with_cmake WAY SETTING...
check_with_cmake() {
  cmake -S "$root/tests/package" -B "$scratch/$1" -G Ninja -DWAY="$1" "${@:2}" >/dev/null
  cmake --build "$scratch/$1" >&2
  check "$1"
}

# check_carried PROGRAM: on this processor, and on older ones. It is unoptimised, so no shared function is inlined away.
check_carried() {
  "$1" --minimal
  QUIVER_SUPPORTED=baseline qemu-x86_64 -cpu qemu64 "$1" --minimal
  QUIVER_SUPPORTED=baseline qemu-x86_64 -cpu Haswell,-xsave "$1" --minimal 2>/dev/null # no system can save its registers
  QUIVER_SUPPORTED=avx2 qemu-x86_64 -cpu Haswell "$1" --minimal 2>/dev/null
  # With a table of their own, the carried kernels would never wake a thread that the scheduler's code put to sleep.
  [[ $(nm -C "$1" | grep -c '__waiter_pool_base::_S_for(.*)::__w$') == 1 ]]
}

# Nothing is built before the installation, which is then moved.
cmake -S "$root" -B "$scratch/unbuilt" -G Ninja >/dev/null
cmake --install "$scratch/unbuilt" --prefix "$scratch/installed" >/dev/null
rm -r "$scratch/unbuilt"
mv "$scratch/installed" "$scratch/moved here"
cp "$root/examples/amplifier/amplifier.onnx" "$scratch/a model.onnx"
[[ $(uname -m) == x86_64 ]] && sets='avx2;avx512_with_bf16' || sets=''
check_with_cmake find_package -DCMAKE_PREFIX_PATH="$scratch/moved here" -DMODEL="$scratch/a model.onnx" \
  -DQUIVER_INSTRUCTION_SETS="$sets"
[[ $("$scratch/find_package/model_consumer") == 0.5 ]] # the circuit settles at tanh(0.5)
[[ $(cmake --build "$scratch/find_package") != *Generating* ]]
touch "$scratch/a model.onnx"
[[ $(cmake --build "$scratch/find_package") == *"Generating net.hpp"*model_consumer.cpp* ]]
[[ $("$scratch/find_package/runtime_consumer") == 49 ]]
# The scheduler came from the library, and was not compiled again.
[[ $(nm -Cu "$scratch"/find_package/CMakeFiles/runtime_consumer.dir/*.o) == *::rt::prepare* ]]
[[ -z $sets ]] || check_carried "$scratch/find_package/carried_kernels"

check_with_cmake add_subdirectory -DQUIVER_SOURCE="$root"

tar -czf "$scratch/quiver.tar.gz" -C "$root" CMakeLists.txt .cmake include
check_with_cmake FetchContent -DQUIVER_ARCHIVE="$scratch/quiver.tar.gz"

mkdir "$scratch/include_path"
"${CXX:-g++}" -std=c++20 -O2 -fno-exceptions -fno-rtti -I"$root/include" -isystem /usr/include/eigen3 -DFMT_HEADER_ONLY \
  "$root/tests/package/consumer.cpp" -o "$scratch/include_path/consumer"
check include_path
