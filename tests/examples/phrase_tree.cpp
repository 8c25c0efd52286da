#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "support/commands.hpp"

TEST_CASE("phrase_tree follows each phrase's own tree, and keeps its mood") {
  // By hand: tanh(-1 * 2 * -1), and tanh(2 * 0.5 + 2 * -0.25 * -0.5).
  const auto [status, out, err] =
      support::run_command({QUIVER_EXAMPLE, "(not (very bad))", "((very fresh) (hardly stale))"});
  CHECK(status == 0);
  CHECK(support::lines_of(out) == std::vector<std::string>{"+0.96  mood +0.48  (not (very bad))",
                                                           "+0.85  mood +0.67  ((very fresh) (hardly stale))"});
  CHECK(support::run_command({QUIVER_EXAMPLE, "(good)"}).err == "phrase_tree: brackets hold two phrases\n");
}
