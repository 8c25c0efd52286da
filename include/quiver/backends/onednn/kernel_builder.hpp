#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <quiver/backends/onednn/chains.hpp>
#include <quiver/backends/onednn/kernel.hpp>

namespace quiver::detail::inline QUIVER_ISA::dnn {

/// Divides a kernel's scratch among what its primitives pass on, in their order.
class scratch_planner {
 public:
  /// For the launches from `first` to `last`.
  place take(index bytes, std::size_t first, std::size_t last) {
    auto found = std::ranges::find_if(slots_, [&](const slot& one) { return one.until < first && one.bytes >= bytes; });
    if (found == slots_.end()) found = slots_.insert(found, {size(), round_up(bytes, line_bytes)});
    found->until = last;
    return {place::kind::scratch, static_cast<std::size_t>(found->offset)};
  }

  [[nodiscard]] index size() const { return slots_.empty() ? 0 : slots_.back().offset + slots_.back().bytes; }

 private:
  struct slot {
    index offset = 0;
    index bytes = 0;
    std::size_t until = 0;
  };

  std::vector<slot> slots_;
};

inline windows windows_of(const offered_node& n) {
  const auto pair = [&](std::string_view name, std::size_t first = 0, index less = 0) {
    const auto all = n.attributes.get<runtime::attributes::integers>(name);
    return shape{all[first] - less, all[first + 1] - less};
  };
  return {pair("window"), pair("strides"), pair("dilations", 0, 1), pair("pads"), pair("pads", 2)};
}

/// A tensor as an image or a matrix, in oneDNN's order of axes. Its second is our last.
inline shape axes_of(const tensor_type& type, bool image) {
  const shape& own = type.shape;
  return image ? shape{own[0], own[3], own[1], own[2]} : shape{own.size() / own[own.rank - 1], own[own.rank - 1]};
}

/// Makes a primitive of each chain of a part.
class kernel_builder {
 public:
  explicit kernel_builder(runtime::delegated_part& part)
      : part_(part), chains_(chains_of(part.nodes)), homes_(part.nodes.size()), last_use_(part.nodes.size()) {}

  result<runtime::delegated_kernel> run() && {
    find_last_uses();
    kernel made{dnnl_.engine};
    for (std::size_t turn = 0; turn < chains_.size() && !dnnl_.failed(); ++turn) made.launches.push_back(build(turn));
    if (dnnl_.failed()) return dnnl_.outcome().error();
    return runtime::delegated_kernel{std::move(made), scratch_.size()};
  }

 private:
  void find_last_uses() {
    for (std::size_t turn = 0; turn < chains_.size(); ++turn) {
      const auto note = [&](const operand* read) {
        if (read != nullptr && read->from == origin::claimed) last_use_[read->position] = turn;
      };
      note(&chains_[turn].source());
      for (const step& one : chains_[turn].steps) note(one.other);
    }
  }

  layout dense(const shape& axes) { return dnnl_.tagged(axes, axes.rank == 4 ? dnnl_nhwc : dnnl_ab); }

  place constant(result<runtime::datum> elements) {
    if (!elements) dnnl_.fail(elements.error());
    return {place::kind::constant, 0, elements.value_or(runtime::datum{})};
  }

  place place_of(const operand& one) {
    if (one.from == origin::claimed) return homes_[one.position];
    return one.from == origin::outside ? place{place::kind::input, one.position} : constant(part_.elements(one));
  }

  place place_result(std::size_t node, std::size_t turn) {
    const auto output = std::ranges::find(part_.outputs, node);
    return homes_[node] = output != part_.outputs.end()
                              ? place{place::kind::output, static_cast<std::size_t>(output - part_.outputs.begin())}
                              : scratch_.take(part_.nodes[node].output.bytes(), turn, last_use_[node]);
  }

  /// The weights' axes, in oneDNN's order, and how they lie.
  static std::pair<shape, dnnl_format_tag_t> weights_of(const offered_node& n) {
    const shape& w = n.inputs[1].type.shape;
    if (n.op == "matmul")
      return n.attributes.get<index>("transposed") != 0 ? std::pair{shape{w[1], w[0]}, dnnl_ba} : std::pair{w, dnnl_ab};
    const auto groups = n.attributes.get<index>("groups");
    if (groups == 1) return {{w[3], w[2], w[0], w[1]}, dnnl_hwio};
    return {{groups, w[3] / groups, w[2], w[0], w[1]}, dnnl_hwigo};
  }

  /// In the layout that the primitive chose.
  argument reordered_weights(const offered_node& n, const description& chosen) {
    const auto [axes, order] = weights_of(n);
    const layout plain = dnnl_.tagged(axes, order);
    const layout wanted{chosen, dnnl_primitive_desc_query_md(chosen.get(), dnnl_query_weights_md, 0)};
    const auto reorder = [&](const tensor_view& from, std::span<std::byte> to) {
      dnnl_.reorder(plain.get(), from.data, wanted.get(), to.data());
      return dnnl_.outcome();
    };
    const auto bytes = static_cast<index>(dnnl_memory_desc_get_size(wanted.get()));
    const std::string both = dnnl_.fingerprint(plain.get()) + dnnl_.fingerprint(wanted.get());
    return {DNNL_ARG_WEIGHTS, wanted, constant(part_.converted(n.inputs[1], both, bytes, reorder))};
  }

