#pragma once

#include <span>

#include "generated/amplifier.hpp"

// Under clang's -fsanitize=realtime, a function with this attribute ends the program if it allocates, locks or makes a
// system call.
#if __has_cpp_attribute(clang::nonblocking)
#define NONBLOCKING [[clang::nonblocking]]
#else
#define NONBLOCKING
#endif

/// What a plug-in would hold. Make it before the audio starts, since that allocates.
class effect {
 public:
  static constexpr int frames = amplifier::dry_type::size();

  /// The audio callback. It returns whether it could fill `wet`.
  bool process(std::span<const float, frames> dry, std::span<float, frames> wet) noexcept NONBLOCKING {
    return instance_.run(dry, wet).has_value();
  }

 private:
  quiver::instance_of<amplifier::net> instance_ =
      quiver::compile(amplifier::net, amplifier::embedded_weights().value()).value().instantiate();
};
