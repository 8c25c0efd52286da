#include <cstdint>

#include <doctest/doctest.h>

#include "branching.hpp"
#include "counted.hpp"
#include "decided.hpp"
#include "halving.hpp"
#include "hostile.hpp"
#include "recurrent.hpp"
#include "slicing.hpp"

quiver::weights weights_in_second_unit();

namespace {

namespace qv = quiver;
using pair = qv::tensor<float, 2>;

TEST_CASE("a generated branch is taken in each run, unless its input is bound") {
  auto instance = qv::compile(branching::net).value().instantiate();
  pair y{};
  pair z{};
  instance.run(pair{1, 2}, 5, y, z).value();
  CHECK((y == pair{2, 4} && z == pair{1, 2}));
  instance.run(pair{1, 2}, 0, y, z).value();
  CHECK((y == pair{-1, -2} && z == pair{3, 3}));
  qv::compile(tests::decided::net).value().instantiate().run(pair{3, 4}, y, z).value();
  CHECK((y == pair{6, 8} && z == pair{3, 4}));
}

TEST_CASE("a generated loop ends when its data say so") {
  auto instance = qv::compile(halving::net).value().instantiate();
  pair y{};
  float turns = 0;
  instance.run(pair{3, 40}, y, turns).value();
  CHECK((y == pair{3.0F / 64, 40.0F / 64} && turns == 6));
  instance.run(pair{1, 0}, y, turns).value();
  CHECK((y == pair{0.5, 0} && turns == 1));
}

TEST_CASE("a generated loop with a bound count stacks its turns") {
  pair y{};
  counted::each_type each{};
  qv::compile(counted::net).value().instantiate().run(pair{2, -1}, y, each).value();
  CHECK(y == pair{256, 1});
  CHECK(each == qv::tensor<float, 3, 2>{4, 1, 16, 1, 256, 1});
}

TEST_CASE("a loop whose shapes change is written out") {
  slicing::y_type y{};
  qv::compile(slicing::net).value().instantiate().run(slicing::x_type{7, 8, 9}, y).value();
  CHECK(y == qv::tensor<float, 6>{7, 7, 8, 7, 8, 9});
}

TEST_CASE("generated states all take the values of one run") {
  auto instance = qv::compile(recurrent::net).value().instantiate();
  for (float k = 1; k < 6; ++k) {
    pair y{};
    instance.run(pair{k, -k}, y).value();
    CHECK(y == (k < 3 ? pair{} : pair{k - 2, 2 - k}));
  }
}

TEST_CASE("no name harms a header, and each weight stays apart when embedded") {
  const qv::weights weights = hostile::embedded_weights().value();
  CHECK(weights.size() == 21);
  CHECK(weights == weights_in_second_unit());
  pair y{};
  const pair x{1, 10};
  qv::compile(hostile::net, weights).value().instantiate().run(x, x, x, x, x, y).value();
  CHECK(y == pair{4 + (21.0F * 22 / 2), 40 - 21});
}

}  // namespace
