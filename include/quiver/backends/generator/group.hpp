#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/backends/generator/launch.hpp>
#include <quiver/backends/generator/scalars.hpp>
#include <quiver/core/digest.hpp>
#include <quiver/plan/group_launches.hpp>

// One launch for several kernels. Each is a function of its block and its thread, which the blocks of its share call.

namespace quiver::detail::inline QUIVER_ISA::generator {

/// A processor runs a group's block as one thread, whose innermost loop is over a member's and fills the vectors.
inline launch_needs needs_of(const dialect& target, const std::vector<launch>& all) {
  constexpr double slots_in_a_unit = 8;  // blocks of 256 light threads
  if (all.size() != 1) return {"it is several launches"};
  const launch& one = all[0];
  const auto operands = static_cast<int>(one.operands.size());
  if (target.vector_lanes > 0)
    return {one.kernel.shared_bytes > 0 ? "its threads wait for each other" : nullptr, one.blocks, 1, operands};
  const auto part_of_unit = [](index used, index there) {
    return static_cast<double>(used) / static_cast<double>(there);
  };
  const double slots = slots_in_a_unit * std::max({part_of_unit(one.threads, 2048),
                                                   part_of_unit(one.kernel.registers * one.threads, target.registers),
                                                   part_of_unit(one.kernel.shared_bytes, 2 * target.shared_bytes)});
  return {
      nullptr, one.blocks, one.threads, operands, one.kernel.shared_bytes, one.kernel.registers, std::max(slots, 1.)};
}

class group_writer {
 public:
  group_writer(const dialect& target, std::span<const launch> members) : target_(target) {
    for (const launch& one : members) {
      const bool fixes = one.kernel.shared_bytes > 0;
      if (target.vector_lanes == 0 && (fixes || made_.kernel.shared_bytes == 0))
        made_.threads = fixes ? one.threads : std::max(made_.threads, one.threads);
      made_.kernel.shared_bytes = std::max(made_.kernel.shared_bytes, one.kernel.shared_bytes);
      made_.kernel.registers = std::max(made_.kernel.registers, one.kernel.registers);
    }
  }

  /// Each block of the share takes an even part of the member's. The last barrier frees the shared memory.
  void add(const launch& member, block_range share) {
    std::string arguments;
    for (const rt::device_operand& operand : member.operands) arguments += argument(operand) + ", ";
    made_.blocks = std::max(made_.blocks, share.first + share.count);
    made_.kernel.members.emplace(member.kernel.name + "_block", member.kernel.as_member);
    const auto call = [&](const char* thread) {
      return fmt::format("{}_block({}block, {}, shared);", member.kernel.name, arguments, thread);
    };
    const std::string turn = member.kernel.shared_bytes > 0 ? call("THREAD") + " BARRIER;"
                                                            : fmt::format("for (int t = {}; t < {}; t += {}) {}",
                                                                          made_.threads == 1 ? "0" : "THREAD",
                                                                          member.threads, made_.threads, call("t"));
    const std::string blocks =
        share.count == member.blocks
            ? fmt::format("const i64 block = slot - {}; {}", share.first, turn)
            : fmt::format(
                  "for (i64 block = (slot - {0}) * {2} / {1}; block < (slot - {0} + 1) * {2} / {1}; ++block) {{ {3} }}",
                  share.first, share.count, member.blocks, turn);
    body_ += fmt::format("if (slot >= {} && slot < {}) {{ {} }}\n", share.first, share.first + share.count, blocks);
  }

  launch finish() && {
    const index words = made_.kernel.shared_bytes / 8;
    const std::string rest = fmt::format(
        "({}) {{\n{}\nconst i64 slot = BLOCK;\n{}}}\n", fmt::join(parameters_, ", "),
        words > 0 ? fmt::format("SHARED u64 shared[{}];", words) : "IN_SHARED u64* const shared = 0;", body_);
    made_.kernel.name = fmt::format("group_{:016x}", digest{}.add(rest).add(fmt::to_string(made_.threads)).value);
    made_.kernel.text = fmt::format("KERNEL({})\n{}{}", made_.threads, made_.kernel.name, rest);
    return std::move(made_);
  }

 private:
  /// Adds a parameter, and returns it as a member takes it.
  std::string argument(const rt::device_operand& operand) {
    std::string name = fmt::format("x{}", made_.operands.size());
    made_.operands.push_back(operand);
    if (operand.base == rt::device_base::literal) return parameters_.push_back("u64 " + name), name;
    if (target_.language == language::cuda)
      return parameters_.push_back(fmt::format("{}* {}", type_name(operand.type.dtype), name)), name;
    parameters_.push_back(fmt::format("global u8* {0}_base, u64 {0}_offset", name));
    return fmt::format("{0}_base, {0}_offset", name);
  }

  const dialect& target_;  // NOLINT(*-ref-data-members)
  launch made_;
  std::vector<std::string> parameters_;
  std::string body_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::generator
