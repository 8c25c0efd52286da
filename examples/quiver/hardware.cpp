// flags: -O0

#include "hardware.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/calibration.hpp>
#include <quiver/exec/processors.hpp>
#include <quiver/execution_plan.hpp>
#if defined(QUIVER_WITH_CUDA)
#include <quiver/cuda.hpp>
#endif
#if defined(QUIVER_WITH_ONEDNN)
#include <quiver/onednn.hpp>
#endif
#if defined(QUIVER_WITH_OPENCL)
#include <quiver/opencl.hpp>
#endif

#include "terminal.hpp"

namespace qv = quiver;
namespace rt = quiver::runtime;

namespace {

/// Its functions are null if the program was built without it.
struct back_end {
  qv::device kind;
  std::vector<rt::device_info> (*list)() = nullptr;
  qv::result<rt::accelerator> (*open)(const rt::device_options&) = nullptr;
};

constexpr std::array back_ends{
#if defined(QUIVER_WITH_CUDA)
    back_end{qv::device::cuda, qv::cuda::devices, [](const rt::device_options& how) { return qv::cuda::open(how); }},
#else
    back_end{qv::device::cuda},
#endif
#if defined(QUIVER_WITH_OPENCL)
    back_end{qv::device::opencl, qv::opencl::devices,
             [](const rt::device_options& how) { return qv::opencl::open(how); }},
#else
    back_end{qv::device::opencl},
#endif
};

/// Null if the program was built without it.
std::shared_ptr<const rt::delegate> onednn() {
#if defined(QUIVER_WITH_ONEDNN)
  return qv::onednn::delegate();
#else
  return nullptr;
#endif
}

std::string all_that_was_found() {
  std::vector<std::string> found{"cpu"};
  for (const back_end& each : back_ends) {
    if (each.list == nullptr) continue;
    for (const rt::device_info& one : each.list())
      found.push_back(fmt::format("{}:{} ({})", qv::name_of(each.kind), one.number, one.name));
  }
  return fmt::to_string(fmt::join(found, ", "));
}

}  // namespace

rt::options options_for(const request& asked) {
  rt::options made{.place = asked.place, .parallel_fusion = !asked.no_parallel_fusion, .op_by_op = asked.op_by_op};
  if (!asked.plan.empty()) made.plan = qv::load_execution_plan(asked.plan).value();
  if (!asked.calibration.empty()) made.costs = qv::load_calibration(asked.calibration).value();
  const auto is_named = [&](qv::device kind) {
    return asked.place.device == kind ||
           std::ranges::any_of(made.plan.rules, [&](const auto& rule) { return rule.place.device == kind; });
  };
  for (const back_end& each : back_ends) {
    const bool needed = is_named(each.kind);
    if (!needed && (!is_named(qv::device::automatic) || each.list == nullptr || each.list().empty())) continue;
    const auto opened = each.open != nullptr
                            ? each.open({.number = asked.place.device == each.kind ? asked.device_number : 0})
                            : qv::error{qv::errc::no_device, "this program was built without it"};
    if (!opened) {
      throw std::runtime_error{fmt::format("cannot use {}: {}. The devices here are: {}", qv::name_of(each.kind),
                                           opened.error().cause(), all_that_was_found())};
    }
    made.devices.push_back(*opened);
  }
  if (!asked.delegate.empty()) {
    made.delegates.push_back(onednn());
    if (made.delegates.back() == nullptr) throw std::runtime_error{"this program was built without oneDNN"};
  }
  return made;
}

void list_devices(const request& /*asked*/) {
  const qv::instruction_set picked = rt::kernel_instruction_set();
  const bool carried = picked != qv::detail::own_instruction_set;
  fmt::print("{:10}{} threads, with kernels for {}{}\n", "cpu", qv::detail::usable_processors(),
             carried ? fmt::format("{}, in a program for ", name_of(picked)) : "", QUIVER_SPELL(QUIVER_ISA));
  for (const back_end& each : back_ends) {
    const std::vector<rt::device_info> found = each.list != nullptr ? each.list() : std::vector<rt::device_info>{};
    if (found.empty())
      fmt::print("{:10}{}\n", qv::name_of(each.kind), each.list != nullptr ? "none found" : "not in this build");
    for (const rt::device_info& one : found) {
      fmt::print("{:10}{}, {:.1f} GiB, {}\n", fmt::format("{}:{}", qv::name_of(each.kind), one.number),
                 one_line(one.name), static_cast<double>(one.memory_bytes) / (1U << 30U), one_line(one.driver));
    }
  }
  fmt::print("{:10}{}\n", "onednn", onednn() != nullptr ? "a delegate for the cpu" : "not in this build");
}

void calibrate(const request& asked) {
  const rt::options hardware = options_for(asked);
  const rt::cost_models all = [&] {
    const progress line{"measuring"};
    return qv::calibrate(rt::all_kernels(), hardware.devices).value();
  }();
  for (const auto& [kind, costs] : all) {
    fmt::print("{:8}{:.0f} ns a launch, {:.1f} GFLOP/s, {:.1f} GB/s from memory and {:.1f} from the cache\n",
               qv::name_of(kind), costs.launch_nanoseconds, costs.operations_a_nanosecond, costs.bytes_a_nanosecond,
               costs.cached_bytes_a_nanosecond);
  }
  const bool as_header = asked.output.extension() == ".hpp" || asked.output.extension() == ".h";
  (as_header ? qv::save_calibration_header(asked.output, all.at(qv::device::cpu))
             : qv::save_calibration(asked.output, all))
      .value();
}
