#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iterator>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <quiver/plan/passes.hpp>

namespace support {

using numbers = std::vector<std::uint32_t>;

/// Follows a plan of uint32 values step by step, through the very bytes that it names and no others. A kernel that may
/// not work in place has its outputs spoilt before it reads. Any thread may call `start` and `fire`, which assert
/// nothing.
class plan_machine {
  using endpoint = quiver::detail::endpoint;
  using opcode = quiver::detail::opcode;
  using space = quiver::space;

 public:
  using memory = std::vector<std::byte>;

  /// Gives a user node's outputs, joined, or nothing to fail the run.
  using user_kernel = std::function<numbers(const numbers&)>;

  static constexpr int never = std::numeric_limits<int>::max();

  /// One run.
  struct frame {
    std::vector<numbers> inputs;
    int stop_at = never;  ///< a step after whose work an observer stops the run
    memory arena;
    std::vector<memory> arguments;
    std::atomic<int> failed_at{never};  ///< the earliest step. Relaxed, so that it hides no race from a sanitizer
  };

  /// One task's view of a run.
  struct worker {
    frame* run = nullptr;
    memory local;
  };

  plan_machine(const quiver::detail::plan& p, user_kernel user)
      : p_(p),
        user_(std::move(user)),
        state_(junk(p.bytes.state)),
        store_(junk(p.bytes.store)),
        setup_(junk(p.bytes.setup)) {
    check_bounds();
    frame empty;
    worker alone = start(empty);
    run_region(alone, quiver::detail::model_region);
    run_region(alone, quiver::detail::instance_region);
    weights_ = store_;
  }

  /// Follows another plan of the same graph, from a copy of the store and the state of `serial`.
  plan_machine(const quiver::detail::plan& p, const plan_machine& serial)
      : p_(p),
        user_(serial.user_),
        state_(serial.state_),
        store_(serial.store_),
        setup_(serial.setup_),
        weights_(store_) {
    check_bounds();
  }

  [[nodiscard]] const quiver::detail::plan& plan() const { return p_; }
  [[nodiscard]] const memory& state() const { return state_; }

  void begin(frame& run, const std::vector<numbers>& inputs) {
    run.inputs = inputs;
    run.arena = junk(p_.bytes.arena);
    for (int k = 0; k < p_.arguments(); ++k) run.arguments.push_back(junk(p_.buffers[k].bytes));
    worker caller = start(run);
    for (int k = 0; const numbers& input : inputs) write(caller, argument(k++), input);
  }

  [[nodiscard]] worker start(frame& run) const { return {&run, junk(p_.bytes.local)}; }

  /// Carries out a step, with all inside it. False if it fails.
  bool fire(worker& w, int number) {  // NOLINT(misc-no-recursion)
    const quiver::detail::step& s = p_.steps[number];
    const opcode op = p_.nodes[s.node].op;
    if (op == opcode::branch || op == opcode::loop) {
      if (s.kind == quiver::detail::step_kind::compute && !control(w, s)) return false;
    } else if (!compute(w, s)) {
      return fail(*w.run, number);
    }
    return number != w.run->stop_at || fail(*w.run, number);
  }

  void run_in_order(frame& run) {
    worker alone = start(run);
    run_region(alone, quiver::detail::run_region);
  }

  /// The outputs, or none after a failure.
  std::vector<numbers> end(frame& run) {
    worker caller = start(run);
    for (int k = 0; const numbers& input : run.inputs) CHECK(read(caller, argument(k++)) == input);
    CHECK(store_ == weights_);
    std::vector<numbers> outputs;
    for (int k = p_.inputs.size; run.failed_at == never && k < p_.arguments(); ++k)
      outputs.push_back(read(caller, argument(k)));
    return outputs;
  }

 private:
  static constexpr std::byte spoilt{0xa5};

  static memory junk(std::int64_t bytes) {
    memory block(static_cast<std::size_t>(bytes), spoilt);
    return block;
  }

  static bool fail(frame& run, int number) {
    int earliest = run.failed_at.load(std::memory_order_relaxed);
    while (number < earliest && !run.failed_at.compare_exchange_weak(earliest, number, std::memory_order_relaxed)) {
    }
    return false;
  }

  [[nodiscard]] endpoint argument(int k) const { return {p_.buffers[k].value, k}; }

  memory& block_of(worker& w, const quiver::place& at) {
    switch (at.in) {
      case space::local: return w.local;
      case space::arena: return w.run->arena;
      case space::state: return state_;
      case space::store: return store_;
      case space::setup: return setup_;
      default: return w.run->arguments[static_cast<std::size_t>(at.argument)];
    }
  }

