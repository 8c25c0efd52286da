#include <doctest/doctest.h>

#include "support/commands.hpp"

TEST_CASE("static_kernel mixes any number of sources, and limits only a block that is too loud") {
  const auto [status, out, err] = support::run_command({QUIVER_EXAMPLE});
  CHECK(status == 0);
  CHECK(out ==
        "1 of the sources: [0.00, 0.50, 0.00, -0.50]\n"
        "2 of the sources: [0.50, 1.00, -0.50, -1.00]\n"
        "3 of the sources: [-0.25, 1.00, 0.25, -0.25]\n");
}
