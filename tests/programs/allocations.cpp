// No run allocates, locks or makes a system call: not the first, not one that fails, and not a reset or a restore.
// On a pool, in a stream and under the passive observers, none allocates or locks.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <quiver/observers.hpp>
#include <quiver/stream.hpp>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SANITIZED
#endif
#endif

namespace {

namespace qv = quiver;

constexpr int skipped = 77;
std::atomic<int> forbidden_calls;  // NOLINT(*-non-const-global-variables)

using block = qv::tensor<float, qv::up_to(16), 2>;

constexpr qv::graph net = [](qv::builder& g, qv::value<block> x, qv::value<int> row) {
  const auto filtered = qv::tanh(qv::causal_conv<{.dilation = 4}>(x, g.weight<qv::tensor<float, 300, 2, 3>>("filter")));
  const auto level = g.state<qv::tensor<float, 300>>("level");
  const auto [last, peaks] = qv::scan(level.read(), filtered, [&](auto before, auto frame) {
    const auto next = qv::softmax(qv::matmul(before + frame, g.weight<qv::tensor<float, 300, 300>>("mix")));
    return std::tuple{qv::cond(qv::sum(frame) > 0, [&] { return next; }, [&] { return before; }), qv::max(next)};
  });
  level.write(last);
  const auto check = [](float v) -> qv::result<float> {
    if (v > 1) return qv::error{"a probability over 1"};
    return v;
  };
  return std::tuple{peaks, qv::apply(check, qv::gather(last, row).named("pick"))};
};

using wide = qv::tensor<float, 65'536>;

// Two arms, of which one is large enough to split and the other can fail.
constexpr qv::graph arms = [](qv::builder&, qv::value<wide> x, qv::value<int> n) {
  const auto check = [](int k) -> qv::result<int> {
    if (k % 4 == 3) return qv::error{"unlucky"};
    return k;
  };
  return std::tuple{qv::apply([](const wide& y) noexcept { return y[0]; }, qv::tanh(x)), qv::apply(check, n)};
};

/// Whether the runs on a pool are right, with no forbidden call on any thread.
bool quiet_on_a_pool() {
  constexpr int steps = 100;  // `automatic` settles before the end
  const auto model = qv::compile(arms).value();
  qv::pool workers{2};
  qv::profiler profile;
  qv::recorder latest{8};
  qv::trace timeline{64};
  auto chosen = model.instantiate(qv::automatic<2>{workers, [](const qv::estimate&) { return qv::choice::by_trial; }});
  auto observed = model.instantiate(qv::dynamic_parallel{workers}, profile, latest, timeline);
  qv::stream stream{model, workers, 3};
  static const wide x{20};

  forbidden_calls = 0;
  int succeeded = 0;
  for (int k = 0; k < steps + 2; ++k) {
    float y = 0;
    int n = 0;
    const auto tally = [&](const auto& outcome) { succeeded += outcome && std::exchange(y, 0) > 0.99F ? 1 : 0; };
    if (k < steps) {
      tally(chosen.run(x, k, y, n));
      tally(observed.run(x, 0, y, n));  // the recorder's report of a failure does allocate
      stream.push(x, k).value();
    }
    if (k >= 2) tally(stream.pop(y, n));
  }
  return forbidden_calls == 0 && succeeded == steps + 2 * (steps * 3 / 4) && timeline.dropped() > 0;
}

/// From here on, any system call but the one to exit kills the process.
bool forbid_system_calls() {
  std::array<sock_filter, 4> steps{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                    {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_exit_group},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_KILL_PROCESS}}};
  const sock_fprog program{steps.size(), steps.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

#if !defined(SANITIZED) && !defined(__SANITIZE_ADDRESS__) && defined(__GLIBC__)
// NOLINTBEGIN: these stand in for the C library's functions, under its names
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t size) noexcept { return ++forbidden_calls, __libc_malloc(size); }
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return ++forbidden_calls, __libc_memalign(alignment, size);
}
int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept { return ++forbidden_calls, pthread_mutex_trylock(mutex); }
}
// NOLINTEND
#endif

int main() {
  qv::weights weights;
  weights.set("filter", std::vector<float>(1800, 0.1F), {300, 2, 3}).value();
  weights.set("mix", std::vector<float>(90'000, 0.01F), {300, 300}).value();
  const auto model = qv::compile(net, weights).value();

  forbidden_calls = 0;
  auto saved = model.instantiate().snapshot();
  if (forbidden_calls == 0) return std::puts("allocations cannot be counted in this build"), skipped;
  if (!quiet_on_a_pool()) return std::puts("a run on a pool allocated, locked or went wrong"), 1;
  if (!forbid_system_calls()) std::puts("system calls cannot be watched here, so only allocations and locks are");

  forbidden_calls = 0;
  using sizes = qv::model_of<net>;
  alignas(sizes::alignment) static std::array<std::byte, sizes::arena_bytes> arena;
  alignas(sizes::alignment) static std::array<std::byte, sizes::state_bytes> state;
  auto instance = model.instantiate(arena, state).value();

  const std::array<float, 32> x{1, 2, 3};
  std::array<float, 16> peaks{};
  float picked = 0;
  bool right = true;
  for (std::size_t frames = 0; frames <= 16; ++frames) {
    const auto run = [&](int row) {
      return instance.run(std::span{x}.first(2 * frames), row, std::span{peaks}.first(frames), picked);
    };
    right =
        right && run(7) && run(300).error().node() == "pick" && !instance.run(x, 0, std::span{peaks}.first(3), picked);
    instance.snapshot(saved);
    instance.reset();
    instance.restore(saved);
  }
  _exit(!right || picked <= 0 ? 2 : forbidden_calls > 0 ? 1 : 0);
}
