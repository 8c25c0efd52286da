#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <quiver/backends/cuda/dnn_descriptors.hpp>
#include <quiver/backends/cuda/library_operands.hpp>
#include <quiver/backends/cuda/task.hpp>
#include <quiver/kernels/conv_geometry.hpp>

namespace quiver::detail::inline QUIVER_ISA::cu {

/// Writes a convolution and its epilogue as cuDNN's operations. A tensor's id is its position among the operands.
class dnn_operations {
 public:
  using extents = std::vector<std::int64_t>;
  using enum library_operands::position;

  extents stored{y_at, x_at, w_at};  ///< the ids of the tensors that are in memory
  std::vector<dnn_ptr> all;

  dnn_operations(calls& call, const dnn_api& api, const kernels::conv_geometry& g, const library_operands& operands)
      : call_(call),
        api_(api),
        type_(operands.x.type.dtype == dtype::float16    ? CUDNN_DATA_HALF
              : operands.x.type.dtype == dtype::bfloat16 ? CUDNN_DATA_BFLOAT16
                                                         : CUDNN_DATA_FLOAT),
        output_{g.batch, g.features, g.out_height(), g.out_width()} {
    const library_epilogue& after = operands.after;
    steps_left_ = 1 + (after.residual ? 1 : 0) + (after.bias ? 1 : 0) + (after.relu ? 1 : 0);
    convolve(g);
    if (after.residual) apply(CUDNN_POINTWISE_ADD, tensor(stored.emplace_back(residual_at), output_));
    if (after.bias) apply(CUDNN_POINTWISE_ADD, tensor(stored.emplace_back(bias_at), {1, g.features, 1, 1}));
    if (after.relu) apply(CUDNN_POINTWISE_RELU_FWD, nullptr);
  }

 private:
  dnn_writer start(cudnnBackendDescriptorType_t type) { return {call_, api_, type}; }

  /// The extents are as [batch, channels, height, width], and the channels lie last.
  dnn_ptr tensor(std::int64_t id, const extents& size, bool in_memory = true) {
    return start(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, in_memory ? type_ : CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, size)
        .set(CUDNN_ATTR_TENSOR_STRIDES, extents{size[1] * size[2] * size[3], 1, size[1] * size[3], size[1]})
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, operand_alignment)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, !in_memory)
        .finish();
  }

  dnn_ptr next_result() {
    --steps_left_;
    return last_ = steps_left_ == 0 ? tensor(y_at, output_) : tensor(workspace_at + steps_left_, output_, false);
  }

  void convolve(const kernels::conv_geometry& g) {
    // Few engines take uneven padding, and the same at both ends reads the same if it gives as many outputs.
    kernels::conv_geometry even = g;
    even.pad_bottom = g.pad_top;
    even.pad_right = g.pad_left;
    const extents ends{even.out_height() == g.out_height() && g.out_height() > 1 ? g.pad_top : g.pad_bottom,
                       even.out_width() == g.out_width() && g.out_width() > 1 ? g.pad_left : g.pad_right};
    const dnn_ptr window = start(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                               .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                               .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
                               .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::int64_t{2})
                               .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, extents{g.pad_top, g.pad_left})
                               .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, ends)
                               .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, extents{g.dilation_y, g.dilation_x})
                               .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, extents{g.stride_y, g.stride_x})
                               .finish();
    const dnn_ptr x = tensor(x_at, {g.batch, g.channels, g.height, g.width});
    const dnn_ptr w = tensor(w_at, {g.features, g.channels / g.groups, g.kernel_height, g.kernel_width});
    all.push_back(start(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w)
                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, next_result())
                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F)
                      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F)
                      .finish());
  }

  void apply(cudnnPointwiseMode_t mode, const dnn_ptr& other) {
    const dnn_ptr function = start(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                 .set(CUDNN_ATTR_POINTWISE_MODE, mode)
                                 .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT)
                                 .finish();
    dnn_writer step = start(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    step.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function).set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, last_);
    if (other != nullptr) step.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, other);
    all.push_back(step.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, next_result()).finish());
  }

  calls& call_;         // NOLINT(*-ref-data-members)
  const dnn_api& api_;  // NOLINT(*-ref-data-members)
  cudnnDataType_t type_;
  extents output_;
  std::int64_t steps_left_ = 0;
  dnn_ptr last_;
};