  void check_bounds() {
    frame run;
    begin(run, {});
    worker w = start(run);
    REQUIRE(std::ranges::all_of(p_.endpoints, [&](const endpoint& end) {
      const quiver::place at = p_.place_of(end);
      return at.in == space::literal ||
             (at.offset >= 0 && at.offset + p_.type(end.value).bytes() <= std::ssize(block_of(w, at)));
    }));
    REQUIRE(std::ranges::all_of(p_.steps, [&](const quiver::detail::step& s) {
      const auto& asks = p_.nodes[s.node].traits;
      return s.kind != quiver::detail::step_kind::compute || ((!asks.contiguous_inputs || in_a_row(w, s.inputs)) &&
                                                              (!asks.contiguous_outputs || in_a_row(w, s.outputs)));
    }));
  }

  bool in_a_row(worker& w, quiver::detail::rows ends) {
    const std::byte* next = nullptr;
    for (const endpoint& end : p_.endpoints[ends]) {
      if (!p_.type(end.value).is_tensor()) continue;
      const auto bytes = bytes_of(w, end);
      if (next != nullptr && next != bytes.data()) return false;
      next = bytes.data() + bytes.size();
    }
    return true;
  }

  std::span<std::byte> bytes_of(worker& w, const endpoint& end) {
    const quiver::place at = p_.place_of(end);
    return {block_of(w, at).data() + at.offset, static_cast<std::size_t>(p_.type(end.value).bytes())};
  }

  [[nodiscard]] std::size_t size_of(const endpoint& end) const {
    return static_cast<std::size_t>(p_.type(end.value).tensor.shape.size());
  }

  numbers read(worker& w, const endpoint& end) {
    if (const quiver::place at = p_.place_of(end); at.in == space::literal)
      return {static_cast<std::uint32_t>(at.offset)};
    numbers found(size_of(end));
    const auto bytes = bytes_of(w, end);
    std::memcpy(found.data(), bytes.data(), bytes.size());  // a bool is the low byte
    return found;
  }

  void write(worker& w, const endpoint& end, std::span<const std::uint32_t> all) {
    const auto bytes = bytes_of(w, end);
    std::memcpy(bytes.data(), all.data(), bytes.size());
  }

  bool run_region(worker& w, int region) {  // NOLINT(misc-no-recursion)
    return std::ranges::all_of(p_.links[p_.region_steps[region]],
                               [&](int s) { return fire(w, s); });  // NOLINT(misc-no-recursion)
  }

  bool control(worker& w, const quiver::detail::step& s) {  // NOLINT(misc-no-recursion)
    const quiver::detail::node& n = p_.nodes[s.node];
    const auto holds = [&] { return read(w, p_.endpoints[s.inputs.first])[0] != 0; };
    if (n.op == opcode::branch) return run_region(w, n.regions.first + (holds() ? 0 : 1));
    while (run_region(w, n.regions.first)) {
      if (!holds()) return true;
      if (!run_region(w, n.regions.first + 1)) break;
    }
    return false;
  }

  bool compute(worker& w, const quiver::detail::step& s) {
    if (s.kind != quiver::detail::step_kind::copy && s.kind != quiver::detail::step_kind::compute) return true;
    const quiver::detail::node& n = p_.nodes[s.node];
    const auto in = p_.endpoints[s.inputs];
    const auto out = p_.endpoints[s.outputs];
    if (n.op == opcode::map) return map(w, n, in, out[0]), true;

    for (const endpoint& end : out) std::ranges::fill(bytes_of(w, end), spoilt);
    numbers all;
    for (const endpoint& end : in) std::ranges::copy(read(w, end), std::back_inserter(all));
    if (n.op == opcode::broadcast) all.resize(size_of(out[0]), all[0]);
    if (n.op == opcode::user && s.kind == quiver::detail::step_kind::compute) all = user_(all);
    for (std::size_t first = 0; const endpoint& end : out) {
      if (all.empty()) return false;
      write(w, end, std::span{all}.subspan(std::exchange(first, first + size_of(end))));
    }
    return true;
  }

  /// Element by element, so that a wrong overlap shows.
  void map(worker& w, const quiver::detail::node& n, quiver::detail::list<endpoint> in, const endpoint& out) {
    using enum quiver::detail::scalar_op;
    for (std::size_t i = 0; i < size_of(out); ++i) {
      numbers steps;
      for (const quiver::detail::instruction& step : p_.instructions[n.program]) {
        if (step.op == operand) {
          steps.push_back(read(w, in[step.a])[i % size_of(in[step.a])]);
        } else {
          const std::uint32_t a = steps[step.a];
          const std::uint32_t b = steps[step.b];
          steps.push_back(step.op == add ? a + b : step.op == multiply ? a * b : static_cast<std::uint32_t>(a < b));
        }
      }
      numbers all = read(w, out);
      all[i] = steps.back();
      write(w, out, all);
    }
  }

  const quiver::detail::plan& p_;
  user_kernel user_;
  memory state_;
  memory store_;
  memory setup_;
  memory weights_;  ///< what the store must stay
};

}  // namespace support
