// The least program around a generated network with one input, for its size.

#include <array>
#include <cstdio>

#include "network.hpp"

int main() {
  static const std::array<float, 4096> silence{};
  const std::array<const void*, 1> inputs{silence.data()};
  std::printf("%g\n", static_cast<double>(load_network("net.safetensors")(inputs)[0]));
}
