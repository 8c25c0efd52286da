#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include <onnxruntime_cxx_api.h>

#include "quiver/session.hpp"

// The two runtimes, behind the same calls. Each allocates its own outputs, which can be the next run's inputs.

class quiver_side {
 public:
  using value = rt::datum;

  quiver_side(const std::filesystem::path& model, int threads)
      : session_(on(threads)), instance_(session_.instantiate(compiled(model))) {}

  /// The elements must outlast the value.
  static value over(const qv::tensor_view& elements) { return value::borrow(elements).value(); }
  /// Of an output.
  static qv::tensor_view view(const value& of) { return of.view(); }

  std::vector<value> run(std::span<const value> inputs) {
    std::vector<value> outputs(outputs_);
    instance_.run_on(inputs, outputs).value();
    return outputs;
  }

 private:
  static request on(int threads) {
    request asked;
    asked.threads = threads;
    return asked;
  }

  rt::model compiled(const std::filesystem::path& file) {
    rt::model model = session_.compile(qv::load_onnx(file).value());
    outputs_ = model.outputs().size();
    return model;
  }

  session session_;
  std::size_t outputs_ = 0;
  rt::instance instance_;
};

/// It has all its optimisations, its arena, and threads that spin between runs.
class peer_side {
 public:
  using value = Ort::Value;

  peer_side(const std::filesystem::path& model, int threads)
      : session_(environment_, model.c_str(), options(threads)) {}

  static value over(const qv::tensor_view& elements) {
    const auto& [dtype, shape] = elements.type;
    if (dtype != qv::dtype::float32 && dtype != qv::dtype::int64) fail("an input is a {}", elements.type);
    const std::vector<std::int64_t> extents(shape.begin(), shape.end());
    return value::CreateTensor(
        Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
        const_cast<void*>(elements.data),  // NOLINT(*-const-cast): inputs are only read
        static_cast<std::size_t>(elements.type.bytes()), extents.data(), extents.size(),
        dtype == qv::dtype::int64 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  }

  static qv::tensor_view view(const value& of) {
    const auto type = of.GetTensorTypeAndShapeInfo();
    if (type.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) fail("an output is not float32");
    qv::shape extents;
    for (const std::int64_t extent : type.GetShape()) extents.push_back(extent);
    return {{qv::dtype::float32, extents}, of.GetTensorRawData()};
  }

  std::vector<value> run(std::span<const value> inputs) {
    return session_.Run(run_, inputs_.pointers.data(), inputs.data(), inputs.size(), outputs_.pointers.data(),
                        outputs_.pointers.size());
  }

 private:
  struct names {
    std::vector<std::string> all;
    std::vector<const char*> pointers;

    explicit names(std::vector<std::string> given) : all(std::move(given)) {
      for (const std::string& one : all) pointers.push_back(one.c_str());
    }
  };

  static Ort::SessionOptions options(int threads) {
    Ort::SessionOptions chosen;
    chosen.SetIntraOpNumThreads(threads).SetInterOpNumThreads(1).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    return chosen;
  }

  Ort::Env environment_{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session_;
  Ort::RunOptions run_;
  names inputs_{session_.GetInputNames()};
  names outputs_{session_.GetOutputNames()};
};
