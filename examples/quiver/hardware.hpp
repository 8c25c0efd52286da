#pragma once

#include <quiver/runtime.hpp>

#include "request.hpp"

/// The options that the shared flags ask for, with the devices that those need open. It throws if one is missing.
quiver::runtime::options options_for(const request& asked);
