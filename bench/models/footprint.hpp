#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <optional>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "measure.hpp"
#include "workload.hpp"

/// What a process pays that loads a model and makes one pass.
struct footprint {
  double load_ms = 0;        ///< from the file's name to the first result
  double first_pass_ms = 0;  ///< the pass after that, in which other shapes are new
  double peak_mib = 0;       ///< resident

  /// Measures a child process. That starts with this one's memory, so this one must be small, and have no threads.
  template <class Side>
  static footprint of(const std::filesystem::path& folder, int threads) {
    std::array<int, 2> ends{};
    std::fflush(stdout);
    const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
    if (child < 0) fail("cannot start a process");
    if (child == 0) std::_Exit(report<Side>(folder, threads, ends[1]) ? 0 : 1);
    close(ends[1]);
    footprint found;
    const bool told = read(ends[0], &found, sizeof found) == sizeof found;
    close(ends[0]);
    rusage usage{};
    if (wait4(child, nullptr, 0, &usage) != child || !told) fail("the process that ran it failed");
    found.peak_mib = static_cast<double>(usage.ru_maxrss) / 1024;  // NOLINT(*-union-access)
    return found;
  }

 private:
  template <class Side>
  static bool report(const std::filesystem::path& folder, int threads, int to) try {
    const workload work{folder};
    const auto milliseconds = [](const auto& run) { return bench::contestant{"", run}.time(1) / 1e6; };
    std::optional<Side> side;
    footprint found;
    found.load_ms = milliseconds([&] {
      side.emplace(work, threads);
      side->run(side->inputs_of(work.samples[0]));
    });
    found.first_pass_ms = milliseconds([&] { work.pass(*side); });
    return write(to, &found, sizeof found) == sizeof found;
  } catch (const std::exception& failure) {
    fmt::print(stderr, "{}\n", failure.what());
    return false;
  }
};
