#include <array>
#include <cmath>
#include <cstddef>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include "support/containing.hpp"
#include "support/runtime_graphs.hpp"
#include "support/wide_graphs.hpp"

namespace {

namespace qv = quiver;
namespace rt = quiver::runtime;
using support::containing, support::filled;

TEST_CASE("random wide graphs give the same, fused and node by node") {
  qv::pool workers{2};
  std::string fused;
  for (unsigned seed = 0; seed < 240; ++seed) {
    CAPTURE(seed);
    rt::options settings;
    if (seed % 2 == 0) settings.costs[qv::device::cpu] = support::always<qv::fusion::block_pipeline>({});
    support::wide_graph net{seed, seed % 3 == 0 ? 3 : 20};
    fused +=
        seed % 4 < 2 ? std::move(net).check(settings) : std::move(net).check(settings, qv::dynamic_parallel{workers});
  }
  CHECK(fused == containing("in the lanes of vectors;"));
  CHECK(fused == containing("as one wider product;"));
}

/// Six small products of one input, with weights of 1 to 6.
rt::graph six_heads(bool ordered = false) {
  return support::graph_of([&](rt::builder& g, rt::value x) {
    std::array<rt::value, 6> each;
    for (std::size_t k = 0; k < each.size(); ++k) {
      each[k] = qv::matmul(x, g.constant(filled({4, 2}, static_cast<float>(k + 1)))).named("head" + std::to_string(k));
      if (ordered && k > 0) each[k] = each[k].after(each[k - 1]);
    }
    return qv::concat<1>(each);
  });
}

/// Checks its results too.
std::string fusion_of(const rt::graph& net, const rt::options& settings = {},
                      const rt::registry& kernels = rt::all_kernels()) {
  const rt::model model = qv::compile(net, kernels, settings).value();
  const qv::any_tensor x = filled({1, 4}, 1);
  std::vector<float> y;
  REQUIRE(model.instantiate().run(x, y));
  CHECK(y == std::vector<float>{4, 4, 8, 8, 12, 12, 16, 16, 20, 20, 24, 24});
  return qv::to_text(model, {&x.type(), 1}, rt::stage::fusion).value();
}

TEST_CASE("a model shows each group, its members and its gain, and why one was refused") {
  const std::string shown = fusion_of(six_heads());
  CHECK(shown == containing("block fusion: 6 members in the lanes of vectors; "));
  CHECK(shown == containing(", a gain of "));
  CHECK(shown == containing("\"head5\": 64 operations, 56 bytes, part 5"));
  CHECK(fusion_of(six_heads(), {.costs = {{qv::device::cpu, {.most_extra_bytes = 0}}}}) ==
        containing("refused: 6 members as one wider product, as it could add too much to the peak of memory"));
  const qv::cost_model free_launches{.launch_nanoseconds = 0, .cached_bytes_a_nanosecond = 1e6, .lanes = 1};
  CHECK(fusion_of(six_heads(), {.costs = {{qv::device::cpu, free_launches}}}) ==
        containing("the launches saved are worth too little"));
}

TEST_CASE("nothing is fused against the option, or across control arrows") {
  CHECK(fusion_of(six_heads(), {.parallel_fusion = false}) != containing("member"));
  CHECK(fusion_of(six_heads(true)) != containing("member"));
}

TEST_CASE("fusion needs no kernel that the registry lacks") {
  rt::registry products;
  rt::add_product_kernels<float>(products);
  const rt::graph net = support::graph_of([](rt::builder& g, rt::value x) {
    return std::tuple{qv::matmul(x, g.constant(filled({4, 2}, 1))), qv::matmul(x, g.constant(filled({4, 2}, 2)))};
  });
  std::vector<float> first;
  std::vector<float> second;
  REQUIRE(qv::compile(net, products).value().instantiate().run(filled({1, 4}, 1), first, second));
  CHECK(second == std::vector<float>{8, 8});
}

TEST_CASE("the predicted time follows the cost model that is given") {
  const auto product = [](rt::builder& g, rt::value x) { return qv::matmul(x, g.constant(filled({64, 64}, 1))); };
  const qv::tensor_type type{qv::dtype::float32, {100, 64}};
  const rt::options slow{.costs = {{qv::device::cpu, {.launch_nanoseconds = 0, .operations_a_nanosecond = 2}}}};
  CHECK(support::model_of(product, slow).predicted_nanoseconds({&type, 1}).value() == 100 * 64 * 64);
}

TEST_CASE("a cost model that makes no sense is refused by its figure's name") {
  const auto refusal = [](const qv::cost_model& costs) {
    return qv::compile(six_heads(), rt::all_kernels(), {.costs = {{qv::device::cuda, costs}}}).error().message();
  };
  CHECK(refusal({.bytes_a_nanosecond = 0}) == "the cost model for cuda has no usable bytes_a_nanosecond");
  CHECK(refusal({.workers = NAN}) == containing("workers"));
  CHECK(refusal({.decide = nullptr}) == containing("decide"));
}

}  // namespace
