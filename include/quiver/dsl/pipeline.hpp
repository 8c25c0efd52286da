#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <quiver/actors/kept.hpp>
#include <quiver/actors/parallel_engine.hpp>
#include <quiver/actors/weight_cell.hpp>
#include <quiver/core/float_mode.hpp>
#include <quiver/core/platform.hpp>
#include <quiver/dsl/argument_actors.hpp>
#include <quiver/dsl/data_prepare.hpp>
#include <quiver/dsl/fields.hpp>
#include <quiver/dsl/program.hpp>
#include <quiver/dsl/run.hpp>
#include <quiver/exec/message_check.hpp>

namespace quiver::detail::inline QUIVER_ISA {

/// The `Steps` of a compiled graph's stream: its weights, its state, and for each step in flight its own arguments and
/// arena.
template <class Source, class Watchers,
          class Inputs = std::make_integer_sequence<int, program<Source>::plan.inputs.size>,
          class Outputs = std::make_integer_sequence<int, program<Source>::plan.output_names.size>>
class pipeline;

template <class Source, class Watchers, int... I, int... O>
class pipeline<Source, Watchers, std::integer_sequence<int, I...>, std::integer_sequence<int, O...>> {
 public:
  using staged_program = program<Source, Watchers::mode(strategy::pipeline)>;
  using store = kept<program<Source>, space::store>;
  using outputs = std::tuple<typename output_of<staged_program, O>::type...>;

  pipeline(std::size_t places, pool& workers, std::shared_ptr<const store> weights, Watchers watchers)
      : context_{{watchers, 0}, &workers}, weights_(std::move(weights)), slots_(places), errors_(places) {
    for (slot& one : slots_) {
      step_frame first;
      first.arena = one.arena.data();
      (output<O>::connect(first, std::get<O>(one.outputs)), ...);
      temporaries<staged_program>::prepare(first);
    }
    reset_state<program<Source>>(state_.data(), weights_.current());
  }

  static constexpr std::size_t stage_count() { return staged_program::plan.tasks.size; }

  /// The steps before `finished` have ended.
  void adopt(std::shared_ptr<const store> weights, std::int64_t finished) {
    weights_.offer(std::move(weights), finished);
  }

  /// Copies or moves the inputs of step `number` into its slot.
  template <class... Arguments>
  result<> fill(std::int64_t number, Arguments&&... given) {
    using ports = typename traced<Source>::input_ports;
    static_assert(sizeof...(Arguments) == std::tuple_size_v<ports>, "quiver: push takes one argument for each input");
    const auto bind_all = [&]<class... Each>(Each&&... each) {
      return begin(number, detail::bind<typename source<I>::type, true, I>(std::forward<Each>(each))...);
    };
    return std::apply(bind_all, spread(ports{}, std::forward<Arguments>(given)...));
  }

  bool has_failed(std::int64_t /*number*/) { return can_fail && oldest_->failed; }

  /// The error of a step that has failed, which its slot then forgets.
  error take_error(std::int64_t /*number*/) {
    slot& own = retire_oldest();
    own.failed = false;
    return std::exchange(error_of(own), std::nullopt).value();  // NOLINT(*-unchecked-optional-access)
  }

  /// Hands over the outputs of a step that has succeeded.
  template <class... Arguments>
  result<> deliver(std::int64_t /*number*/, Arguments&&... wanted) {
    using ports = typename traced<Source>::output_ports;
    static_assert(sizeof...(Arguments) == std::tuple_size_v<ports>, "quiver: pop takes one argument for each output");
    const auto bind_all = [&]<class... Each>(Each&&... each) {
      return end(detail::bind<typename output<O>::type, false, O>(std::forward<Each>(each))...);
    };
    return std::apply(bind_all, spread(ports{}, std::forward<Arguments>(wanted)...));
  }

  /// A `stage_executor::runner`.
  static void run(void* self, std::size_t stage, std::atomic<std::int64_t>& done, std::int64_t end) noexcept {
    static constexpr auto all = functions(std::make_integer_sequence<int, stage_count()>{});
    [[maybe_unused]] const float_mode_of<staged_program> mode{};
    all[stage](*static_cast<pipeline*>(self), done, end);
  }

 private:
  using prepare = data_prepare_actor<staged_program>;
  static constexpr bool can_fail = staged_program::plan.can_fail();

  template <int Number>
  using source = data_source_of<staged_program, Number>;
  template <int Number>
  using output = output_of<staged_program, Number>;

