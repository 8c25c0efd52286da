#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <quiver/core/result.hpp>
#include <quiver/core/shape.hpp>

// oneDNN's C interface, since its C++ one aborts without exceptions. Only this header knows versions 2 and 3 apart.

namespace quiver::detail::inline QUIVER_ISA::dnn {

template <class Handle>
using owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

using layout_view = decltype(dnnl_primitive_desc_query_md(nullptr, dnnl_query_src_md, 0));
using layout = owned<layout_view>;
using description = owned<dnnl_primitive_desc_t>;

/// How a window moves over an image's two axes. A dilation counts the gaps, so it is 0 for neighbours.
struct windows {
  shape size, strides, dilations, before, after;
};

/// What a primitive reads and writes. Some have no weights, and any may have no bias.
struct layouts {
  layout source{}, weights{}, bias{}, result{};
};

/// A series of calls. After one fails, the others do nothing and give null.
class library {
 public:
  owned<dnnl_engine_t> engine;

  library() { engine = make("an engine", dnnl_engine_destroy, dnnl_engine_create, dnnl_cpu, std::size_t{0}); }
  explicit library(owned<dnnl_engine_t> open) : engine(std::move(open)) {}

  [[nodiscard]] bool failed() const { return failure_.has_value(); }
  [[nodiscard]] result<> outcome() const { return failure_ ? *failure_ : result<>{}; }

  void fail(const error& cause) {
    if (!failure_) failure_ = cause;
  }

  void call(std::string_view what, auto function, auto... arguments) {
    const dnnl_status_t status = failed() ? dnnl_success : function(arguments...);
    if (status == dnnl_success) return;
    fail(run_error(status == dnnl_out_of_memory ? errc::out_of_memory : errc::kernel_failed, "oneDNN refused ", what,
                   ": ", dnnl_status2str(status)));
  }

  template <class Object>
  std::shared_ptr<Object> make(std::string_view what, dnnl_status_t (*destroy)(Object*), auto create,
                               auto... arguments) {
    Object* made = nullptr;
    call(what, create, &made, arguments...);
    return failed() ? nullptr : std::shared_ptr<Object>{made, destroy};
  }

  owned<dnnl_stream_t> stream() {
    return make("a stream", dnnl_stream_destroy, dnnl_stream_create, engine.get(), dnnl_stream_default_flags);
  }

  owned<dnnl_memory_t> memory(layout_view form, const void* elements) {
    // NOLINTNEXTLINE(*-const-cast): only the role of an argument says whether it is written
    return make("a tensor", dnnl_memory_destroy, dnnl_memory_create, form, engine.get(), const_cast<void*>(elements));
  }

  owned<dnnl_primitive_t> primitive(const description& of) {
    return make("a primitive", dnnl_primitive_destroy, dnnl_primitive_create, of.get());
  }

  void reorder(layout_view from, const void* source, layout_view to, void* target) {
    const auto copies = primitive(make("a reordering", dnnl_primitive_desc_destroy, dnnl_reorder_primitive_desc_create,
                                       from, engine.get(), to, engine.get(), nullptr));
    const std::array ends{memory(from, source), memory(to, target)};
    const std::array<dnnl_exec_arg_t, 2> arguments{{{DNNL_ARG_FROM, ends[0].get()}, {DNNL_ARG_TO, ends[1].get()}}};
    const auto queue = stream();
    call("a reordering", dnnl_primitive_execute, copies.get(), queue.get(), 2, arguments.data());
    call("a reordering", dnnl_stream_wait, queue.get());
  }

  description product(const layouts& of, const_dnnl_primitive_attr_t settings) {
    return describe("a product", settings, new_matmul, of.source.get(), of.weights.get(), of.bias.get(),
                    of.result.get());
  }

  description convolution(const layouts& of, const windows& w, const_dnnl_primitive_attr_t settings) {
    return describe("a convolution", settings, new_convolution, dnnl_forward_inference, dnnl_convolution_direct,
                    of.source.get(), of.weights.get(), of.bias.get(), of.result.get(), w.strides.begin(),
                    w.dilations.begin(), w.before.begin(), w.after.begin());
  }

