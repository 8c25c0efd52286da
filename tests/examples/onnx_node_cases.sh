#!/usr/bin/env bash
# onnx_node_cases.sh QUIVER_TOOL...
#
# Runs ONNX's node cases from Debian's libonnx-testdata. Exactly those in onnx_node_cases.txt must not pass, and each
# in the way that it says.
set -euo pipefail
export LC_ALL=C

readonly cases=/usr/share/libonnx-testdata/data/node list=${0%.sh}.txt
if [[ ! -d $cases ]]; then
  echo "SKIPPED: there is no $cases"
  exit 0
fi

report=$("$@" check "$cases") || (($? == 1))
summary=$(tail -n 1 <<<"$report")
echo "$summary"
[[ $summary =~ ^[1-9][0-9]*\ passed, ]]

verdicts() { sed -nE 's#^(refused|wrong) +([^:]*/)?([^:/]+):.*#\1 \3#p' | sort; }
if ! diff <(verdicts <"$list") <(verdicts <<<"$report"); then
  grep -v ^passed <<<"$report"
  exit 1
fi
