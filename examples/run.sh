#!/usr/bin/env bash
# examples/run.sh [NAME [ARGS...]]: gets what is missing, builds one example for this processor, and runs it.
set -euo pipefail
# shellcheck source=.cmake/build.sh
source "$(dirname -- "$0")/../.cmake/build.sh"

name=${1:-digits}
find_programs examples
expect_program example "$name"

packages=(libcli11-dev)
[[ $name != vad* ]] || packages+=(libsndfile1-dev libsamplerate0-dev)
[[ $name != search ]] || packages+=(libutf8proc-dev)
need_packages "${packages[@]}"

use_ccache
configure examples
build "example_$name"
exec "$root/build/examples/$name" "${@:2}"
