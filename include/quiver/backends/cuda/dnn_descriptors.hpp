#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include <quiver/backends/cuda/context.hpp>

// In cuDNN's graph API everything is a descriptor: attributes are set, it is finalised, and then others can be read.

namespace quiver::detail::inline QUIVER_ISA::cu {

/// It keeps alive those that it was given as attributes.
struct dnn_descriptor {
  std::vector<std::shared_ptr<dnn_descriptor>> parts;
  owned<cudnnBackendDescriptor_t> handle;
};
using dnn_ptr = std::shared_ptr<dnn_descriptor>;

class dnn_writer {
 public:
  dnn_writer(calls& call, const dnn_api& api, cudnnBackendDescriptorType_t type) : call_(call), api_(api) {
    cudnnBackendDescriptor_t handle = nullptr;
    if (call(api.cudnnBackendCreateDescriptor, type, &handle))
      made_->handle = call.own(handle, api.cudnnBackendDestroyDescriptor);
  }

  template <class T>
  dnn_writer& set(cudnnBackendAttributeName_t name, const T& value) {
    return set(name, type_of<T>(), 1, static_cast<const void*>(&value));
  }
  template <class T>
  dnn_writer& set(cudnnBackendAttributeName_t name, const std::vector<T>& values) {
    return set(name, type_of<T>(), values.size(), static_cast<const void*>(values.data()));
  }
  dnn_writer& set(cudnnBackendAttributeName_t name, const dnn_ptr& part) { return set(name, std::vector{part}); }
  dnn_writer& set(cudnnBackendAttributeName_t name, const std::vector<dnn_ptr>& parts) {
    std::vector<cudnnBackendDescriptor_t> handles;
    handles.reserve(parts.size());
    for (const dnn_ptr& one : parts) handles.push_back(made_->parts.emplace_back(one)->handle.get());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.size(), static_cast<const void*>(handles.data()));
  }

  dnn_ptr finish() { return call_(api_.cudnnBackendFinalize, made_->handle.get()), made_; }

  /// For a descriptor that cuDNN fills in.
  dnn_ptr blank() { return made_; }

 private:
  template <class T>
  static constexpr cudnnBackendAttributeType_t type_of() {
    if constexpr (std::is_same_v<T, std::int64_t>) return CUDNN_TYPE_INT64;
    if constexpr (std::is_same_v<T, float>) return CUDNN_TYPE_FLOAT;
    if constexpr (std::is_same_v<T, bool>) return CUDNN_TYPE_BOOLEAN;
    if constexpr (std::is_same_v<T, void*>) return CUDNN_TYPE_VOID_PTR;
    if constexpr (std::is_same_v<T, cudnnHandle_t>) return CUDNN_TYPE_HANDLE;
    if constexpr (std::is_same_v<T, cudnnDataType_t>) return CUDNN_TYPE_DATA_TYPE;
    if constexpr (std::is_same_v<T, cudnnConvolutionMode_t>) return CUDNN_TYPE_CONVOLUTION_MODE;
    if constexpr (std::is_same_v<T, cudnnPointwiseMode_t>) return CUDNN_TYPE_POINTWISE_MODE;
    if constexpr (std::is_same_v<T, cudnnBackendHeurMode_t>) return CUDNN_TYPE_HEUR_MODE;
  }

  dnn_writer& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::size_t count,
                  const void* values) {
    call_(api_.cudnnBackendSetAttribute, made_->handle.get(), name, type, static_cast<std::int64_t>(count), values);
    return *this;
  }

  calls& call_;         // NOLINT(*-ref-data-members)
  const dnn_api& api_;  // NOLINT(*-ref-data-members)
  dnn_ptr made_ = std::make_shared<dnn_descriptor>();
};

/// Reads an attribute into `room`, and returns as much of that as it fills.
template <class T>
std::vector<T> read_attribute(calls& call, const dnn_api& api, const dnn_ptr& of, cudnnBackendAttributeName_t name,
                              cudnnBackendAttributeType_t type, std::vector<T> room) {
  std::int64_t count = 0;
  if (!call(api.cudnnBackendGetAttribute, of->handle.get(), name, type, std::ssize(room), &count,
            static_cast<void*>(room.data())))
    return {};
  if (count < std::ssize(room)) room.resize(static_cast<std::size_t>(count));
  return room;
}

/// The same, for up to `most` descriptors of one kind.
inline std::vector<dnn_ptr> read_descriptors(calls& call, const dnn_api& api, const dnn_ptr& of,
                                             cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t kind,
                                             std::size_t most) {
  std::vector<dnn_ptr> found(most);
  std::vector<cudnnBackendDescriptor_t> handles;
  for (dnn_ptr& one : found) {
    one = dnn_writer{call, api, kind}.blank();
    one->parts = {of};
    handles.push_back(one->handle.get());
  }
  found.resize(read_attribute(call, api, of, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::move(handles)).size());
  return found;
}

}  // namespace quiver::detail::inline QUIVER_ISA::cu
