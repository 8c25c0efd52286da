// A static graph with a region on a simulated device.

#include <tuple>

#include <doctest/doctest.h>

#include "support/containing.hpp"
#include "support/simulated_device.hpp"

namespace {

namespace qv = quiver;
namespace simulated = support::simulated;
using pair = qv::tensor<float, 2>;

simulated::panel& panel() {
  static simulated::panel controls;
  return controls;
}

constexpr qv::graph region = [](qv::builder& g, qv::value<pair> x) {
  auto total = g.state<pair>("total", g.weight<pair>("start"));
  total.write(total.read() + (x * g.weight<pair>("gain")));
  const auto halved =
      qv::while_loop(total.read(), [](auto v) { return qv::sum(v) > 10; }, [](auto v) { return v / 2; });
  return std::tuple{halved, qv::max(total.read())};
};

constexpr qv::graph net = [](qv::builder& g, qv::value<pair> x) {
  const auto open = [] { return qv::result<qv::runtime::accelerator>{simulated::open(panel())}; };
  const auto [y, most] = qv::on_device(g.scope("far."), open, region, x + 1);
  const auto refuse_large = [](float v) { return v < 1000 ? qv::result<float>{v} : qv::error{"too large"}; };
  return y + qv::apply(refuse_large, most);
};

TEST_CASE("a static graph's region runs on a device, where its weights and its state stay") {
  qv::weights weights;
  weights.set("far.gain", pair{2, 4});
  CHECK(qv::compile(net, weights).error().message() == support::containing(R"(weight "far.start")"));
  weights.set("far.start", pair{1, 0});
  {
    const auto model = qv::compile(net, weights).value();
    CHECK(panel().log == "u");
    auto instance = model.instantiate();
    pair y{};
    instance.run(pair{0, 0}, y).value();
    CHECK(y == pair{3 + 4, 4 + 4});
    CHECK(instance.run(pair{0, 500}, y).error().cause() == "too large");  // and so changes nothing

    panel().log.clear();
    instance.run(pair{0, 0}, y).value();
    CHECK(y == pair{2.5 + 8, 4 + 8});
    CHECK(panel().log == "uLdd");
    instance.reset();
    instance.run(pair{0, 0}, y).value();
    CHECK(y == pair{3 + 4, 4 + 4});
  }
  CHECK(panel().blocks == 0);
}

}  // namespace
