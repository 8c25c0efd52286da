#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <quiver/exec/message_check.hpp>
#include <quiver/exec/pool.hpp>
#include <quiver/exec/stealing_executor.hpp>

namespace {

namespace detail = quiver::detail;
using detail::checking;
using messages = std::vector<std::string>;

constexpr std::array<int, 4> lanes{};
constexpr std::array<detail::signal, 4> diamond{{{0, 1}, {0, 2}, {1, 3}, {2, 3}}};

/// A diamond of tasks under a check.
template <checking Level>
struct checked_diamond {
  static inline messages reported;
  detail::message_check<Level> check{4, diamond,
                                     [](const quiver::error& found) { reported.push_back(found.message()); }};
  std::int64_t step = 0;

  checked_diamond() { reported.clear(); }

  static void fire(void* context, int task) noexcept {
    auto& self = *static_cast<checked_diamond*>(context);
    const typename detail::message_check<Level>::firing checked{self.check, task, self.step};
  }

  static messages after(const std::vector<int>& tasks) {
    checked_diamond one;
    for (const int task : tasks) fire(&one, task);
    return reported;
  }
};

TEST_CASE("a message too many is caught, whether it fires a task again or too soon") {
  using strict = checked_diamond<checking::repeats_and_order>;
  const messages again{"step 0: task 1 got a message too many: it has fired already"};
  CHECK(strict::after({0, 2, 1, 3}).empty());
  CHECK(strict::after({0, 1, 2, 1, 3}) == again);
  CHECK(strict::after({0, 1, 3, 2}) == messages{"step 0: task 3 got a message too many: another is still due"});
  CHECK(checked_diamond<checking::repeats>::after({0, 1, 2, 1, 3}) == again);
  CHECK(checked_diamond<checking::nothing>::after({0, 1, 2, 1, 3}).empty());
}

TEST_CASE("an executor passes the check of its messages, until it is made to begin a step twice") {
  using strict = checked_diamond<checking::repeats_and_order>;
  quiver::pool alone{1};
  detail::stealing_executor executor{alone, {lanes, diamond}};
  strict tasks;
  for (; tasks.step < 3; ++tasks.step) executor.run({strict::fire, &tasks});
  CHECK(strict::reported.empty());
  --tasks.step;
  executor.run({strict::fire, &tasks});
  REQUIRE(strict::reported.size() == 4);
  CHECK(strict::reported[0] == "step 2: task 0 got a message too many: it has fired already");
}

}  // namespace
