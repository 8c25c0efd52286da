#!/usr/bin/env bash
# onnx_node_cases.sh [--package PYTHON] QUIVER_TOOL...
#
# Runs ONNX's node cases: those of Debian's libonnx-testdata, or those of the onnx package that PYTHON has. Exactly the
# ones in the set's list must not pass, and each in the way that it says. One that is `random` may pass by chance.
set -euo pipefail
export LC_ALL=C

cases=/usr/share/libonnx-testdata/data/node list=${0%.sh}.txt
if [[ $1 == --package ]]; then
  cases=$("$2" -c 'import onnx; print(onnx.__path__[0])')/backend/test/data/node list=${0%.sh}.package.txt
  shift 2
fi
if [[ ! -d $cases ]]; then
  echo "SKIPPED: there is no $cases"
  exit 0
fi

report=$("$@" check "$cases") || (($? == 1))
summary=$(tail -n 1 <<<"$report")
echo "$summary"
[[ $summary =~ ^[1-9][0-9]*\ passed, ]]

verdicts() { sed -nE 's#^(refused|wrong) +([^:]*/)?([^:/]+):.*#\1 \3#p' | sort; }
by_chance=$(sed -nE 's#^random +([^:]+):.*#^refused .*/\1: .* draws other random numbers#p' "$list")
if ! diff <(verdicts <"$list") <(grep -v "${by_chance:-^passed}" <<<"$report" | verdicts); then
  grep -v ^passed <<<"$report"
  exit 1
fi
