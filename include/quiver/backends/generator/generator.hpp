#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include <quiver/backends/generator/launch.hpp>
#include <quiver/ir/graph.hpp>
#include <quiver/runtime/device_plan.hpp>

// Writes a device's kernels from the primitives.

namespace quiver::detail::inline QUIVER_ISA::generator {

/// Why it has no kernel for a node, or null: an answer for `device_driver::lacks`. Branches and loops are the back
/// end's business, and it has nothing against them.
const char* lacks(const dialect& target, const graph& g, const node& n);

/// For a step that computes or copies; `g` is its plan's. They must run in order. There may be none.
std::vector<launch> launches_of(const dialect& target, const graph& g, const rt::device_step& step);

/// Applies the epilogue of a `matmul` or a `conv` that has one, to the sums that a library has left in its output.
launch epilogue_of(const dialect& target, const graph& g, const rt::device_step& step);

/// What every kernel needs before it.
std::string preamble(const dialect& target);

/// The distinct kernels of a plan, as one text to compile.
class source {
 public:
  explicit source(const dialect& target) : text_(preamble(target)) {}

  /// Returns the kernel's position in `names`.
  std::size_t add(const kernel& one) {
    const auto [at, fresh] = positions_.try_emplace(one.name, names_.size());
    if (fresh) {
      names_.push_back(one.name);
      text_ += one.text;
    }
    return at->second;
  }

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

 private:
  std::string text_;
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> positions_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::generator
