#pragma once

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/backends/cuda/own_kernels.hpp>

// A node of a graph costs about a microsecond, which is more than a kernel of one block usually takes. A barrier orders
// all that a block does, so such kernels can run in turn as one.

namespace quiver::detail::inline QUIVER_ISA::cu {

inline bool is_one_block(const action& one) {
  return !one.library && one.function == nullptr && one.launch.blocks == 1 && one.launch.kernel.members.empty();
}

/// Kernels of one block that will be one kernel.
class chain {
 public:
  explicit chain(const generator::dialect& target) : target_(target) {}

  /// A kernel with barriers of its own needs every thread of the block to reach them.
  [[nodiscard]] bool takes(const generator::launch& next) const {
    const int threads = std::max(threads_, next.threads);
    return members_.size() < most_members && (shared_bytes_ == 0 || threads_ == threads) &&
           (next.kernel.shared_bytes == 0 || next.threads == threads) &&
           shared_bytes_ + next.kernel.shared_bytes <= target_.shared_bytes &&
           std::cmp_less_equal(operands_.size() + next.operands.size(), target_.max_operands);
  }

  void add(generator::launch next) {
    threads_ = std::max(threads_, next.threads);
    shared_bytes_ += next.kernel.shared_bytes;
    operands_.insert(operands_.end(), next.operands.begin(), next.operands.end());
    members_.push_back(std::move(next));
  }

  /// Moves what it has to the end of `to`.
  void flush(actions& to) {
    if (!members_.empty()) to.push_back(members_.size() == 1 ? action{std::move(members_[0])} : joined());
    *this = chain{target_};
  }

 private:
  static constexpr std::size_t most_members = 32;

  /// One member's inputs are another's outputs, so none may be read through the cache that `APART` allows.
  static std::string as_function(const generator::kernel& member) {
    constexpr std::string_view promise = "APART ";
    std::string text = "FUNCTION void " + member.text.substr(member.text.find(member.name));
    for (std::size_t at = 0; (at = text.find(promise, at)) != std::string::npos;) text.erase(at, promise.size());
    return text;
  }

  [[nodiscard]] action joined() const {
    std::set<std::string> functions;
    std::vector<std::string> parameters;
    std::vector<std::string> turns;
    for (const generator::launch& one : members_) {
      functions.insert(as_function(one.kernel));
      std::vector<std::string> arguments;
      while (arguments.size() < one.operands.size()) {
        arguments.push_back(fmt::format("$::word{{x{}}}", parameters.size()));
        parameters.push_back(fmt::format("u64 x{}", parameters.size()));
      }
      const std::string guard = one.threads < threads_ ? fmt::format("if (THREAD < {}) ", one.threads) : "";
      turns.push_back(fmt::format("{}$::{}({});\n", guard, one.kernel.name, fmt::join(arguments, ", ")));
    }
    std::string rest = fmt::format("({}) {{\n{}}}", fmt::join(parameters, ", "), fmt::join(turns, "BARRIER;\n"));
    const std::string space = fmt::format("parts_{:016x}", digest{}.add(rest).value);
    for (std::size_t at = 0; (at = rest.find('$', at)) != std::string::npos;) rest.replace(at, 1, space);
    return kernel_of("chain", 1, threads_, operands_, rest,
                     fmt::format(R"(namespace {} {{
      struct word {{
        u64 bits;
        FUNCTION operator u64() const {{ return bits; }}
        template <class T> FUNCTION operator T*() const {{ return (T*)bits; }}
      }};
      {}}})",
                                 space, fmt::join(functions, "")));
  }

  generator::dialect target_;
  std::vector<generator::launch> members_;
  std::vector<rt::device_operand> operands_;
  int threads_ = 0;
  index shared_bytes_ = 0;
};

inline actions joined(const generator::dialect& target, actions work) {
  actions fewer;
  chain pending{target};
  for (action& one : work) {
    if (!is_one_block(one) || !pending.takes(one.launch)) pending.flush(fewer);
    if (is_one_block(one)) {
      pending.add(std::move(one.launch));
    } else {
      fewer.push_back(std::move(one));
    }
  }
  pending.flush(fewer);
  return fewer;
}

}  // namespace quiver::detail::inline QUIVER_ISA::cu
