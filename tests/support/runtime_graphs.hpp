#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include <quiver/runtime.hpp>

// Short ways to build and run graphs at run time.

namespace support {

namespace qv = quiver;
namespace rt = quiver::runtime;

/// A graph of inputs of any type, called `a`, `b` and so on, whose outputs are what `body(g, inputs...)` returns.
template <std::size_t Inputs = 1>
rt::graph graph_of(const auto& body) {
  rt::builder g;
  std::array<rt::value, Inputs> inputs;
  for (char name = 'a'; rt::value & input : inputs) input = g.input({{name++}});
  int count = 0;
  qv::detail::transform_bundle(std::apply([&](auto... each) { return body(g, each...); }, inputs),
                               [&](auto one) { return g.output("y" + std::to_string(count++), one), one; });
  return g.finish().value();
}

template <std::size_t Inputs = 1>
rt::model model_of(const auto& body, rt::options settings = {}) {
  return qv::compile(graph_of<Inputs>(body), rt::all_kernels(), std::move(settings)).value();
}

template <class T = float>
qv::any_tensor tensor_of(const qv::shape& extents, const std::vector<std::type_identity_t<T>>& elements) {
  return qv::any_tensor::from(elements, extents).value();
}

inline qv::any_tensor filled(const qv::shape& extents, float number) {
  return tensor_of(extents, std::vector(static_cast<std::size_t>(extents.size()), number));
}

}  // namespace support
