#pragma once

#include <cstdint>

/// How often any thread has called `operator new`, which is where all of Quiver's memory comes from.
std::int64_t allocations_so_far();
