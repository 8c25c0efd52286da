#include <cstdio>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "support/commands.hpp"

TEST_CASE("amplifier follows its circuit across blocks, and reports its latencies in order") {
  const auto [status, out, err] = support::run_command({QUIVER_EXAMPLE, "--calls", "1500"});
  REQUIRE(status == 0);
  const std::vector<std::string> lines = support::lines_of(out);
  REQUIRE(lines.size() == 6);
  const auto figure = [&](std::size_t line) { return std::stod(lines[line].substr(7)); };
  CHECK(figure(1) > 0);
  CHECK(figure(1) <= figure(2));
  CHECK(figure(2) <= figure(3));
  CHECK(figure(5) < -30);
}
