#!/usr/bin/env bash
# tests/run.sh [CTEST ARGS...]: gets what is missing, builds the tests for this processor, and runs them.
set -euo pipefail
# shellcheck source=.cmake/build.sh
source "$(dirname -- "$0")/../.cmake/build.sh"

need_packages doctest-dev libonnx-testdata "${example_packages[@]}" "${backend_packages[@]}"
configure tests
build
run_tests "$@"
