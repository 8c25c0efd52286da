// The runtime scheduler from its headers alone, with one set of kernels. Another test sees that it has no others.
//
// flags: -O0 -fno-exceptions -fno-rtti

#include <quiver/runtime.hpp>

int main() {
  namespace qv = quiver;
  qv::runtime::registry operators;
  qv::runtime::add_elementwise_kernels<float>(operators);

  qv::runtime::builder g;
  const auto x = g.input({"x"});
  g.output("y", qv::cond(g.input({"sums"}), [&] { return qv::sum(x); }, [&] { return qv::relu(x) + 1; }));
  auto instance = qv::compile(g.finish().value(), operators).value().instantiate();

  using pair = qv::tensor<float, 2>;
  pair y{};
  const bool adds = instance.run(pair{-1, 2}, false, y) && y == pair{1, 3};
  const auto summed = instance.run(pair{}, true, y);
  return adds && !summed && summed.error().cause() == "the registry has no kernel for reduce on float32" ? 0 : 1;
}
