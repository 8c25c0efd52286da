#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <quiver/io/onnx/messages.hpp>
#include <quiver/runtime/module.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file {

class scope;

/// An attribute's bytes, and the scope whose names they may use.
struct bound_attribute {
  std::string_view bytes;
  scope* written_in = nullptr;
};

/// The graph itself, or one call of a function.
struct frame {
  const opset_imports* opsets = nullptr;
  std::map<std::string_view, bound_attribute> attributes{};
};

/// The names of one graph or function. A name may be used before it is defined: the scheduler sorts the nodes.
class scope {
 public:
  const frame& call;  // NOLINT(*-ref-data-members)

  scope(const frame& of, graph_builder& b, faults& log) : call(of), b_(b), log_(log) {}

  /// For a subgraph, which sees the names around it.
  [[nodiscard]] scope inner() {
    scope made{call, b_, log_};
    made.outer_ = this;
    return made;
  }

  void reserve(std::size_t names) { values_.reserve(names); }
  [[nodiscard]] bool defines(std::string_view name) const { return values_.contains(name); }

  /// A function's input that its call leaves out is `none`.
  void define(std::string_view name, id value) {
    if (!name.empty() && !values_.emplace(name, value).second) log_.invalid("{} is defined twice", in_quotes(name));
  }

  /// `none` for what is left out.
  id find(std::string_view name) {
    if (name.empty()) return none;
    for (const scope* each = this; each != nullptr; each = each->outer_) {
      if (const auto found = each->values_.find(name); found != each->values_.end()) return found->second;
    }
    b_.at("name", location::nowhere());
    const id alias = b_.add_in(b_.region, opcode::view, {nothing}, {dynamic_type}, {0});
    awaited_.push_back({name, b_.name(alias, name.substr(0, name_limit))});
    return alias;
  }

  id require(std::string_view name) {
    const id value = find(name);
    return value == none ? (log_.invalid("{} is left out, and cannot be", in_quotes(name)), nothing) : value;
  }

  /// Connects the early uses of names, or leaves them to the scope around it.
  void close() {
    for (const early_use& one : awaited_) {
      if (const auto found = values_.find(one.name); found != values_.end() && found->second != none) {
        b_.g.operands[b_.producer(one.alias).inputs.first] = found->second;
      } else if (outer_ != nullptr) {
        outer_->awaited_.push_back(one);
      } else {
        return log_.invalid("{} is used and never defined", in_quotes(one.name));
      }
    }
  }

 private:
  struct early_use {
    std::string_view name;
    id alias = none;
  };

  graph_builder& b_;  // NOLINT(*-ref-data-members)
  faults& log_;       // NOLINT(*-ref-data-members)
  scope* outer_ = nullptr;
  std::unordered_map<std::string_view, id> values_;
  std::vector<early_use> awaited_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file
