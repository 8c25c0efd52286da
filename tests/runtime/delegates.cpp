// What a delegate is offered and given, and what happens when it fails.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/ranges.h>

#include <quiver/runtime_print.hpp>

#include "support/containing.hpp"
#include "support/runtime_graphs.hpp"

namespace {

using namespace support;  // NOLINT(*-using-namespace)
using floats = std::vector<float>;
using strings = std::vector<std::string>;
using pair = qv::tensor<float, 2>;
using origin = rt::offered_node::origin;
using built = qv::result<rt::delegated_kernel>;

struct scripted final : rt::delegate {
  std::function<bool(const rt::offered_node&)> wants = [](const auto& n) { return n.op == "multiply"; };
  std::function<built(rt::delegated_part&)> makes;

  [[nodiscard]] std::string_view name() const override { return "scripted"; }
  [[nodiscard]] bool claims(const rt::offered_node& n) const override { return wants(n); }
  [[nodiscard]] built build(rt::delegated_part& part) const override { return makes(part); }
};

struct rig {
  std::shared_ptr<scripted> own = std::make_shared<scripted>();
  strings seen;

  [[nodiscard]] rt::model model(const auto& body) const { return model_of(body, {.delegates = {own}}); }

  static std::string places_in(const rt::model& model, const qv::shape& extents = {2}) {
    return qv::to_text(model, std::array{qv::tensor_type{qv::dtype::float32, extents}}, rt::stage::placement).value();
  }

  /// Each node that is offered, in words. None is claimed.
  strings offers(const auto& body, const qv::shape& extents) {
    own->wants = [&](const rt::offered_node& n) { return seen.push_back(spelled(n)), false; };
    places_in(model(body), extents);
    return std::exchange(seen, {});
  }

