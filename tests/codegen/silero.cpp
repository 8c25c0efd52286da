#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <span>

#include <doctest/doctest.h>

#if defined(QUIVER_SILERO_WEIGHTS)
#include <quiver/safetensors.hpp>

#include "silero_vad.hpp"
#include "vad/audio.hpp"
#endif

TEST_CASE("Silero VAD, generated from its ONNX file, gives its makers' probabilities") {
#if defined(QUIVER_SILERO_WEIGHTS)
  auto instance =
      quiver::compile(silero_vad::net, quiver::load_safetensors(QUIVER_SILERO_WEIGHTS).value()).value().instantiate();
  audio_stream audio{QUIVER_SHARED_DATA "/silero-vad/speech.wav", 16'000};
  std::ifstream expected{QUIVER_SHARED_DATA "/silero-vad/expected_onnx.txt"};
  silero_vad::input_type input{};
  int chunks = 0;
  for (float wanted = 0; audio.read(std::span{input}.last(512)) > 0 && expected >> wanted; ++chunks) {
    silero_vad::output_type found{};
    instance.run(input, found).value();
    REQUIRE(std::abs(found[0] - wanted) < 1e-4F);
    std::copy(input.end() - 64, input.end(), input.begin());
  }
  CHECK(chunks > 100);
#else
  std::puts("SKIPPED: Silero's model or the libraries for sound are missing");
#endif
}
