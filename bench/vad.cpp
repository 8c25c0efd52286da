// vad [FOLDER]: Silero VAD on a recording, chunk by chunk, beside ONNX Runtime. The folder has the makers'
// silero_vad_16k.safetensors and silero_vad.onnx, a recording called speech.wav, and the probabilities that each model
// should give for it, one a line, in expected_safetensors.txt and expected_onnx.txt.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include <quiver/io/onnx/operators.hpp>
#include <quiver/onnx.hpp>
#include <quiver/safetensors.hpp>

#include "measure.hpp"
#include "onnx_runtime.hpp"
#include "vad/audio.hpp"
#include "vad/silero.hpp"

namespace {

namespace qv = quiver;

/// The published model's inputs and outputs.
struct onnx_tensors {
  qv::tensor<float, 1, 576> input{};
  qv::tensor<float, 2, 1, 128> state{};
  qv::tensor<float, 2, 1, 128> next_state{};
  qv::tensor<float, 1, 1> probability{};
  std::array<std::int64_t, 1> rate{silero::sample_rate};

  /// Puts the last 64 samples before the chunk, and calls `run()`.
  float detect(const silero::chunk& samples, const auto& run) {
    std::ranges::copy(samples, std::copy(input.end() - 64, input.end(), input.begin()));
    run();
    state = next_state;
    return probability[0];
  }
};

struct in_onnx_runtime : onnx_tensors {
  bench::onnx_runtime peer;

  in_onnx_runtime(const Ort::Env& environment, std::string_view model, GraphOptimizationLevel level = ORT_ENABLE_ALL)
      : peer(environment, model, level) {
    peer.input("input", input, {1, 576});
    peer.input("state", state, {2, 1, 128});
    peer.input("sr", rate, {});
    peer.output("output", probability, {1, 1});
    peer.output("stateN", next_state, {2, 1, 128});
  }
};

struct loaded_in_quiver : onnx_tensors {
  qv::runtime::instance instance;

  explicit loaded_in_quiver(std::string_view model)
      : instance(qv::compile(qv::parse_onnx(std::as_bytes(std::span{model})).value(), qv::onnx_operators())
                     .value()
                     .instantiate()) {}

  void run() { instance.run(input, state, rate[0], probability, next_state).value(); }
};

std::vector<float> numbers_in(const std::filesystem::path& path) {
  std::ifstream file{path};
  return {std::istream_iterator<float>{file}, {}};
}

int race(const std::filesystem::path& folder) {
  std::vector<silero::chunk> chunks;
  audio_stream audio{folder / "speech.wav", silero::sample_rate};
  for (silero::chunk next{}; audio.read(next) > 0;) chunks.push_back(next);

  auto instance = qv::compile(silero::net, qv::load_safetensors(folder / "silero_vad_16k.safetensors").value())
                      .value()
                      .instantiate();
  const auto ours = [&](const silero::chunk& samples) {
    float probability = 0;
    instance.run(samples, probability).value();
    return probability;
  };
  std::ifstream file{folder / "silero_vad.onnx", std::ios::binary};
  const std::string model{std::istreambuf_iterator<char>{file}, {}};
  const Ort::Env environment{ORT_LOGGING_LEVEL_ERROR};
  loaded_in_quiver loaded{model};
  in_onnx_runtime first{environment, model};
  in_onnx_runtime second{environment, model};
  const auto from_file = [&](const silero::chunk& samples) { return loaded.detect(samples, [&] { loaded.run(); }); };
  const auto plain = [&](const silero::chunk& samples) { return first.detect(samples, [&] { first.peer.run(); }); };
  const auto bound = [&](const silero::chunk& samples) {
    return second.detect(samples, [&] { second.peer.run_bound(); });
  };

  bench::report report;
  const auto contestant = [&](const char* name, auto& detect, const char* expected) {
    std::vector<float> found;
    for (const silero::chunk& samples : chunks) found.push_back(detect(samples));
    report.check(name, found, numbers_in(folder / expected), 1e-4);
    return bench::contestant{name, [&, k = std::size_t{0}]() mutable {
                               float probability = detect(chunks[k++ % chunks.size()]);
                               bench::hide(probability);
                             }};
  };
  const auto peer = contestant("ONNX Runtime, Run", plain, "expected_onnx.txt");
  const auto bound_peer = contestant("ONNX Runtime, IoBinding", bound, "expected_onnx.txt");
  report.race({.name = "Silero VAD in the DSL, per chunk", .target = 5, .turn_ns = 2e7},
              {contestant("Quiver", ours, "expected_safetensors.txt"), peer, bound_peer});
  report.race({.name = "Silero VAD from its ONNX file, per chunk", .target = 4, .turn_ns = 2e7},
              {contestant("Quiver", from_file, "expected_onnx.txt"), peer, bound_peer});
  report.race(
      {.name = "Silero VAD, from the file's bytes to the first result", .target = 1, .rounds = 11},
      {{"Quiver", [&] { loaded_in_quiver{model}.run(); }},
       {"ONNX Runtime", [&] { in_onnx_runtime{environment, model}.peer.run(); }},
       {"ONNX Runtime, unoptimised", [&] { in_onnx_runtime{environment, model, ORT_DISABLE_ALL}.peer.run(); }}});
  return report.exit_status();
}

}  // namespace

int main(int argc, char** argv) try {
  return race(argc > 1 ? argv[1] : QUIVER_SHARED_DATA "/silero-vad");
} catch (const std::exception& failure) {
  fmt::print(stderr, "vad: {}\n", failure.what());
  return 1;
}
