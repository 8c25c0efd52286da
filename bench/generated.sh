#!/usr/bin/env bash
# generated.sh [PART...]: generates headers, and times their compilation and their runs. The parts are small, vad,
# resnet18 and minilm. The first needs a $PYTHON with torch, onnxscript and safetensors, the second Silero's files in
# $SILERO, and the others the models of bench/models/fetch.py in $QUIVER_MODELS.
set -euo pipefail
# shellcheck source=.cmake/build.sh
source "$(dirname -- "$0")/../.cmake/build.sh"

silero=$(realpath -m -- "${SILERO:-$root/../shared/data/silero-vad}")
models=$(realpath -m -- "${QUIVER_MODELS:-$root/build/models}")
sources=$root/bench/generated
need_peers
use_ccache
configure bench
build quiver_runtime
runtime=$build_dir/libquiver_runtime.a
"$root/examples/run.sh" quiver --help >/dev/null
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

generate() { "$root/build/examples/quiver" codegen "$@"; }
compile=("${CXX:-g++}" -std=c++20 -O3 -DNDEBUG -march=native -I. -I"$root/"{include,bench,examples}
  -isystem /usr/include/eigen3)

# network TARGET MODEL FLAG...: makes network.o.
network() {
  generate "${@:2}" --output net.hpp --namespace generated
  /usr/bin/time --format="compiled in %U + %S s and %M KiB; the target is $1" "${compile[@]}" -c "$sources/network.cpp" 2>&1
}

part_small() {
  "${PYTHON:-python3}" -W ignore "$sources/export_small.py" . >&2
  generate mlp.onnx --output exported_mlp.hpp
  generate lstm.onnx --output exported_lstm.hpp --state h=next_h --state c=next_c
  "${compile[@]}" "$sources/small.cpp" -lfmt -o small
  ./small
}

part_vad() {
  network "30 s" "$silero/silero_vad.onnx" --shape input=1x576 --shape state=2x1x128 --bind sr=16000 --state state=stateN
  "${compile[@]}" -s "$sources/alone.cpp" network.o -lfmt -o alone
  ./alone >/dev/null
  echo "a program of it has $(stat --format=%s alone) bytes; the target is 400 KB"
  "${compile[@]}" -isystem"$QUIVER_PEERS/include/onnxruntime"{,/core/session} "$sources/vad.cpp" network.o -o vad \
    -L"$QUIVER_PEERS/lib" -Wl,-rpath,"$QUIVER_PEERS/lib" -lonnxruntime -lsndfile -lsamplerate -lfmt
  ./vad "$silero"
}

# large NAME INPUT SHAPE
large() {
  network "120 s and 3 GB" "$models/$1/model.onnx" --shape "$2=$3"
  [[ -f large.o ]] || "${compile[@]}" -DQUIVER_COMPILED_RUNTIME -c "$sources/large.cpp"
  "${compile[@]}" large.o network.o "$runtime" -lfmt -pthread -o large
  IFS=x read -ra extents <<<"$3"
  ./large "$1" "$models/$1/model.onnx" "${extents[@]}"
}

part_resnet18() { large resnet18 image 1x3x224x224; }
part_minilm() { large minilm input_ids 1x128; }

(($# > 0)) || set -- small vad resnet18 minilm
for part; do
  echo "-- $part"
  "part_$part"
done
