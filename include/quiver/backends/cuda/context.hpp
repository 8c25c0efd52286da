#pragma once

#include <filesystem>
#include <memory>
#include <type_traits>
#include <utility>

#include <quiver/backends/cuda/api.hpp>
#include <quiver/core/result.hpp>

namespace quiver::detail::inline QUIVER_ISA::cu {

/// The driver, and once `handle` is set a device's primary context. It outlives all that is made in it.
struct context : driver_api {
  std::filesystem::path folder;  ///< of the libraries, as `library` takes it
  CUdevice device = 0;
  CUcontext handle = nullptr;

  explicit context(const std::filesystem::path& libraries) : driver_api(libraries), folder(libraries) {}
  context(const context&) = delete;
  context(context&&) = delete;
  context& operator=(const context&) = delete;
  context& operator=(context&&) = delete;
  ~context() {
    if (handle != nullptr) cuDevicePrimaryCtxRelease.address(device);
  }
};

/// Destroys the object in its context, on whichever thread lets go last.
template <class Handle>
using owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// A series of calls, of which none is made once one has failed. The context is current for as long as it lasts.
class calls {
 public:
  const context& gpu;  // NOLINT(*-ref-data-members)

  explicit calls(const context& in) : gpu(in) {
    if (gpu.handle == nullptr) return;
    CUcontext current = nullptr;
    (*this)(gpu.cuCtxGetCurrent, &current);
    pushed_ = current != gpu.handle && (*this)(gpu.cuCtxPushCurrent, gpu.handle);
  }
  calls(const calls&) = delete;
  calls(calls&&) = delete;
  calls& operator=(const calls&) = delete;
  calls& operator=(calls&&) = delete;
  ~calls() {
    CUcontext popped = nullptr;
    if (pushed_) gpu.cuCtxPopCurrent.address(&popped);
  }

  /// Returns `ok()`.
  template <class Status, class... Parameters>
  bool operator()(const entry<Status(Parameters...)>& function, std::type_identity_t<Parameters>... arguments) {
    return ok() && note(function, function.address(arguments...));
  }

  /// For what must be undone whether or not the rest went well.
  template <class Status, class... Parameters>
  void in_any_case(const entry<Status(Parameters...)>& function, std::type_identity_t<Parameters>... arguments) {
    note(function, function.address(arguments...));
  }

  /// Calls `create(&handle, arguments...)`. Null after a failure.
  template <class Status, class Handle, class... Parameters>
  owned<Handle> make(const entry<Status(Handle*, Parameters...)>& create, const auto& destroy,
                     std::type_identity_t<Parameters>... arguments) {
    Handle made = nullptr;
    return (*this)(create, &made, arguments...) ? own(made, destroy) : nullptr;
  }

  template <class Handle>
  owned<Handle> own(Handle made, const auto& destroy) {
    if (made == nullptr) return {};
    return {made, [in = &gpu, function = destroy.address](Handle done) {
              const calls current{*in};
              function(done);
            }};
  }

  void fail(error cause) {
    if (ok()) outcome_ = std::move(cause);
  }

  [[nodiscard]] bool ok() const { return outcome_.has_value(); }
  [[nodiscard]] const result<>& outcome() const { return outcome_; }

 private:
  template <class Status, class... Parameters>
  bool note(const entry<Status(Parameters...)>& function, Status status) {
    if (status == Status{}) return true;
    errc code = errc::device_failed;
    if constexpr (std::is_same_v<Status, CUresult>) {
      if (status == CUDA_ERROR_OUT_OF_MEMORY) code = errc::out_of_memory;
    }
    const char* const name = function.of->name_of_status(status);
    fail(run_error(code, function.name, " failed: ", name != nullptr ? name : "an unknown error", " (",
                   static_cast<int>(status), ")"));
    return false;
  }

  result<> outcome_;
  bool pushed_ = false;
};

/// The driver takes a device's addresses as numbers, and the other libraries as pointers.
inline void* as_pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline CUdeviceptr as_number(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace quiver::detail::inline QUIVER_ISA::cu
