#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <quiver/ir/flow_builder.hpp>
#include <quiver/ops/all.hpp>
#include <quiver/plan/group_launches.hpp>
#include <quiver/plan/passes.hpp>

namespace {

namespace qv = quiver;
using namespace qv::detail;  // NOLINT(*-using-namespace)

/// Each of its eight workers does a step in a nanosecond.
constexpr qv::cost_model gpu{.launch_nanoseconds = 1000,
                             .steps_a_nanosecond = 8,
                             .bytes_a_nanosecond = 100,
                             .cached_bytes_a_nanosecond = 1e6,
                             .cache_bytes = 1 << 20,
                             .lanes = 1,
                             .workers = 8,
                             .most_extra_bytes = 1 << 20};

qv::fusion_member member(double steps, std::int64_t blocks, double bytes = 0, double slots = 1) {
  return {.alone = {.launches = 1, .steps = steps, .bytes = bytes}, .blocks = blocks, .slots = slots};
}

std::pair<qv::fusion_decision, std::vector<qv::block_range>> decided(const std::vector<qv::fusion_member>& members) {
  std::vector<qv::block_range> shares(members.size());
  const qv::fusion_decision decision = gpu.decide(gpu, members, shares);
  return {decision, shares};
}

TEST_CASE("members that each leave the device nearly idle get blocks of their own") {
  const std::vector members(4, member(4000, 2));
  const auto [decision, shares] = decided(members);
  CHECK(gpu.apart(members) == 4 * (1000 + 2000 + 100));
  CHECK(decision.kind == qv::fusion::block);
  CHECK(decision.nanoseconds == 1000 + 2000 + 100);
  CHECK(shares[3].first == 6);
  CHECK(shares[3].count == 2);
}

TEST_CASE("small members take turns on blocks beside a large one") {
  std::vector members(200, member(20, 1));
  members.insert(members.begin(), member(8000, 64));
  const auto [decision, shares] = decided(members);
  CHECK(decision.kind == qv::fusion::block_pipeline);
  CHECK(shares[0].count == 8);  // of 1000 ns, as are the four that the others share
  CHECK(shares[50].first == 8);
  CHECK(shares[51].first == 9);
  CHECK(shares[200].first == 11);
}

TEST_CASE("fusion is refused where it gains too little, or loses occupancy or the cache") {
  CHECK(decided(std::vector(2, member(8e6, 800))).first.kind == qv::fusion::none);
  CHECK(decided({member(8e4, 80), member(100, 1)}).first.kind != qv::fusion::none);
  CHECK(decided({member(8e4, 80), member(100, 1, 0, 4)}).first.kind == qv::fusion::none);
  CHECK(decided(std::vector(2, member(800, 8, 4e5))).first.kind != qv::fusion::none);
  CHECK(decided(std::vector(2, member(800, 8, 6e5))).first.kind == qv::fusion::none);
}

TEST_CASE("a node's calculation and bytes are counted as by hand") {
  graph_builder b;
  const id x = b.input(qv::tensor_type{qv::dtype::float32, {3, 20}});
  const id y = ops::matmul(b, x, b.input(qv::tensor_type{qv::dtype::float32, {20, 12}}));
  const qv::workload exact = workload_of({.lanes = 1}, b.g, b.g.producer(y));
  CHECK(exact.operations == 2 * 3 * 20 * 12);
  CHECK(exact.bytes == 4 * ((3 * 20) + (20 * 12) + (3 * 12)));
  CHECK(workload_of({.lanes = 8}, b.g, b.g.producer(y)).operations == 2 * 3 * 20 * 16);
  const id sum = ops::binary(b, y, y, scalar_op::add);
  CHECK(workload_of({.lanes = 8}, b.g, b.g.producer(sum)).steps == 40);
}

constexpr launch_limits roomy{.operands = 64, .shared_bytes = 1000, .registers = 1000};

launch_needs plain_needs(const node& n) { return {.operands = n.inputs.count + 1}; }

plan grouped(flow_builder b, const ids& results, const needs_finder& needs = plain_needs, qv::cost_model on = gpu) {
  plan p;
  static_cast<graph&>(p) = b.finish(results);
  p.mode = {.interpreted = true, .offloaded = true};
  p.tuned.costs = on;
  run_stages(p, 0, 1);
  group_launches(p, roomy, needs);
  run_stages(p, writing_steps, stages.size());
  REQUIRE(!p.failed());
  return p;
}

/// So many nodes on inputs of their own, each of which a second one shrinks.
plan towers(int count, qv::detail::index size, const needs_finder& needs = plain_needs, qv::cost_model on = gpu) {
  flow_builder b;
  ids results;
  while (results.size < count) {
    const id wide = ops::unary(b, b.input(qv::tensor_type{qv::dtype::float32, {size}}), scalar_op::abs);
    results.push(ops::reduce(b, wide, ops::reduction::sum, {}, qv::keep_axes));
  }
  return grouped(std::move(b), results, needs, on);
}

int largest_group(const plan& p) {
  int most = 1;
  for (const fusion_group& one : p.groups)
    most = std::max(most, one.decision.kind == qv::fusion::none ? 1 : one.members.count);
  return most;
}

bool refuses(const plan& p, std::string_view words) {
  return std::ranges::any_of(p.groups, [&](const fusion_group& one) {
    return std::string_view{one.refusal}.find(words) != std::string_view::npos;
  });
}

TEST_CASE("a group stays within the device's limits") {
  CHECK(largest_group(towers(100, 4)) == 32);
  CHECK(refuses(towers(33, 4), "arguments"));
  CHECK(refuses(towers(2, 4, [](const node&) { return launch_needs{.shared_bytes = 1001}; }), "shared memory"));
  CHECK(refuses(towers(2, 4, [](const node&) { return launch_needs{.threads = 64, .registers = 16}; }), "registers"));
  CHECK(refuses(towers(7, 4, [](const node&) { return launch_needs{.least_members = 8}; }), "so few"));
  int threads = 0;
  const plan unlike = towers(3, 4, [&](const node&) { return launch_needs{.threads = ++threads, .shared_bytes = 8}; });
  CHECK(largest_group(unlike) == 1);
  CHECK(refuses(unlike, "blocks of another size"));
}

TEST_CASE("the peak of memory grows by no more than the cost model allows") {
  qv::cost_model frugal = gpu;
  frugal.most_extra_bytes = 5 * 1024;
  CHECK(towers(20, 256).bytes.arena == 20 * 1024);
  const plan p = towers(20, 256, plain_needs, frugal);
  CHECK(largest_group(p) > 1);
  CHECK(p.bytes.arena <= 6 * 1024);
}

bool overlap(const plan& p, const endpoint& a, const endpoint& b) {
  const qv::place first = p.place_of(a);
  const qv::place second = p.place_of(b);
  return first.in == second.in && first.argument == second.argument &&
         first.offset < second.offset + p.type(b.value).bytes() &&
         second.offset < first.offset + p.type(a.value).bytes();
}

/// Returns how many pairs it has checked.
int check_members_apart(const plan& p) {
  int pairs = 0;
  for (int one = 0; one < p.steps.size; ++one) {
    const id group = p.nodes[p.steps[one].node].group;
    for (int other = 0; group != none && other < p.steps.size; ++other) {
      if (other == one || p.nodes[p.steps[other].node].group != group) continue;
      ++pairs;
      CHECK(std::abs(other - one) < p.groups[group].members.count);
      const endpoint& written = p.endpoints[p.steps[one].outputs.first];
      CHECK(!overlap(p, written, p.endpoints[p.steps[other].outputs.first]));
      for (const endpoint& read : p.endpoints[p.steps[other].inputs]) CHECK(!overlap(p, written, read));
    }
  }
  return pairs;
}

TEST_CASE("in random graphs, all arrows still point forward, and no member writes what another uses") {
  int pairs = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    flow_builder b;
    ids values{b.input(qv::tensor_type{qv::dtype::float32, {16}})};
    const auto any = [&] { return values[static_cast<int>(random() % static_cast<unsigned>(values.size))]; };
    while (values.size < 40) {
      const id left = any();
      const id made = ops::binary(b, left, any(), scalar_op::add);
      values.push(random() % 8 == 0 ? b.order(made, any()) : made);
    }
    const plan p = grouped(std::move(b), values[rows{30, 10}]);
    table<bool> done(p.nodes.size, false);
    for (const id current : p.order) {
      each_before(p, p.nodes[current], [&](id before) { CHECK(done[before]); });
      CHECK((p.nodes[current].group == none || !p.nodes[current].ordered));
      done[current] = true;
    }
    pairs += check_members_apart(p);
  }
  CHECK(pairs > 1000);
}

}  // namespace
