// An ONNX model on CUDA, for Python's ctypes, so that it can take turns with PyTorch in one process.

#include <memory>
#include <utility>

#include <fmt/format.h>

#include <quiver/cuda.hpp>
#include <quiver/onnx.hpp>

namespace qv = quiver;
namespace rt = quiver::runtime;

struct session {
  rt::accelerator gpu;
  rt::instance instance;
  rt::datum input;
  rt::datum output{};
};

namespace {

/// No exception may reach Python.
template <class T>
bool went_well(const qv::result<T>& outcome) {
  if (!outcome) fmt::print(stderr, "{}\n", outcome.error().message());
  return outcome.has_value();
}

}  // namespace

extern "C" {

/// For a model of one input and one output. It takes over the input. Null on a failure, as for the rest.
session* open_session(const char* path, bool fp16, DLManagedTensor* input) {
  const auto gpu = qv::cuda::open();
  const auto network = qv::load_onnx(path);
  if (!went_well(gpu) || !went_well(network)) return nullptr;
  const qv::placement place{qv::device::cuda, fp16 ? qv::precision::fp16 : qv::precision::fp32};
  const auto model =
      qv::compile(*network, qv::onnx_operators(), {.place = place, .devices = {*gpu}, .device_outputs = {"*"}});
  const auto given = qv::cuda::from_dlpack(input, *gpu);
  return went_well(model) && went_well(given) ? new session{*gpu, model->instantiate(), *given} : nullptr;
}

/// It waits for the device.
bool run_session(session* one) {
  return went_well(one->instance.run(one->input, one->output)) && went_well(one->gpu.finish());
}

DLManagedTensor* session_output(session* one) {
  const auto shared = qv::cuda::to_dlpack(one->output);
  return went_well(shared) ? *shared : nullptr;
}

void close_session(session* one) { delete one; }
}
