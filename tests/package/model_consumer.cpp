#include <cstdio>

#include "net.hpp"

int main() {
  auto instance = quiver::compile(net::net, net::embedded_weights().value()).value().instantiate();
  net::dry_type dry{};
  net::wet_type wet{};
  for (float& sample : dry) sample = 0.1F;
  instance.run(dry, wet).value();
  std::printf("%.1f\n", static_cast<double>(wet[wet.size() - 1]));
}