  static std::string spelled(const rt::offered_node& n) {
    std::string words{n.op};
    for (const auto& one : n.inputs)
      words +=
          fmt::format(" {}{}", std::array{"", "claimed ", "constant "}[static_cast<std::size_t>(one.from)], one.type);
    for (const auto& [name, setting] : n.attributes) {
      const auto* const several = std::get_if<rt::attributes::integers>(&setting);
      words += fmt::format(" {}={}", name,
                           fmt::join(several != nullptr ? *several : std::vector{std::get<0>(setting)}, ","));
    }
    return fmt::format("{} -> {}", words, n.output);
  }
};

/// Multiplies pairs, with each node's output in the scratch. Each product is 100 too large, to show who made it.
built inflated_products(rt::delegated_part& part) {
  std::vector<std::array<rt::offered_node::operand, 2>> steps;
  std::vector<rt::datum> constants;
  for (const rt::offered_node& n : part.nodes) {
    for (auto& one : steps.emplace_back(std::array{n.inputs[0], n.inputs[1]})) {
      if (one.from != origin::constant) continue;
      constants.push_back(part.elements(one).value());
      one.position = constants.size() - 1;
    }
  }
  const auto run = [steps, constants, outputs = part.outputs](const rt::kernel_call& call) {
    auto* const made = reinterpret_cast<float*>(call.scratch().data());
    const auto read = [&](const rt::offered_node::operand& one, std::size_t i) {
      if (one.from == origin::claimed) return made[(2 * one.position) + i];
      return (one.from == origin::outside ? call.input<float>(one.position)
                                          : constants[one.position].elements<float>())[i];
    };
    for (std::size_t k = 0; k < 2 * steps.size(); ++k)
      made[k] = (read(steps[k / 2][0], k % 2) * read(steps[k / 2][1], k % 2)) + 100;
    for (std::size_t k = 0; k < outputs.size(); ++k)
      std::copy_n(made + (2 * outputs[k]), 2, call.output<float>(k).begin());
    return qv::result<>{};
  };
  return rt::delegated_kernel{run, std::ssize(steps) * std::int64_t{sizeof(pair)}};
}

rt::value squared_and_scaled(rt::builder& g, rt::value x) { return ((x * x) * g.constant(pair{2, 3})) + 1; }

TEST_CASE_FIXTURE(rig, "products, windows and element-wise steps are offered in plain words") {
  const auto products = [](rt::builder& g, rt::value x) {
    const rt::value y = qv::linear(x, g.constant(filled({5, 3}, 1).view()));
    const rt::value left = qv::transpose<1, 0>(qv::relu(y));
    return qv::sum(qv::matmul(left, qv::reshape<2, 3>(qv::reshape<6>(x) * 2)));
  };
  CHECK(fmt::format("\n{}", fmt::join(offers(products, {2, 3}), "\n")) == R"(
matmul float32[2, 3] constant float32[5, 3] transposed=1 -> float32[2, 5]
relu float32[2, 5] -> float32[2, 5]
transpose float32[2, 5] axes=1,0 -> float32[5, 2]
multiply float32[6] constant float32 -> float32[6]
reshape float32[6] -> float32[2, 3]
matmul float32[5, 2] float32[2, 3] transposed=0 -> float32[5, 3])");

  const auto windows = [](rt::builder& g, rt::value x) {
    const rt::value w = g.constant(filled({32, 16, 3}, 1).view());
    return qv::average_pool<{.size = 3, .padding = 1}>(qv::conv<{.stride = 2, .padding = 2, .groups = 2}>(x, w));
  };
  const strings found = offers(windows, {1, 32, 79});
  REQUIRE(found.size() == 4);  // with a transposition at each end
  CHECK(found[1] ==
        "conv float32[1, 1, 79, 32] constant float32[1, 3, 16, 32] window=1,3 strides=1,2 dilations=1,1 pads=0,2,0,2 "
        "groups=2 -> float32[1, 1, 41, 32]");
  CHECK(found[2] ==
        "average_pool float32[1, 1, 41, 32] window=1,3 strides=1,3 dilations=1,1 pads=0,1,0,1 count_padding=1 -> "
        "float32[1, 1, 14, 32]");
}

TEST_CASE_FIXTURE(rig, "an offer has its node's name and precision, and says who else reads each operand") {
  own->wants = [&](const rt::offered_node& n) {
    const rt::offered_node::operand& x = n.inputs[0];
    seen.push_back(fmt::format("{} {} {} {}", n.name, name_of(n.precision), x.from == origin::claimed, x.sole_use));
    return n.name == "a";
  };
  own->makes = [](rt::delegated_part&) { return qv::error{"not today"}; };
  const auto body = [](rt::builder&, rt::value x) {
    const rt::value a = qv::relu(x).named("a");
    return (qv::abs((-a).named("b")).named("c") + a).named("d");
  };
  places_in(model_of(body, {.place = {.precision = qv::precision::bf16}, .delegates = {own}}));
  CHECK(seen == strings{"a bf16 false true", "b bf16 true false", "c bf16 false true", "d bf16 false true"});
}

TEST_CASE_FIXTURE(rig, "neighbours are one kernel, and a way round it through the host makes two") {
  std::vector<std::size_t> sizes;
  own->makes = [&](rt::delegated_part& part) { return sizes.push_back(part.nodes.size()), inflated_products(part); };
  floats y;
  floats z;
  model(squared_and_scaled).instantiate().run(pair{1, 2}, y).value();
  CHECK(y == floats{303, 413});
  CHECK(std::exchange(sizes, {}) == std::vector<std::size_t>{2});

  const rt::model around = model([](rt::builder&, rt::value x) {
    const rt::value square = x * x;
    return std::tuple{square * -square, square * x};
  });
  around.instantiate().run(pair{0, 1}, y, z).value();
  CHECK(y == floats{-9900, -10101});
  CHECK(z == floats{100, 201});
  CHECK(sizes == std::vector<std::size_t>{2, 1});
  CHECK(places_in(around) == containing("on scripted: claimed"));
}

TEST_CASE_FIXTURE(rig, "a constant is converted once for each layout, whatever the plan or the instance") {
  int conversions = 0;
  std::vector<rt::datum> held;
  own->makes = [&](rt::delegated_part& part) -> built {
    const rt::offered_node& n = part.nodes[0];
    CHECK(!part.elements(n.inputs[0]));
    const auto reverse = [&](const qv::tensor_view& from, std::span<std::byte> to) {
      std::reverse_copy(static_cast<const float*>(from.data), static_cast<const float*>(from.data) + 2,
                        reinterpret_cast<float*>(to.data()));
      return ++conversions, qv::result<>{};
    };
    held.push_back(part.converted(n.inputs[1], n.output.shape[0] < 3 ? "few" : "many", sizeof(pair), reverse).value());
    return qv::error{"only looking"};
  };
  const rt::model scales = model([](rt::builder& g, rt::value x) { return x * g.constant(pair{2, 3}); });
  floats y;
  for (const std::int64_t rows : {1, 2, 3, 4}) scales.instantiate().run(filled({rows, 2}, 1), y).value();
  CHECK(conversions == 2);
  CHECK(held[0].data() == held[1].data());
  CHECK(held[1].data() != held[2].data());
  CHECK(*static_cast<const float*>(held[3].data()) == 3);
}

TEST_CASE_FIXTURE(rig, "if a delegate fails to answer or to build, the built-in kernels run, and the report says so") {
  std::string expected;
  SUBCASE("an error") {
    own->makes = [](rt::delegated_part&) { return qv::error{"no licence"}; };
    expected = "on cpu: scripted failed to build it: no licence";
  }
  SUBCASE("no kernel") {
    own->makes = [](rt::delegated_part&) { return rt::delegated_kernel{}; };
    expected = "on cpu: scripted failed to build it: the delegate built an empty kernel";
  }
#if QUIVER_EXCEPTIONS
  SUBCASE("an exception in build") {
    own->makes = [](rt::delegated_part&) -> built { throw std::runtime_error{"broken"}; };
    expected = "on cpu: scripted failed to build it: threw: broken";
  }
  SUBCASE("an exception in claims") {
    own->wants = [](const rt::offered_node&) -> bool { throw std::runtime_error{"confused"}; };
    expected = "on cpu: scripted failed to answer: threw: confused";
  }
#endif
  const rt::model failing = model(squared_and_scaled);
  floats y;
  failing.instantiate().run(pair{1, 2}, y).value();
  CHECK(y == floats{3, 13});
  CHECK(places_in(failing) == containing(expected));
}

TEST_CASE_FIXTURE(rig, "a kernel that fails or throws fails the run, and the next run starts afresh") {
  own->makes = [](rt::delegated_part& part) -> built {
    rt::delegated_kernel made = inflated_products(part).value();
    made.run = [sound = made.run](const rt::kernel_call& call) -> qv::result<> {
      if (call.input<float>(0)[0] < 0) return qv::error{"negative"};
#if QUIVER_EXCEPTIONS
      if (call.input<float>(0)[0] == 0) throw std::runtime_error{"zero"};
#endif
      return sound(call);
    };
    return made;
  };
  auto instance = model(squared_and_scaled).instantiate();
  floats y;
  CHECK(instance.run(pair{-1, 2}, y).error().cause() == "negative");
#if QUIVER_EXCEPTIONS
  CHECK(instance.run(pair{0, 2}, y).error().code() == qv::errc::exception);
#endif
  instance.run(pair{1, 2}, y).value();
  CHECK(y == floats{303, 413});
}

}  // namespace
