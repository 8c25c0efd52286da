// A recurrent model from PyTorch inside an audio callback. make_model.py makes amplifier.onnx, and the header in
// generated/ says how it was made from that. A loop stands in for the sound card, and times each call.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <numbers>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include "effect.hpp"

namespace {

constexpr double sample_rate = 48'000;

/// A chord that is plucked each second.
float guitar(std::size_t frame) {
  const double time = std::fmod(static_cast<double>(frame) / sample_rate, 1);
  double sum = 0;
  for (const double pitch : {110, 165, 220}) sum += std::sin(2 * std::numbers::pi * pitch * time);
  return static_cast<float>(0.25 * std::exp(-3 * time) * sum);
}

/// Compares the model with the circuit that it was trained on.
class listener {
 public:
  void hear(double dry, double wet) {
    circuit_ = (0.8 * circuit_) + (0.2 * std::tanh(5 * dry));
    signal_ += circuit_ * circuit_;
    noise_ += (wet - circuit_) * (wet - circuit_);
  }

  [[nodiscard]] double error_in_decibels() const { return 10 * std::log10(noise_ / signal_); }

 private:
  double circuit_ = 0;
  double signal_ = 0;
  double noise_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  std::size_t calls = 1'000'000;
  CLI::App app{"Runs a generated model of an amplifier in an audio callback, and times each call.", "amplifier"};
  app.add_option("--calls", calls, "How many blocks to process")
      ->check(CLI::Range(1, 100'000'000))
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  effect amplifier;
  listener ear;
  std::vector<double> latencies(calls);
  std::array<float, effect::frames> dry{};
  std::array<float, effect::frames> wet{};
  for (std::size_t frame = 0; double& latency : latencies) {
    for (float& sample : dry) sample = guitar(frame++);
    const auto start = std::chrono::steady_clock::now();
    if (!amplifier.process(dry, wet)) throw std::runtime_error{"a block failed"};
    latency = std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}.count();
    for (std::size_t k = 0; k < dry.size(); ++k) ear.hear(dry[k], wet[k]);
  }

  std::ranges::sort(latencies);
  const double allowed = 1e6 * effect::frames / sample_rate;
  fmt::print("{} calls of {} frames, each with {:.0f} µs to take\n", calls, effect::frames, allowed);
  fmt::print("median  {:8.1f} µs\n", latencies[calls / 2]);
  fmt::print("p99.99  {:8.1f} µs\n", latencies[calls - 1 - (calls / 10'000)]);
  fmt::print("worst   {:8.1f} µs\n", latencies.back());
  fmt::print("late    {:8} calls\n", latencies.end() - std::ranges::upper_bound(latencies, allowed));
  fmt::print("error   {:8.1f} dB, against the circuit\n", ear.error_in_decibels());
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "amplifier: %s\n", failure.what()));
  return 1;
}
