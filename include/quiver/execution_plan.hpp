#pragma once

// Execution plans as JSON. It needs nlohmann-json.

#include <quiver/io/execution_plan.hpp>
