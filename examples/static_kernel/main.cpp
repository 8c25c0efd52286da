// A static graph as a kernel of a loaded model. mixer.onnx, which export.py writes, mixes any number of sources, and
// then names an operator that ONNX does not have.

#include <cstdio>
#include <exception>
#include <vector>

#include <fmt/format.h>

#include <quiver/io/onnx/operators.hpp>
#include <quiver/onnx.hpp>

namespace qv = quiver;

namespace {

using block = qv::tensor<float, 4>;

/// Turns a block down as a whole if its peak is above 1.
constexpr qv::graph limiter = [](qv::builder&, qv::value<block> x) { return x / qv::maximum(qv::max(qv::abs(x)), 1); };

}  // namespace

int main() try {
  qv::runtime::registry operators = qv::onnx_operators();
  qv::runtime::add_model(operators, {"audio::Limiter"}, qv::compile(limiter).value());
  auto mixer = qv::compile(qv::load_onnx(QUIVER_EXAMPLE_DIR "/mixer.onnx").value(), operators).value().instantiate();

  std::vector<float> gains;
  std::vector<float> channels;
  for (const block& source : {block{0, 1, 0, -1}, block{1, 1, -1, -1}, block{-3, 6, 3, 0}}) {
    gains.push_back(0.5F);
    channels.insert(channels.end(), source.begin(), source.end());
    block mixed{};
    mixer.run(gains, channels, mixed).value();
    fmt::print("{} of the sources: {:.2f}\n", gains.size(), mixed);
  }
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "static_kernel: %s\n", failure.what()));
  return 1;
}
