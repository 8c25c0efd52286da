#include <fmt/format.h>

#include <quiver/runtime.hpp>

namespace qv = quiver;

int main() {
  qv::runtime::builder g;
  g.output("y", qv::apply([](int x) { return x * x; }, g.input({"x"})));
  int y = 0;
  qv::compile(g.finish().value(), {}).value().instantiate().run(7, y).value();
  fmt::print("{}\n", y);
}
