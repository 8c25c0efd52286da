#!/usr/bin/env bash
# opencl_node_cases.sh QUIVER_TOOL [N]
#
# Runs on OpenCL the node cases of Debian's libonnx-testdata that pass on the CPU, or every Nth of them. All must pass,
# and the CPU must run a node in exactly those that opencl_node_cases.txt lists.
set -euo pipefail
export LC_ALL=C

tool=$1 every=${2:-1}
cases=/usr/share/libonnx-testdata/data/node
failing=$(sed -nE 's#^[a-z]+ +([^:]+):.*#\1#p' "$(dirname -- "$0")/../examples/onnx_node_cases.txt")
mapfile -t falling_back < <(grep '^[^#]' "${0%.sh}.txt")

devices=$("$tool" devices)
if [[ ! -d $cases || $devices != *opencl:0* ]]; then
  echo "SKIPPED: it needs $cases and an OpenCL device"
  exit 0
fi

XDG_CACHE_HOME=$(mktemp -d)
trap 'rm -rf "$XDG_CACHE_HOME"' EXIT
# PoCL would otherwise compile each kernel twice: for the binary that is cached, and for its launch.
export XDG_CACHE_HOME POCL_WORK_GROUP_SPECIALIZATION=0

# expected_line CASE
expected_line() {
  local pattern
  for pattern in "${falling_back[@]}"; do
    # shellcheck disable=SC2053
    [[ $1 != $pattern ]] || { echo "passed  $1: the cpu ran" && return; }
  done
  echo "passed  $1"
}

mapfile -t chosen < <(find "$cases" -mindepth 1 -maxdepth 1 -printf '%f\n' | sort | grep -vxF "$failing" | sed -n "1~${every}p")
report=$("$tool" check --device opencl "${chosen[@]/#/$cases/}") || true # the comparison shows what went wrong
tail -n 1 <<<"$report"
diff <(for name in "${chosen[@]}"; do expected_line "$name"; done && echo "${#chosen[@]} passed, 0 refused, 0 wrong") \
  <(sed -E "s#$cases/##; s#(: the cpu ran) .*#\1#" <<<"$report")