/// Convolutions by cuDNN, with sums in fp32 and never TF32.
class dnn {
 public:
  explicit dnn(const context& gpu) : gpu_(gpu), api_(gpu.folder) {
    if (api_.problem().empty()) handle_ = calls{gpu}.make(api_.cudnnCreate, api_.cudnnDestroy);
  }

  /// An action for each of its best engines: none if it is missing or declines.
  [[nodiscard]] actions offers(const kernels::conv_geometry& g, const library_operands& operands) const {
    const dtype type = operands.x.type.dtype;
    if (handle_ == nullptr || (type != dtype::float32 && !is_short_float(type)) || operands.w.type.dtype != type ||
        operands.y.type.dtype != type)
      return {};
    calls call{gpu_};
    const dnn_operations operations{call, api_, g, operands};
    actions found;
    for (const dnn_ptr& configuration : configurations_for(call, operations.all)) {
      if (found.size() == most_engines) break;
      if (std::optional<action> one = action_of(configuration, operations.stored, operands)) found.push_back(*one);
    }
    return found;
  }

 private:
  static constexpr std::size_t most_engines = 4;

  std::vector<dnn_ptr> configurations_for(calls& call, const std::vector<dnn_ptr>& operations) const {
    const dnn_ptr whole = dnn_writer{call, api_, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR}
                              .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle_.get())
                              .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
                              .finish();
    const dnn_ptr advice = dnn_writer{call, api_, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR}
                               .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, whole)
                               .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_HEUR_MODE_A)
                               .finish();
    std::int64_t count = 0;
    if (!call(api_.cudnnBackendGetAttribute, advice->handle.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
              CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr))
      return {};
    return read_descriptors(call, api_, advice, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                            static_cast<std::size_t>(count));
  }

  /// Not if it loses precision or varies between runs, nor if it must first be compiled, which takes about a second.
  bool suits(calls& call, const dnn_ptr& configuration, dtype type) const {
    const std::vector<dnn_ptr> engine =
        read_descriptors(call, api_, configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
    if (engine.empty()) return false;
    const auto numerics =
        read_attribute(call, api_, engine[0], CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                       std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
    const auto habits = read_attribute(call, api_, engine[0], CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                       std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
    const auto harms = [&](cudnnBackendNumericalNote_t note) {
      return note == (type == dtype::float32 ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE : CUDNN_NUMERICAL_NOTE_WINOGRAD) ||
             note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS || note == CUDNN_NUMERICAL_NOTE_FFT ||
             note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
             note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13;
    };
    return call.ok() && std::ranges::none_of(numerics, harms) &&
           std::ranges::count(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
  }

  [[nodiscard]] std::optional<action> action_of(const dnn_ptr& configuration, const dnn_operations::extents& ids,
                                                const library_operands& operands) const {
    calls call{gpu_};
    if (!suits(call, configuration, operands.x.type.dtype)) return {};
    const dnn_ptr steps = dnn_writer{call, api_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR}
                              .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle_.get())
                              .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                              .finish();
    const auto bytes = read_attribute(call, api_, steps, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                                      std::vector<std::int64_t>(1));
    if (bytes.empty() || bytes[0] > most_workspace) return {};
    const auto convolve = [this, steps, ids](calls& then, std::span<void* const> at, CUstream queue) {
      std::vector<void*> addresses(ids.size());
      std::ranges::transform(ids, addresses.begin(), [&](std::int64_t k) { return at[static_cast<std::size_t>(k)]; });
      const dnn_ptr arguments = dnn_writer{then, api_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR}
                                    .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
                                    .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
                                    .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, at[library_operands::workspace_at])
                                    .finish();
      then(api_.cudnnSetStream, handle_.get(), queue);
      then(api_.cudnnBackendExecute, handle_.get(), steps->handle.get(), arguments->handle.get());
    };
    return action{{.kernel = {}, .operands = operands.with(workspace(0, bytes[0]))}, convolve};
  }

  const context& gpu_;  // NOLINT(*-ref-data-members)
  dnn_api api_;
  owned<cudnnHandle_t> handle_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::cu
