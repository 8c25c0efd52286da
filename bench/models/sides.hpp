#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <onnxruntime_cxx_api.h>

#include <quiver/onnx.hpp>

#include "workload.hpp"

// The two runtimes, behind the same calls. Each allocates its own outputs, which can be the next run's inputs.

class quiver_side {
 public:
  using value = rt::datum;

  quiver_side(const workload& work, int threads, rt::options settings = {})
      : workers_(threads > 1 ? std::make_unique<qv::pool>(threads) : nullptr),
        decodes_(work.decodes),
        instance_(instance_of(compiled(work.model(), std::move(settings)))) {}

  [[nodiscard]] std::vector<value> inputs_of(const sample& one) const {
    std::vector<value> all = one.inputs;
    for (std::size_t k = workload::first_cache; decodes_ && k < all.size(); ++k) all[k] = with_time_moved(all[k], true);
    return all;
  }

  /// Output `k`, as the file describes it.
  [[nodiscard]] rt::datum result(const value& of, std::size_t k) const {
    return decodes_ && k > 0 ? with_time_moved(of, false) : of;
  }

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
  [[nodiscard]] rt::instance instance_of(const rt::model& model) const {
    return workers_ ? model.instantiate(qv::dynamic_parallel{*workers_}) : model.instantiate();
  }

  /// Between a cache's [1, heads, time, size] and [time, 1, heads, size].
  static value with_time_moved(const value& cache, bool to_front) {
    const qv::shape from = cache.type().shape;
    const std::int64_t outer = from[to_front ? 1 : 0];
    const std::int64_t inner = from[2];
    std::vector<float> moved;
    for (std::int64_t row = 0; row < outer * inner; ++row) {
      const float* const first = cache.elements<float>().data() + (((row % outer * inner) + (row / outer)) * from[3]);
      moved.insert(moved.end(), first, first + from[3]);
    }
    const qv::shape to = to_front ? qv::shape{inner, 1, outer, from[3]} : qv::shape{1, inner, outer, from[3]};
    return value::copy({{qv::dtype::float32, to}, moved.data()}).value();
  }

  /// A language model's cache grows in place. It keeps too few plans for a pass to find those of the one before, since
  /// in real use each token makes a new shape.
  rt::model compiled(const std::filesystem::path& file, rt::options settings) {
    const rt::graph net = qv::load_onnx(file).value();
    outputs_ = net.outputs().size();
    if (!decodes_) return qv::compile(net, qv::onnx_operators(), settings).value();
    settings.cached_plans = 2;
    std::vector<std::string> caches;
    for (const rt::port& one : std::span{net.inputs()}.subspan(workload::first_cache)) caches.push_back(one.name);
    for (const rt::port& one : std::span{net.outputs()}.subspan(1)) caches.push_back(one.name);
    return qv::compile(rt::with_axis_first(net, 2, caches).value(), qv::onnx_operators(), settings).value();
  }

  std::unique_ptr<qv::pool> workers_;
  bool decodes_;
  std::size_t outputs_ = 0;
  rt::instance instance_;
};

/// It has all its optimisations, its arena, and threads that spin between runs.
class peer_side {
 public:
  using value = Ort::Value;

  peer_side(const workload& work, int threads) : session_(environment_, work.model().c_str(), options(threads)) {}

  static std::vector<value> inputs_of(const sample& one) {
    std::vector<value> all;
    all.reserve(one.inputs.size());
    for (const rt::datum& input : one.inputs) all.push_back(over(input.view()));
    return all;
  }

  static rt::datum result(const value& of, std::size_t /*k*/) { return quiver_side::over(view(of)); }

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
    chosen.AddConfigEntry("session.x64quantprecision", "1");  // or else, without VNNI, sums of bytes saturate
    return chosen;
  }

  Ort::Env environment_{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session_;
  Ort::RunOptions run_;
  names inputs_{session_.GetInputNames()};
  names outputs_{session_.GetOutputNames()};
};