  template <index LocalBytes>
  using frame_with = frame<LocalBytes, staged_program::plan.arguments(), ~std::uint64_t{}, pooled<Watchers>>;
  using step_frame = frame_with<0>;

  /// Only what differs between steps: every stage brings it into its thread's cache.
  struct alignas(line_bytes) slot {
    std::array<std::byte, std::size_t{staged_program::plan.bytes.arena}> arena;
    std::byte* weights = nullptr;
    index length = 0;
    bool failed = false;
    std::tuple<typename source<I>::queued...> inputs;
    std::tuple<typename output<O>::queued...> outputs;
  };

  /// Each stage signals the next.
  static std::vector<signal> chain() {
    std::vector<signal> all;
    for (int stage = 1; std::cmp_less(stage, stage_count()); ++stage) all.push_back({stage - 1, stage});
    return all;
  }

  static slot* after(slot* own, std::span<slot> ring) { return own == &ring.back() ? ring.data() : own + 1; }
  std::optional<error>& error_of(const slot& own) { return errors_[static_cast<std::size_t>(&own - slots_.data())]; }

  QUIVER_INLINE result<> begin(std::int64_t number, auto&&... bound) {
    slot& own = *to_fill_;
    step_frame prepared;
    const step_memory memory{own.arena.data(), state_.data(), weights_.current(number)};
    const auto connect = [&] { (source<I>::connect(prepared, bound, std::get<I>(own.inputs)), ...); };
    if (failure failed; !prepare::fire(prepared, memory, failed, connect, bound...)) return failed.take();
    own.weights = prepared.store;
    own.length = prepared.length;
    to_fill_ = after(&own, slots_);
    return {};
  }

  QUIVER_INLINE result<> end(auto&&... bound) {
    slot& own = *oldest_;
    if (failure failed; !prepare::fit(prepare::inputs, own.length, failed, bound...)) return failed.take();
    (output<O>::fire(bound, std::get<O>(own.outputs)), ...);
    retire_oldest();
    return {};
  }

  QUIVER_INLINE slot& retire_oldest() {
    slot& own = *std::exchange(oldest_, after(oldest_, slots_));
    (std::get<I>(own.inputs).release(), ...);
    return own;
  }

  template <class Members>
  QUIVER_INLINE void fire(slot& own, std::int64_t number) {
    frame_with<staged_program::plan.bytes.local> frame;
    frame.arena = own.arena.data();
    frame.state = state_.data();
    frame.store = own.weights;
    frame.length = own.length;
    frame.context = context_;
    frame.context.sequence = number;
    ((frame.arguments[I] = std::get<I>(own.inputs).address()), ...);
    ((frame.arguments[prepare::inputs + O] = std::get<O>(own.outputs).address()), ...);
    failure failed;
    frame.failed = &failed;
    if (!fire_and_catch<Members>(frame, [] {})) [[unlikely]] {
      error_of(own) = temporaries<staged_program>::abandon(frame, failed, frame.current);
      own.failed = true;
    }
  }

  template <int Stage>
  static void run_stage(pipeline& self, std::atomic<std::int64_t>& done, std::int64_t end) noexcept {
    constexpr rows steps = staged_program::plan.tasks[Stage].steps;
    const std::span<slot> slots = self.slots_;
    std::int64_t number = done.load(std::memory_order_relaxed);
    for (slot* own = &slots[static_cast<std::size_t>(number) % slots.size()]; number < end; own = after(own, slots)) {
      if (const message_check<>::firing checked{self.messages_, Stage, number}; !(can_fail && own->failed))
        self.template fire<sequence<staged_program, steps.first, steps.count>>(*own, number);
      done.store(++number, std::memory_order_release);
    }
  }

  template <int... K>
  static constexpr auto functions(std::integer_sequence<int, K...> /*stages*/) {
    using stage = void (*)(pipeline&, std::atomic<std::int64_t>&, std::int64_t) noexcept;
    return std::array<stage, sizeof...(K)>{run_stage<K>...};
  }

  pooled<Watchers> context_;
  weight_cell<store> weights_;
  kept<program<Source>, space::state> state_;
  std::vector<slot> slots_;
  std::vector<std::optional<error>> errors_;
  message_check<> messages_{stage_count(), chain()};

  // Steps come and go in order, which spares each a division.
  alignas(line_bytes) slot* to_fill_ = slots_.data();
  alignas(line_bytes) slot* oldest_ = slots_.data();
};

}  // namespace quiver::detail::inline QUIVER_ISA
