#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include <quiver/io/codegen/constants.hpp>

namespace quiver::detail::inline QUIVER_ISA::codegen {

/// Which values the outputs need, by which call each is made, and how it is read.
class usage {
 public:
  struct entry {
    std::optional<dsl_call> call{};
    int readers = 0;
    bool captured = false;  ///< another region than its own reads it
  };

  std::optional<error> failed;

  usage(const fixed_graph& of, const constant_writer& constants)
      : fixed_(of), g_(of.g()), entries_(static_cast<std::size_t>(g_.values.size)), origins_(g_.values.size, none) {
    for (id value = 0; value < g_.values.size; ++value) {
      std::optional<dsl_call>& call = at(value).call;
      if (!constants.has(value)) call = call_finder{of}(value);
      origins_[value] = call && call->pattern == unchanged ? origins_[call->arguments[0]] : value;
    }
    for (const id output : of.outputs) {
      if (!of.is_empty(output)) read(output, run_region);
    }
    for (id current = g_.nodes.size - 1; current >= 0; --current) {
      const node& n = g_.nodes[current];
      if (!constants.has(n.outputs.count > 0 ? n.outputs.first : nothing) || n.regions.count > 0) visit(n);
    }
  }

  /// The first value with the same type and elements in the generated code. Only those have readers.
  [[nodiscard]] id origin(id value) const { return origins_[value]; }
  const entry& operator[](id value) const { return entries_[static_cast<std::size_t>(value)]; }

  /// The numbers of the results of a branch or a loop that are written: those that are read, and all that a loop needs.
  [[nodiscard]] ids results_of(const node& n) const {
    ids kept;
    bool any = false;
    for (int k = 0; k < rt::results_of(g_, n); ++k) {
      const id value = n.outputs.first + k;
      if (fixed_.is_empty(value)) continue;
      any = any || (*this)[value].readers > 0;
      if ((*this)[value].readers > 0 || (n.op == opcode::loop && g_.type(value).kind == type_kind::numeric))
        kept.push(k);
    }
    return any ? kept : ids{};
  }

  [[nodiscard]] id initial(const node& loop, int k) const { return g_.input(g_.producer(g_.input(loop, k)), 0); }

 private:
  entry& at(id value) { return entries_[static_cast<std::size_t>(value)]; }

  void refuse(const node& n, std::string_view cause) {
    if (!failed) failed = rt::fault_at(g_, n, errc::unsupported, cause);
  }

  void read(id value, id region) {
    const id same = origin(value);
    ++at(same).readers;
    at(same).captured = at(same).captured || g_.producer(same).region != region;
  }

  void visit(const node& n) {
    if (n.regions.count > 0) return visit_control(n);
    for (id value = n.outputs.first; value < n.outputs.first + n.outputs.count; ++value) {
      const entry& own = at(value);
      if (own.readers == 0 || n.op == opcode::input || n.op == opcode::carry) continue;
      if (!own.call) return refuse(n, fmt::format("a static graph has no such {} as this", n.label));
      for (const id argument : values_in(*own.call)) {
        if (fixed_.is_empty(argument))
          refuse(n, "it takes a tensor with no elements, which a static graph cannot have");
        read(argument, n.region);
      }
    }
  }

  void visit_control(const node& n) {
    const ids kept = results_of(n);
    if (kept.size == 0) return;
    const bool is_loop = n.op == opcode::loop;
    is_loop ? read(rt::yielded(g_, n, 0, 0), n.regions.first) : read(g_.input(n, 0), n.region);
    for (const int k : kept) {
      if (is_loop) read(initial(n, k), n.region);
      for (int r = is_loop ? 1 : 0; r < n.regions.count; ++r) read(rt::yielded(g_, n, r, k), n.regions.first + r);
    }
  }

  const fixed_graph& fixed_;  // NOLINT(*-ref-data-members)
  const graph& g_;            // NOLINT(*-ref-data-members)
  std::vector<entry> entries_;
  ids origins_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::codegen
