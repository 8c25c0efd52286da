// large NAME MODEL.onnx EXTENT...: a generated network beside the runtime scheduler, on random inputs of that shape.

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <quiver/onnx.hpp>

#include "measure.hpp"
#include "network.hpp"

namespace qv = quiver;
namespace rt = quiver::runtime;

namespace {

/// Pixels, tokens, or a mask or segments that are all 1.
rt::datum random_input(const rt::port& port, const qv::shape& extents, bool is_first) {
  std::mt19937 random{1};
  const auto count = static_cast<std::size_t>(extents.size());
  std::vector<float> pixels(count);
  std::vector<std::int64_t> tokens(count, 1);
  for (std::size_t k = 0; is_first && k < count; ++k) {
    pixels[k] = std::normal_distribution<float>{}(random);
    tokens[k] = std::uniform_int_distribution{1000, 20000}(random);
  }
  const void* const data = port.dtype == qv::dtype::int64 ? static_cast<void*>(tokens.data()) : pixels.data();
  return rt::datum::copy({{port.dtype.value(), extents}, data}).value();
}

}  // namespace

int main(int argc, char** argv) {
  qv::shape extents;
  for (int k = 3; k < argc; ++k) extents.push_back(std::stoi(argv[k]));
  const rt::model model = qv::compile(qv::load_onnx(argv[2]).value(), qv::onnx_operators()).value();
  rt::instance loaded = model.instantiate();
  std::vector<rt::datum> inputs;
  std::vector<const void*> elements;
  for (const rt::port& port : model.inputs())
    elements.push_back(inputs.emplace_back(random_input(port, extents, inputs.empty())).data());
  const network generated = load_network("net.safetensors");

  std::span<const float> found;
  std::vector<rt::datum> expected(1);
  bench::report report;
  report.race({.name = argv[1], .target = 1},
              {{"generated", [&] { found = generated(elements); }},
               {"the runtime scheduler", [&] { loaded.run_on(inputs, expected).value(); }}});
  report.check("the output", found, expected[0].elements<float>(), 1e-4);
  return report.exit_status();
}
