// vad FOLDER: Silero VAD, generated from its ONNX file, beside ONNX Runtime.

#include <array>

#include "network.hpp"
#include "silero_trial.hpp"

int main(int /*argc*/, char** argv) {
  silero_trial trial{argv[1]};
  const network generated = load_network("net.safetensors");
  const Ort::Env environment{ORT_LOGGING_LEVEL_ERROR};
  onnx_tensors own;
  in_onnx_runtime first{environment, trial.model};
  in_onnx_runtime second{environment, trial.model};
  const std::array<const void*, 1> inputs{&own.input};
  const auto ours = [&](const silero::chunk& samples) {
    return own.detect(samples, [&] { own.probability[0] = generated(inputs)[0]; });
  };
  const auto plain = [&](const silero::chunk& samples) { return first.detect(samples, [&] { first.peer.run(); }); };
  const auto bound = [&](const silero::chunk& samples) {
    return second.detect(samples, [&] { second.peer.run_bound(); });
  };
  trial.report.race({.name = "Silero VAD, per chunk", .target = 5, .turn_ns = 2e7},
                    {trial.contestant("generated", ours, "expected_onnx.txt"),
                     trial.contestant("ONNX Runtime, Run", plain, "expected_onnx.txt"),
                     trial.contestant("ONNX Runtime, IoBinding", bound, "expected_onnx.txt")});
  return trial.report.exit_status();
}
