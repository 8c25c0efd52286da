#pragma once

#include <array>

#include <quiver/io/onnx/operators/arithmetic.hpp>
#include <quiver/ops/activations.hpp>

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// A function with up to two parameters, as an operator of its own or within a recurrent layer.
struct activation {
  std::string_view name;
  term (*apply)(term x, double alpha, double beta);
  int parameters = 0;
  double alpha = 0;
  double beta = 0;
};

inline term leaky(term x, term slope) { return choose(x < 0.0, x * slope, x); }
inline term elu(term x, double alpha) { return {x.b, ops::elu(x.b, x, x.number(alpha))}; }
inline term softplus(term x) { return {x.b, ops::softplus(x.b, x)}; }
inline term mish(term x) { return x * tanh(softplus(x)); }

inline constexpr auto activations = std::to_array<activation>({
    {"Affine", [](term x, double alpha, double beta) { return (x * alpha) + beta; }, 2, 1},
    {"Elu", [](term x, double alpha, double) { return elu(x, alpha); }, 1, 1},
    {"HardSigmoid", [](term x, double alpha, double beta) { return clipped((x * alpha) + beta, 0.0, 1.0); }, 2, 0.2F,
     0.5},
    {"LeakyRelu", [](term x, double alpha, double) { return leaky(x, x.number(alpha)); }, 1, 0.01F},
    {"Relu", [](term x, double, double) { return relu(x); }},
    {"ScaledTanh", [](term x, double alpha, double beta) { return tanh(x * beta) * alpha; }, 2, 1, 1},
    {"Sigmoid", [](term x, double, double) { return sigmoid(x); }},
    {"Softplus", [](term x, double, double) { return softplus(x); }},
    {"Softsign", [](term x, double, double) { return x / (abs(x) + 1.0); }},
    {"Tanh", [](term x, double, double) { return tanh(x); }},
    {"ThresholdedRelu", [](term x, double alpha, double) { return only_where(x > alpha, x); }, 1, 1},
});

template <text Name>
void activate(expansion& e) {
  constexpr activation own = *std::ranges::find(activations, Name.view(), &activation::name);
  if (!ops::require_floating(e.b, e[0])) return;
  const double alpha = number(e, "alpha", own.alpha);
  const id y = own.apply(input(e, 0), alpha, number(e, "beta", own.beta));
  if (own.name == "Elu" || own.name == "LeakyRelu")
    e.spell(y, {e[0]}, "qv::{}($0, {})", own.name == "Elu" ? "elu" : "leaky_relu",
            rt::literal_of(static_cast<float>(alpha)));
  e.give(y);
}

/// An operator that is one function of the DSL.
template <text Name, id (*Function)(graph_builder&, id)>
term spelled(const expansion& e) {
  const id y = Function(e.b, e[0]);
  e.spell(y, {e[0]}, "qv::{}($0)", Name.view());
  return {e.b, y};
}

inline void celu(expansion& e) {
  const term x = input(e, 0);
  const double alpha = number(e, "alpha", 1);
  if (ops::require_floating(e.b, x)) e.give(relu(x) + at_most((exp(x / alpha) - 1.0) * alpha, 0.0));
}

inline void selu(expansion& e) {
  if (ops::require_floating(e.b, e[0]))
    e.give(elu(input(e, 0), number(e, "alpha", 1.67326319F)) * number(e, "gamma", 1.05070102F));
}

inline term gelu_of(const expansion& e) {
  return choice(e, "approximate", {"none", "tanh"}) == 0 ? spelled<"gelu", ops::gelu>(e)
                                                         : spelled<"gelu_tanh", ops::gelu_tanh>(e);
}

inline term swish_of(const expansion& e) {
  const term x = input(e, 0);
  const double alpha = number(e, "alpha", 1);
  return x * sigmoid(alpha == 1 ? x : x * like(x, alpha));
}

/// An activation of the first input, times the second if there is one.
template <term (*Of)(const expansion&)>
void gated(expansion& e) {
  if (ops::require_floating(e.b, e[0]) && require_shape(e, 1, e.type(0).shape))
    e.give(e.has(1) ? Of(e) * input(e, 1) : Of(e));
}

inline void shrink(expansion& e) {
  const term x = floating(input(e, 0));
  const double bias = number(e, "bias", 0);
  const double edge = number(e, "lambd", 0.5);
  e.give(as(choose(x < -edge, x + bias, only_where(x > edge, x - bias)), e.type(0).dtype));
}

inline constexpr auto activation_operators = std::to_array<entry>({
    {"Celu", {"t", celu, "alpha:f"}},
    {"Elu", {"t", activate<"Elu">, "alpha:f"}},
    {"GeGLU", {"tt", gated<gelu_of>, "approximate:s"}},
    {"Gelu", {"t", gated<gelu_of>, "approximate:s"}},
    {"HardSigmoid", {"t", activate<"HardSigmoid">, "alpha:f beta:f"}},
    {"HardSwish", {"t", [](expansion& e) { e.give(spelled<"hard_swish", ops::hard_swish>(e)); }}},
    {"LeakyRelu", {"t", activate<"LeakyRelu">, "alpha:f"}},
    {"Mish", {"t", formula<mish>}},
    {"PRelu", {"tt", [](expansion& e) { e.give(leaky(input(e, 0), fitted(input(e, 1), input(e, 0)))); }}},
    {"Relu", {"t", unary<scalar_op::relu>}},
    {"Selu", {"t", selu, "alpha:f gamma:f"}},
    {"Shrink", {"t", shrink, "bias:f lambd:f"}},
    {"Sigmoid", {"t", unary<scalar_op::sigmoid>}},
    {"Softplus", {"t", gated<spelled<"softplus", ops::softplus>>}},
    {"Softsign", {"t", activate<"Softsign">}},
    {"SwiGLU", {"tt", gated<swish_of>, "alpha:f"}},
    {"Swish", {"t", gated<swish_of>, "alpha:f"}},
    {"Tanh", {"t", unary<scalar_op::tanh>}},
    {"ThresholdedRelu", {"t", activate<"ThresholdedRelu">, "alpha:f"}},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
