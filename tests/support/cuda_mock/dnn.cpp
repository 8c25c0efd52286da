// cuDNN's graph API, for a convolution with additions and a ReLU after it.

#include <algorithm>
#include <array>

#include <cudnn.h>

#include "support/cuda_mock/descriptors.hpp"

using namespace cuda_mock;

struct cudnnContext {
  CUstream stream = nullptr;
};

namespace {

/// In the order in which they are advised. Only the last is of use for fp32.
enum engine : std::uint8_t { tensor_cores, compiled_late, allocating, plain, engines };

struct descriptor : attributes {
  std::map<int, std::vector<descriptor>> parts{};  ///< copied as they are set
  bool final = false;
  engine choice = plain;

  [[nodiscard]] const descriptor& operator[](int name) const { return parts.at(name).at(0); }
};

descriptor& as_descriptor(cudnnBackendDescriptor_t handle) { return *static_cast<descriptor*>(handle); }

using place = std::array<std::int64_t, 4>;

struct tensor {
  std::int64_t id;
  place size;
  place strides;
  numbers elements;

  tensor(const descriptor& own, const std::map<std::int64_t, void*>& addresses)
      : id(own.get<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        size(own.get<place>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(own.get<place>(CUDNN_ATTR_TENSOR_STRIDES)),
        elements{std::map<cudnnDataType_t, cudaDataType>{
                     {CUDNN_DATA_FLOAT, CUDA_R_32F}, {CUDNN_DATA_HALF, CUDA_R_16F}, {CUDNN_DATA_BFLOAT16, CUDA_R_16BF}}
                     .at(own.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
                 own.get<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0 ? nullptr : addresses.at(id)} {
    const auto alignment = static_cast<std::size_t>(own.get<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
    if (elements.start != nullptr &&
        !elements.has(at({size[0] - 1, size[1] - 1, size[2] - 1, size[3] - 1}) + 1, alignment))
      std::abort();
  }

  [[nodiscard]] std::int64_t count() const { return size[0] * size[1] * size[2] * size[3]; }
  [[nodiscard]] place place_of(std::int64_t i) const {
    return {i / size[3] / size[2] / size[1], i / size[3] / size[2] % size[1], i / size[3] % size[2], i % size[3]};
  }
  [[nodiscard]] std::int64_t at(place p) const {  // it broadcasts
    std::int64_t sum = 0;
    for (std::size_t k = 0; k < p.size(); ++k) sum += size[k] == 1 ? 0 : p[k] * strides[k];
    return sum;
  }
};

void convolve(const descriptor& window, const tensor& x, const tensor& w, const tensor& y, float* sums) {
  using pair = std::array<std::int64_t, 2>;
  const auto before = window.get<pair>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const auto after = window.get<pair>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  const auto stride = window.get<pair>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const auto dilation = window.get<pair>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  keeps(window.get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
            window.get<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_HALF) == CUDNN_DATA_FLOAT,
        "a convolution must not flip its window, and must sum in fp32");
  for (std::size_t k = 0; k < 2; ++k) {
    const std::int64_t room = before[k] + x.size[2 + k] + after[k] - ((w.size[2 + k] - 1) * dilation[k]);
    keeps(y.size[2 + k] == ((room - 1) / stride[k]) + 1, "a convolution's output must have the size that it gives");
  }
  const std::int64_t features_in_group = w.size[0] / (x.size[1] / w.size[1]);
  for (std::int64_t i = 0; i < y.count(); ++i) {
    const auto [n, feature, row, column] = y.place_of(i);
    sums[i] = 0;
    for (std::int64_t tap = 0; tap < w.size[2] * w.size[3]; ++tap) {
      const std::int64_t down = (row * stride[0]) + (tap / w.size[3] * dilation[0]) - before[0];
      const std::int64_t across = (column * stride[1]) + (tap % w.size[3] * dilation[1]) - before[1];
      if (down < 0 || down >= x.size[2] || across < 0 || across >= x.size[3]) continue;
      const std::int64_t pixel = x.at({n, feature / features_in_group * w.size[1], down, across});
      const std::int64_t weights = w.at({feature, 0, tap / w.size[3], tap % w.size[3]});
      for (std::int64_t c = 0; c < w.size[1]; ++c)
        sums[i] += x.elements[pixel + (c * x.strides[1])] * w.elements[weights + (c * w.strides[1])];
    }
  }
}

void finish(const std::vector<descriptor>& operations, const std::map<std::int64_t, void*>& addresses, float* sums) {
  tensor last{operations[0][CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y], addresses};
  for (auto step = operations.begin() + 1; step != operations.end(); ++step) {
    keeps(tensor{(*step)[CUDNN_ATTR_OPERATION_POINTWISE_XDESC], addresses}.id == last.id &&
              last.elements.start == nullptr,
          "operations must be a chain, through virtual tensors");
    last = {(*step)[CUDNN_ATTR_OPERATION_POINTWISE_YDESC], addresses};
    const auto mode = (*step)[CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR].get<int>(CUDNN_ATTR_POINTWISE_MODE);
    if (mode == CUDNN_POINTWISE_RELU_FWD) {
      for (std::int64_t i = 0; i < last.count(); ++i) sums[i] = std::max(sums[i], 0.0F);
    } else if (keeps(mode == CUDNN_POINTWISE_ADD, "the mock only adds and rectifies")) {
      const tensor other{(*step)[CUDNN_ATTR_OPERATION_POINTWISE_BDESC], addresses};
      const auto scale = step->get<float>(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1);
      for (std::int64_t i = 0; scale != 0 && i < last.count(); ++i)
        sums[i] += scale * other.elements[other.at(last.place_of(i))];
    }
  }
  for (std::int64_t i = 0; i < last.count(); ++i) last.elements.set(last.at(last.place_of(i)), sums[i]);
}

const std::vector<descriptor>& operations_of(const descriptor& plan) {
  return plan[CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG][CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH].parts.at(
      CUDNN_ATTR_OPERATIONGRAPH_OPS);
}

std::int64_t workspace_bytes_of(const descriptor& plan) {
  const descriptor& y = operations_of(plan)[0][CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y];
  const auto size = y.get<place>(CUDNN_ATTR_TENSOR_DIMENSIONS);
  return 4 * size[0] * size[1] * size[2] * size[3];
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t) { return "CUDNN_STATUS_OF_THE_MOCK"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const entry call;
  return call ? (*handle = create<cudnnContext>(), CUDNN_STATUS_SUCCESS) : CUDNN_STATUS_NOT_INITIALIZED;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy<cudnnStatus_t>(handle); }
cudnnStatus_t cudnnSetStream(cudnnHandle_t of, cudaStream_t stream) {
  return of->stream = stream, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t, cudnnBackendDescriptor_t* made) {
  const entry call{entry::nothing};
  return *made = create<descriptor>(), CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t done) { return destroy<cudnnStatus_t>(done); }

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  const entry call;
  return call ? (as_descriptor(handle).final = true, CUDNN_STATUS_SUCCESS) : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  const entry call{entry::nothing};
  descriptor& own = as_descriptor(handle);
  keeps(!own.final, "a descriptor that is final cannot be set");
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  own.set(name, values, static_cast<std::size_t>(count) * (wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4));
  for (std::int64_t k = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && k < count; ++k) {
    const descriptor& part = as_descriptor(static_cast<const cudnnBackendDescriptor_t*>(values)[k]);
    keeps(own.parts[name].emplace_back(part).final, "a descriptor's parts must be final");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t, int64_t room, int64_t* count, void* values) {
  const entry call;
  const descriptor& own = as_descriptor(handle);
  if (!call || !keeps(own.final, "only a descriptor that is final can be read")) return CUDNN_STATUS_BAD_PARAM;
  const auto note = [&](engine which, int what) {
    *count = own.choice == which ? (*static_cast<int*>(values) = what, 1) : 0;
  };
  *count = name == CUDNN_ATTR_ENGINEHEUR_RESULTS ? engines : 1;
  if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) note(tensor_cores, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) note(compiled_late, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) *static_cast<std::int64_t*>(values) = workspace_bytes_of(own);
  if (name != CUDNN_ATTR_ENGINEHEUR_RESULTS && name != CUDNN_ATTR_ENGINECFG_ENGINE) return CUDNN_STATUS_SUCCESS;
  for (std::int64_t k = 0; k < std::min(room, *count); ++k) {
    descriptor& result = as_descriptor(static_cast<cudnnBackendDescriptor_t*>(values)[k]) = own;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) result.choice = static_cast<engine>(k);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  const entry call;
  const descriptor& given = as_descriptor(pack);
  auto* const sums = static_cast<float*>(given.get<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  const engine choice = as_descriptor(plan)[CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG].choice;
  if (!call || !keeps(given.final && choice != compiled_late, "an engine that is compiled late was to be left out") ||
      !on_device(sums, static_cast<std::size_t>(workspace_bytes_of(as_descriptor(plan))), 128))
    return CUDNN_STATUS_BAD_PARAM;
  std::map<std::int64_t, void*> addresses;
  const auto pointers = given.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  for (const auto id : given.all<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS))
    addresses.emplace(id, pointers.at(addresses.size()));

  const std::vector<descriptor> operations = operations_of(as_descriptor(plan));
  if (choice == allocating) submit(handle->stream, {CU_GRAPH_NODE_TYPE_MEM_ALLOC, "allocation", [] {}});
  submit(handle->stream,
         {CU_GRAPH_NODE_TYPE_KERNEL, choice == tensor_cores ? "tensor core convolution" : "convolution", [=] {
            const descriptor& own = operations[0];
            convolve(own[CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC],
                     {own[CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X], addresses},
                     {own[CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W], addresses},
                     {own[CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y], addresses}, sums);
          }});
  submit(handle->stream, {CU_GRAPH_NODE_TYPE_KERNEL, "", [=] { finish(operations, addresses, sums); }});
  return CUDNN_STATUS_SUCCESS;
}
