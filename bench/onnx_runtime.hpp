#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <onnxruntime_cxx_api.h>

namespace bench {

/// A model in ONNX Runtime on one thread, with tensors that are made and bound once.
class onnx_runtime {
 public:
  onnx_runtime(const Ort::Env& environment, std::string_view model, GraphOptimizationLevel level = ORT_ENABLE_ALL)
      : session_(environment, model.data(), model.size(), options(level)) {}

  /// The name and the elements must outlive it.
  void input(const char* name, auto& elements, const std::vector<std::int64_t>& shape) {
    binding_.BindInput(name, inputs_.add(name, over(elements, shape)));
  }
  void output(const char* name, auto& elements, const std::vector<std::int64_t>& shape) {
    binding_.BindOutput(name, outputs_.add(name, over(elements, shape)));
  }

  void run() {
    session_.Run(run_, inputs_.names.data(), inputs_.values.data(), inputs_.names.size(), outputs_.names.data(),
                 outputs_.values.data(), outputs_.names.size());
  }
  void run_bound() { session_.Run(run_, binding_); }

 private:
  struct ports {
    std::vector<const char*> names;
    std::vector<Ort::Value> values;

    const Ort::Value& add(const char* name, Ort::Value value) {
      return names.push_back(name), values.emplace_back(std::move(value));
    }
  };

  static Ort::SessionOptions options(GraphOptimizationLevel level) {
    Ort::SessionOptions chosen;
    chosen.SetIntraOpNumThreads(1).SetInterOpNumThreads(1).SetGraphOptimizationLevel(level);
    return chosen;
  }

  Ort::Value over(auto& elements, const std::vector<std::int64_t>& shape) const {
    return Ort::Value::CreateTensor(memory_, elements.data(), elements.size(), shape.data(), shape.size());
  }

  Ort::Session session_;
  Ort::IoBinding binding_{session_};
  Ort::RunOptions run_;
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  ports inputs_;
  ports outputs_;
};

}  // namespace bench