  description pooling(dnnl_alg_kind_t kind, const layouts& of, const windows& w, const_dnnl_primitive_attr_t settings) {
    return describe("a pooling", settings, new_pooling, dnnl_forward_inference, kind, of.source.get(), of.result.get(),
                    w.strides.begin(), w.size.begin(), w.dilations.begin(), w.before.begin(), w.after.begin());
  }

  /// Multiplies each element by its weight.
  description scaling(const layouts& of, const_dnnl_primitive_attr_t settings) {
    return describe("an element-wise step", settings, new_binary, dnnl_binary_mul, of.source.get(), of.weights.get(),
                    of.result.get());
  }

#if DNNL_VERSION_MAJOR >= 3
  layout tagged(const shape& extents, dnnl_format_tag_t order) {
    return make("a layout", dnnl_memory_desc_destroy, dnnl_memory_desc_create_with_tag, extents.rank, extents.begin(),
                dnnl_f32, order);
  }

  void append_unary(dnnl_post_ops_t to, dnnl_alg_kind_t kind) {
    call("a post-op", dnnl_post_ops_append_eltwise, to, kind, 0.0F, 0.0F);
  }

  /// Bytes that differ between any two layouts.
  std::string fingerprint(layout_view of) {
    std::string bytes;
    const auto add = [&](dnnl_query_t length, std::initializer_list<dnnl_query_t> lists) {
      int count = 0;
      call("a query", dnnl_memory_desc_query, of, length, &count);
      for (const dnnl_query_t list : lists) {
        const dnnl_dims_t* found = nullptr;
        call("a query", dnnl_memory_desc_query, of, list, static_cast<void*>(&found));
        for (int k = 0; found != nullptr && k < count; ++k) bytes += std::to_string((*found)[k]) + ',';
        bytes += ';';
      }
    };
    add(dnnl_query_ndims_s32, {dnnl_query_dims, dnnl_query_padded_dims, dnnl_query_strides});
    add(dnnl_query_inner_nblks_s32, {dnnl_query_inner_blks, dnnl_query_inner_idxs});
    return bytes;
  }

 private:
  description describe(std::string_view what, const_dnnl_primitive_attr_t settings, auto create, auto... arguments) {
    return make(what, dnnl_primitive_desc_destroy, create, engine.get(), arguments..., settings);
  }

  static constexpr auto new_matmul = dnnl_matmul_primitive_desc_create;
  static constexpr auto new_convolution = dnnl_convolution_forward_primitive_desc_create;
  static constexpr auto new_pooling = dnnl_pooling_forward_primitive_desc_create;
  static constexpr auto new_binary = dnnl_binary_primitive_desc_create;
#else
  layout tagged(const shape& extents, dnnl_format_tag_t order) {
    const auto made = std::make_shared<dnnl_memory_desc_t>();
    call("a layout", dnnl_memory_desc_init_by_tag, made.get(), extents.rank, extents.begin(), dnnl_f32, order);
    return made;
  }

  void append_unary(dnnl_post_ops_t to, dnnl_alg_kind_t kind) {
    call("a post-op", dnnl_post_ops_append_eltwise, to, 1.0F, kind, 0.0F, 0.0F);
  }

  /// Bytes that differ between any two layouts.
  std::string fingerprint(layout_view of) const {
    return failed() ? std::string{} : std::string{reinterpret_cast<const char*>(of), sizeof *of};
  }

 private:
  template <class Operation, class... Parameters>
  description describe(std::string_view what, const_dnnl_primitive_attr_t settings,
                       dnnl_status_t (*initialise)(Operation*, Parameters...), auto... arguments) {
    Operation operation{};
    call(what, initialise, &operation, arguments...);
    return make(what, dnnl_primitive_desc_destroy, dnnl_primitive_desc_create, &operation, settings, engine.get(),
                nullptr);
  }

  static constexpr auto new_matmul = dnnl_matmul_desc_init;
  static constexpr auto new_convolution = dnnl_dilated_convolution_forward_desc_init;
  static constexpr auto new_pooling = dnnl_pooling_v2_forward_desc_init;
  static constexpr auto new_binary = dnnl_binary_desc_init;
#endif

  std::optional<error> failure_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::dnn
