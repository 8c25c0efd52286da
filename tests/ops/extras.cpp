#include <cmath>
#include <cstdint>
#include <limits>
#include <tuple>

#include <doctest/doctest.h>

#include <quiver/extras.hpp>

#include "support/graphs.hpp"

namespace {

using support::output_of, support::start;

template <int... Extents>
using floats = qv::tensor<float, Extents...>;

TEST_CASE("round_to gives the nearest 16-bit float, and halves go to the even one") {
  constexpr qv::graph net = [](qv::builder&, qv::value<floats<3>> x) {
    return std::tuple{qv::round_to<qv::dtype::float16>(x), qv::round_to<qv::dtype::bfloat16>(x)};
  };
  floats<3> half{};
  floats<3> brain{};
  start(net).run(floats<3>{2049, 2051, 65536}, half, brain).value();
  CHECK(half == floats<3>{2048, 2052, std::numeric_limits<float>::infinity()});
  CHECK(brain == floats<3>{2048, 2048, 65536});
}

TEST_CASE("with_row and scatter count from either end, and fail beyond them") {
  constexpr qv::graph net = [](qv::builder&, qv::value<floats<3, 1>> x, qv::value<qv::tensor<int, 2>> rows) {
    const auto added = qv::scatter<qv::merging::add>(x, rows, qv::slice<0, 0, 2>(x));
    return qv::with_row(added, qv::gather(rows, 0) - 1, qv::gather(x, 2));
  };
  auto instance = start(net);
  const floats<3, 1> x{1, 2, 4};
  CHECK(output_of<floats<3, 1>>(instance, x, qv::tensor<int, 2>{0, -3}) == floats<3, 1>{4, 2, 4});
  CHECK(output_of<floats<3, 1>>(instance, x, qv::tensor<int, 2>{2, 0}) == floats<3, 1>{3, 4, 5});
  floats<3, 1> y{};
  CHECK(instance.run(x, qv::tensor<int, 2>{0, 3}, y).error().code() == qv::errc::out_of_range);
  CHECK(instance.run(x, qv::tensor<int, 2>{-3, 0}, y).error().code() == qv::errc::out_of_range);
}

TEST_CASE("of the largest and smallest elements, NaN is largest and the earlier of equals comes first") {
  constexpr qv::graph net = [](qv::builder&, qv::value<floats<5>> x) {
    return qv::concat<0>(qv::largest_positions<3>(x), qv::smallest_positions<2>(x));
  };
  using positions = qv::tensor<std::int64_t, 5>;
  auto instance = start(net);
  CHECK(output_of<positions>(instance, floats<5>{1, 7, std::nanf(""), 7, 1}) == positions{2, 1, 3, 0, 4});
}

TEST_CASE("random_uniform starts as NumPy does, goes on, and starts again after a reset") {
  constexpr qv::graph net = [](qv::builder& g) { return qv::random_uniform<2>(g, 0); };
  using pair = qv::tensor<double, 2>;
  const pair numpy{0.5488135039273248, 0.7151893663724195};
  auto instance = start(net);
  CHECK(output_of<pair>(instance) == numpy);
  CHECK(output_of<pair>(instance) != numpy);
  instance.reset();
  CHECK(output_of<pair>(instance) == numpy);
}

}  // namespace