  owned<dnnl_primitive_attr_t> settings_for(std::span<const step> steps, const shape& result, launch& made) {
    const auto list = dnnl_.make("post-ops", dnnl_post_ops_destroy, dnnl_post_ops_create);
    for (int number = 0; const step& one : steps) {
      const int role = DNNL_ARG_ATTR_MULTIPLE_POST_OP(number++) | DNNL_ARG_SRC_1;
      if (one.other == nullptr) {
        dnnl_.append_unary(list.get(), one.does->kind);
        continue;
      }
      shape axes = result;
      for (int axis = 0; axis < axes.rank && one.lies != ops::operand_layout::full; ++axis)
        axes[axis] = axis == 1 ? one.other->type.shape.size() : 1;
      made.arguments.push_back({role, dense(axes), place_of(*one.other)});
      dnnl_.call("a post-op", dnnl_post_ops_append_binary, list.get(), one.does->kind,
                 made.arguments.back().form.get());
    }
    const auto settings = dnnl_.make("attributes", dnnl_primitive_attr_destroy, dnnl_primitive_attr_create);
    dnnl_.call("post-ops", dnnl_primitive_attr_set_post_ops, settings.get(), list.get());
    // Otherwise firings would share a primitive's own scratch.
    dnnl_.call("attributes", dnnl_primitive_attr_set_scratchpad_mode, settings.get(), dnnl_scratchpad_mode_user);
    return settings;
  }

  description describe_product(const chain& c, layouts of, const shape& result, launch& made) {
    const offered_node& n = *c.head;
    std::span<const step> steps = c.steps;
    if (!steps.empty() && steps[0].does->op == "add" && steps[0].lies == ops::operand_layout::per_column) {
      of.bias = n.op == "conv" ? dnnl_.tagged({result[1]}, dnnl_a) : dense({1, result[1]});
      made.arguments.push_back({DNNL_ARG_BIAS, of.bias, place_of(*steps[0].other)});
      steps = steps.subspan(1);
    }
    of.weights = dnnl_.tagged(weights_of(n).first, dnnl_format_tag_any);
    const auto settings = settings_for(steps, result, made);
    description chosen =
        n.op == "conv" ? dnnl_.convolution(of, windows_of(n), settings.get()) : dnnl_.product(of, settings.get());
    if (!dnnl_.failed()) made.arguments.push_back(reordered_weights(n, chosen));
    return chosen;
  }

  description describe(const chain& c, layouts of, const shape& result, launch& made) {
    if (c.head != nullptr && !is_pooling(*c.head)) return describe_product(c, std::move(of), result, made);
    const auto settings = settings_for(c.steps, result, made);
    if (c.head == nullptr) {  // the steps follow a multiplication by 1
      of.weights = dense({1, 1});
      made.arguments.push_back({DNNL_ARG_SRC_1, of.weights, constant(runtime::datum{1.0F})});
      return dnnl_.scaling(of, settings.get());
    }
    const dnnl_alg_kind_t average = c.head->attributes.get<index>("count_padding") != 0
                                        ? dnnl_pooling_avg_include_padding
                                        : dnnl_pooling_avg_exclude_padding;
    return dnnl_.pooling(c.head->op == "max_pool" ? dnnl_pooling_max : average, of, windows_of(*c.head),
                         settings.get());
  }

  launch build(std::size_t turn) {
    const chain& c = chains_[turn];
    const bool image = c.head != nullptr && c.head->op != "matmul";
    const shape result = axes_of(c.head != nullptr ? c.head->output : c.steps.front().node->output, image);
    const layouts of{.source = dense(c.head != nullptr ? axes_of(c.source().type, image) : result),
                     .result = dense(result)};
    launch made{
        {}, {{DNNL_ARG_SRC, of.source, place_of(c.source())}, {DNNL_ARG_DST, of.result, place_result(c.last, turn)}}};
    const description chosen = describe(c, of, result, made);
    made.primitive = dnnl_.primitive(chosen);
    if (dnnl_.failed()) return {};

    const layout pad{chosen, dnnl_primitive_desc_query_md(chosen.get(), dnnl_query_scratchpad_md, 0)};
    if (const auto bytes = static_cast<index>(dnnl_memory_desc_get_size(pad.get())); bytes > 0)
      made.arguments.push_back({DNNL_ARG_SCRATCHPAD, pad, scratch_.take(bytes, turn, turn)});
    return made;
  }

  runtime::delegated_part& part_;  // NOLINT(*-ref-data-members)
  library dnnl_;
  std::vector<chain> chains_;
  scratch_planner scratch_;
  std::vector<place> homes_;           ///< for each node that ends a chain
  std::vector<std::size_t> last_use_;  ///< likewise: the last chain that reads it
};

}  // namespace quiver::detail::inline QUIVER_ISA::dnn
