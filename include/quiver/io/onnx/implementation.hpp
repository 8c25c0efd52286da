#pragma once

// The loader's code, unless the project has compiled it once.

#if !defined(QUIVER_COMPILED_RUNTIME)
#include <quiver/io/onnx/loader.hpp>
#endif
