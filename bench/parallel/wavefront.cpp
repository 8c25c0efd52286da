// How small a task can be for two threads to gain on a 32x32 wavefront.

#include <array>
#include <cstddef>

#include "peer_graphs.hpp"
#include "races.hpp"
#include "sized_work.hpp"

namespace {

namespace qv = quiver;
using bench::word;

constexpr const auto& edges = bench::wavefront<bench::side>;

}  // namespace

void race_wavefronts(stadium& at) {
  const auto model = qv::compile(bench::in_quiver<edges, bench::sized_work>).value();
  qv::pool crowd{8};
  auto serial = model.instantiate();
  auto lanes = model.instantiate(qv::static_parallel<2>{at.workers});
  auto stealing = model.instantiate(qv::dynamic_parallel{at.workers});
  auto crowded = model.instantiate(qv::dynamic_parallel{crowd});
  bench::taskflow_dag peer{edges, bench::sized_work};

  fmt::print("32x32 wavefront: the gain over a serial run, by the ns of a task\n{:>8}{:>9}{:>9}{:>9}{:>14}{:>10}\n",
             "task", "static", "dynamic", "auto", "dynamic on 8", "Taskflow");
  std::array<word, 5> y{};
  const auto runs = [&](const char* name, auto& instance, word& to) {
    return bench::contestant{name, [&] { instance.run(bench::input, to).value(); }};
  };
  const bench::contestant in_taskflow{"Taskflow", [&] { at.taskflow.corun(peer.tasks); }};
  for (const int size : {4, 12, 24, 48, 72, 96, 144, 192, 288, 384, 768}) {
    bench::task_size = size;
    auto automatic = model.instantiate(qv::automatic<2>{at.workers});
    while (automatic.chosen() == qv::choice::by_trial) automatic.run(bench::input, y[3]).value();
    const auto times =
        bench::take_turns({.name = "", .rounds = 21},
                          {runs("serial", serial, y[0]), runs("static", lanes, y[1]), runs("dynamic", stealing, y[2]),
                           runs("automatic", automatic, y[3]), runs("on 8", crowded, y[4]), in_taskflow});
    const auto gain = [&](std::size_t k) { return bench::median(times[0]) / bench::median(times[k]); };
    fmt::print("{:8.0f}{:9.2f}{:9.2f}{:9.2f}{:14.2f}{:10.2f}\n", bench::median(times[0]) / edges.size(), gain(1),
               gain(2), gain(3), gain(4), gain(5));
    const word expected = bench::expected_of(edges, bench::sized_work);
    at.report.check("the wavefront", y == std::array{expected, expected, expected, expected, expected} &&
                                         peer.values.back() == expected);
  }

  bench::task_size = 96;
  fmt::print("the wavefront, with tasks of the sixth size\n");
  bench::print_tails(10'000, {runs("serial", serial, y[0]), runs("static", lanes, y[1]),
                              runs("dynamic", stealing, y[2]), in_taskflow});
}
