// Each rule of the rewriting pass, and the kernels for large products, against float64.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <doctest/doctest.h>

#include "support/plain_layers.hpp"
#include "support/runtime_trials.hpp"

namespace {

using namespace support;  // NOLINT(*-using-namespace)
using plain::array, plain::arrays, plain::in;
using names = std::set<std::string>;

/// Checks a graph alone and on a pool, and gives the primitives that ran it.
names checked(const rt::graph& net, const arrays& inputs, const arrays& expected, double tolerance = 2e-5) {
  names used;
  const auto note = [&](const rt::kernel_choice& choice) { return used.insert(choice.key.op), true; };
  const rt::model model = qv::compile(net, rt::all_kernels(), {.accept_kernel = note}).value();
  qv::pool workers{2};
  std::array instances{model.instantiate(), model.instantiate(qv::dynamic_parallel{workers})};
  for (rt::instance& instance : instances) check_outputs(instance, inputs, expected, qv::dtype::float32, tolerance);
  return used;
}

rt::value constant(rt::builder& g, in x) { return g.constant(datum_of(x, qv::dtype::float32).view()); }

rt::value heads_first(rt::value x) { return qv::transpose<0, 2, 1, 3>(x); }
rt::value scores_of(rt::value q, rt::value k) { return qv::matmul(heads_first(q), qv::transpose<0, 2, 3, 1>(k)); }

TEST_CASE("normalisations along the last axis become one kernel, however they are spelled") {
  const auto net = graph_of<3>([](rt::builder&, rt::value x, rt::value scale, rt::value bias) {
    const rt::value half = x * 0.5;
    const rt::value centred = half - qv::mean<-1, qv::keep_axes>(half);
    return std::tuple{qv::softmax<-1>(x) * scale, qv::tanh(qv::layer_norm(x, scale, bias)),
                      centred / qv::sqrt(qv::mean<-1, qv::keep_axes>(centred * centred) + 0.25),
                      1 / qv::sqrt(qv::mean<-1, qv::keep_axes>(x * x) + 0.5) * x + bias};
  });
  dice roll;
  for (const std::int64_t columns : {31, 32, 77, 5000}) {
    const arrays v{roll.of({2, 3, columns}) * 8, roll.of({columns}), roll.of({columns})};
    const names used = checked(net, v,
                               {softmax(v[0], 2) * v[1], tanh(layer_norm(v[0], {2}, v[1], v[2])),
                                layer_norm(v[0] * 0.5, {2}, 1, 0, 0.25), rms_norm(v[0], 0.5) + v[2]});
    CHECK(used.contains("normalize") == (columns >= 32));
    CHECK(used.contains("reduce") == (columns < 32));
  }
}

TEST_CASE("what only resembles a normalisation stays as it is") {
  const auto net = graph_of<2>([](rt::builder&, rt::value x, rt::value other) {
    const rt::value powers = qv::exp(x - qv::max<-1>(x));  // each row's maximum is taken from a column
    return std::tuple{qv::softmax<0>(x), powers / qv::sum<-1, qv::keep_axes>(powers),
                      x / qv::sqrt(qv::sum<-1, qv::keep_axes>(x * x) / 3 + 1),
                      x / qv::sqrt(qv::mean<-1, qv::keep_axes>(x * other) + 4),
                      2 / qv::sqrt(qv::mean<-1, qv::keep_axes>(x * x) + 1) * x};
  });
  dice roll;
  const array x = roll.of({32, 32});
  const array other = roll.of({32, 32});
  const array powers = each(x - reshape(max(x, {1}), {32}), std::exp);
  CHECK(!checked(net, {x, other},
                 {softmax(x, 0), powers / sum(powers, {1}), x / each(sum(x * x, {1}) / 3 + 1, std::sqrt),
                  x / each(mean(x * other, {1}) + 4, std::sqrt), rms_norm(x, 1) * 2})
             .contains("normalize"));
}

TEST_CASE("attention becomes one kernel, with any scaling and mask") {
  const auto net = graph_of<4>([](rt::builder&, rt::value q, rt::value k, rt::value v, rt::value mask) {
    const auto attend = [&](rt::value scores) {
      return heads_first(qv::matmul(qv::softmax<-1>(scores), heads_first(v)));
    };
    return std::tuple{attend(scores_of(q, k) / 4 + mask),
                      attend(qv::where(mask < 1, scores_of(q * 0.5, 0.25 * k) - mask, -1e4))};
  });
  dice roll;
  // Batch, heads, heads of keys, queries, keys, depth, width, and the mask's rows.
  for (const auto [batch, heads, shared, queries, keys, depth, width, rows] :
       std::vector<std::array<std::int64_t, 8>>{{1, 2, 2, 70, 19, 8, 5, 70},
                                                {2, 3, 1, 1, 200, 17, 33, 1},
                                                {2, 2, 2, 17, 97, 3, 2, 1},
                                                {1, 1, 1, 20, 4, 256, 130, 20}}) {
    const arrays v{roll.of({batch, queries, heads, depth}), roll.of({batch, keys, shared, depth}),
                   roll.of({batch, keys, shared, width}), roll.of({batch, 1, rows, keys})};
    const array hidden = (v[3] >= 1) * -1e4;
    const array mask = v[3];
    REQUIRE(max(min(mask, {3}), {0, 1, 2}).elements[0] < 1);  // each query sees a key
    const names used =
        checked(net, v, {attention(v[0], v[1], v[2], 0.25, mask), attention(v[0], v[1], v[2], 0.125, hidden - mask)});
    CHECK(used.contains("attention"));
    CHECK(!used.contains("matmul"));
  }
}

TEST_CASE("a query that may see no key gives NaN, or 0 if the graph guards against that") {
  const auto net = graph_of<3>([](rt::builder&, rt::value x, rt::value mask, rt::value other) {
    const rt::value guarded = qv::softmax<-1>(scores_of(x, x) + mask);
    return std::tuple{
        qv::matmul(qv::where(guarded != guarded, 0, guarded), heads_first(x)),  // NOLINT(*-redundant-expression)
        qv::matmul(qv::softmax<-1>(scores_of(other, x) + mask), heads_first(x))};
  });
  dice roll;
  const array x = roll.of({1, 40, 1, 12});
  array mask{{40, 1}, 0};
  mask[{7, 0}] = -plain::infinity;
  const array y = transpose(attention(x, x, x, 1, mask), {0, 2, 1, 3});
  const array zeroed = each(y, [](double one) { return std::isnan(one) ? 0 : one; });
  REQUIRE(std::isnan(y[{0, 0, 7, 0}]));
  CHECK(!checked(net, {x, mask, x}, {zeroed, y}).contains("matmul"));
}

TEST_CASE("a product packs its matrices from where they lay before they were moved") {
  const auto net = graph_of<2>([](rt::builder&, rt::value x, rt::value w) {
    return std::tuple{qv::matmul(x, qv::transpose<1, 2, 0>(w)),
                      qv::matmul(x, qv::slice<2, -1, 0, -2>(qv::transpose<1, 2, 0>(w)))};
  });
  dice roll;
  const arrays v{roll.of({3, 30, 40}), roll.of({7, 3, 40})};
  const array w = transpose(v[1], {1, 2, 0});
  CHECK(checked(net, v, {matmul(v[0], w), matmul(v[0], take(w, 2, {6, 4, 2}))}) == names{"pack", "matmul"});
}

TEST_CASE("a deep product is summed in pieces, and its limits pass a NaN on") {
  const auto net =
      graph_of<5>([](rt::builder&, rt::value x, rt::value w, rt::value bias, rt::value other, rt::value limit) {
        return std::tuple{qv::minimum(qv::maximum(qv::matmul(x, w) * bias + bias + other, -limit), limit)};
      });
  dice roll;
  for (const auto [rows, depth, columns] :
       std::vector<std::array<std::int64_t, 3>>{{11, 2100, 37}, {1, 900, 300}, {400, 3, 70}}) {
    arrays v{roll.of({rows, depth}), roll.of({depth, columns}), roll.of({columns}), roll.of({rows, columns}), 9};
    const array y = matmul(v[0], v[1]) * v[2] + v[2] + v[3];
    CHECK(checked(net, v, {each(each(y, -9, plain::larger), 9, plain::smaller)}).contains("matmul"));
    v[4] = NAN;
    checked(net, v, {y * v[4]});
  }
}

TEST_CASE("a step may have a product as both of its operands") {
  const auto net = graph_of<3>([](rt::builder&, rt::value x, rt::value w, rt::value other) {
    const rt::value doubled = qv::matmul(x, w);
    const rt::value squared = qv::matmul(other, w);
    return std::tuple{doubled + doubled, squared * squared};
  });
  dice roll;
  for (const std::int64_t columns : {1, 16, 40}) {
    const arrays v{roll.of({19, 30}), roll.of({30, columns}), roll.of({1, 30})};
    checked(net, v, {matmul(v[0], v[1]) * 2, matmul(v[2], v[1]) * matmul(v[2], v[1])});
  }
}

TEST_CASE("wide convolutions need no padded copy, and batch normalisation folds into them") {
  dice roll;
  const array dense = roll.of({19, 16, 2, 3});
  const array each_own = roll.of({37, 1, 5, 5});
  const array s = roll.of({19});
  const auto net = graph_of<2>([&](rt::builder& g, rt::value x, rt::value wide) {
    const rt::value statistic = constant(g, s);
    const rt::value y =
        qv::conv<{.stride = {1, 2}, .padding = 2, .dilation = {2, 1}}>(x, constant(g, dense), statistic);
    return std::tuple{qv::relu(qv::batch_norm(y, statistic, -statistic, statistic * 2, qv::abs(statistic) + 1)),
                      qv::conv<{.padding = 2, .groups = 37}>(wide, constant(g, each_own))};
  });
  const arrays v{roll.of({2, 16, 5, 7}), roll.of({2, 37, 3, 11})};
  const array y =
      conv2d(v[0], dense, {.padding = 2, .dilation = 2}, {.stride = 2, .padding = 2}) + per_channel(s, v[0]);
  CHECK(!checked(net, v,
                 {relu(batch_norm(y, s, 0 - s, s * 2, each(s, std::fabs) + 1)),
                  conv2d(v[1], each_own, {.padding = 2}, {.padding = 2}, 37)})
             .contains("pad"));
}

TEST_CASE("a 3×3 convolution of constant weights goes Winograd's way") {
  dice roll;
  const array w = roll.of({32, 32, 3, 3}) / 16;
  const array bias = roll.of({32});
  const auto net = graph_of([&](rt::builder& g, rt::value x) {
    return qv::tanh(qv::relu(qv::conv<{.padding = 1}>(x, constant(g, w), constant(g, bias)) + x));
  });
  for (const qv::shape& image : {qv::shape{1, 32, 7, 8}, {3, 32, 5, 9}}) {  // in squares of 2, and of 4
    const array x = roll.of(image);
    CHECK(checked(net, {x}, {tanh(relu(conv2d(x, w, {.padding = 1}, {.padding = 1}) + per_channel(bias, x) + x))})
              .contains("from_winograd"));
  }
}

}  // namespace
