#pragma once

// oneDNN, as a delegate of the runtime scheduler.

#include <quiver/backends/onednn/delegate.hpp>
