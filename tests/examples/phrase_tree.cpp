#include <doctest/doctest.h>

#include "support/commands.hpp"
