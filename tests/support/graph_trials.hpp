#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <quiver/quiver.hpp>

#include "support/plain_array.hpp"

// Runs a graph on seeded inputs, and compares its outputs with plain arrays.

namespace support {

template <class T, int... Extents>
using tensor_value = quiver::value<quiver::tensor<T, Extents...>>;

template <int... Extents>
using floats = tensor_value<float, Extents...>;

template <int... Extents>
using weight = quiver::tensor<float, Extents...>;

struct trial_options {
  double tolerance = 1e-5;  ///< of an expected number's magnitude, or of 1 if that is more
  double large = 1e12;      ///< less for layers in a chain, in whose sums large numbers cancel
  double extremes = 0.7;    ///< the chance that an input has an extreme number, in a trial that allows one
  int count = 35;           ///< the first two have no extreme numbers
  int integers = 100;       ///< integer inputs are from minus this (or 0) up to one less than this
};

/// A number from -2 to 2.
inline double random_number(std::mt19937& random) { return (static_cast<double>(random()) * 0x1p-30) - 2; }

/// Weights from -1 to 1, kept as plain arrays too.
class random_weights {
 public:
  random_weights() = default;

  [[gnu::noinline]] random_weights(std::initializer_list<std::pair<std::string_view, quiver::shape>> shapes) {
    std::mt19937 random{1};
    for (const auto& [name, extents] : shapes) {
      std::vector<float> numbers(static_cast<std::size_t>(extents.size()));
      for (float& number : numbers) number = static_cast<float>(random_number(random) / 2);
      set_.set(name, numbers, extents).value();
    }
  }

  [[nodiscard]] const quiver::weights& set() const { return set_; }

  [[gnu::noinline]] plain::array operator[](std::string_view name) const {
    const quiver::any_tensor* found = set_.find(name);
    REQUIRE(found != nullptr);
    plain::array numbers{found->type().shape, 0};
    found->read({quiver::dtype::float64, numbers.shape}, numbers.elements.data()).value();
    return numbers;
  }

 private:
  quiver::weights set_;
};

/// The memory of one of `run`'s arguments. It is of the exact size, so that a sanitizer sees any overrun.
class argument {
 public:
  argument(quiver::tensor_type type, plain::index length) : type_(type) {
    if (type_.shape.bounded()) type_.shape[0] = length;
    bytes_.assign(static_cast<std::size_t>(type_.bytes()), std::byte{0x55});
  }

  /// What `run` takes for a `T`.
  template <class T>
  decltype(auto) as() {
    if constexpr (quiver::element<T>) {
      return elements<T>().front();
    } else {
      return elements<typename T::value_type>();
    }
  }

  /// Of each seven trials, one has fine numbers, one has whole halves so that there are ties and zeros, and each of the
  /// others has one extreme number.
  [[gnu::noinline]] void randomise(std::mt19937& random, int trial, const trial_options& options) {
    const std::array extremes{std::numeric_limits<double>::quiet_NaN(), plain::infinity, -plain::infinity,
                              options.large, -options.large};
    const auto kind = static_cast<std::size_t>(trial % 7);
    plain::array x{type_.shape, 0};
    const int least = type_.dtype >= quiver::dtype::uint8 ? 0 : -options.integers;
    for (double& number : x.elements) {
      if (quiver::detail::is_floating(type_.dtype)) {
        number = kind == 1 ? std::round(2 * random_number(random)) / 2 : random_number(random);
      } else if (type_.dtype == quiver::dtype::boolean) {
        number = static_cast<double>(random() % 2);
      } else {
        number = least + static_cast<double>(random() % static_cast<unsigned>(options.integers - least));
      }
    }
    const bool extreme = kind >= 2 && static_cast<double>(random()) < options.extremes * 0x1p32;
    if (extreme && quiver::detail::is_floating(type_.dtype) && !x.elements.empty()) {
      x.elements[random() % x.elements.size()] = extremes[kind - 2] * (1 + (random_number(random) / 4));
    }
    visit([&]<class T>(std::span<T> to) {
      for (std::size_t i = 0; i < to.size(); ++i) to[i] = static_cast<T>(x.elements[i]);
    });
  }

  [[gnu::noinline]] plain::array read() {
    plain::array x{type_.shape, 0};
    visit([&](auto from) {
      for (std::size_t i = 0; i < from.size(); ++i) x.elements[i] = static_cast<double>(from[i]);
    });
    return x;
  }

  /// Describes how it differs from `expected`. Empty if it does not.
  [[gnu::noinline]] std::string difference_from(plain::in expected, double tolerance) {
    const plain::array found = read();
    if (found.shape != expected.shape) return fmt::format("the shape is {}, not {}", found.shape, expected.shape);
    if (!quiver::detail::is_floating(type_.dtype)) tolerance = 0;
    if (type_.dtype == quiver::dtype::float64) tolerance *= 1e-8;
    for (std::size_t i = 0; i < found.elements.size(); ++i) {
      const double is = found.elements[i];
      double wanted = expected.elements[i];
      if (type_.dtype == quiver::dtype::float32) wanted = static_cast<float>(wanted);
      if (is == wanted || (std::isnan(is) && std::isnan(wanted))) continue;
      if (std::isfinite(wanted) && std::abs(is - wanted) <= tolerance * std::max(1.0, std::abs(wanted))) continue;
      return fmt::format("element {} is {}, not {}", i, is, wanted);
    }
    return {};
  }

 private:
  template <class T>
  std::span<T> elements() {
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  void visit(const auto& f) {
    std::apply([&]<class... T>(T...) { ((quiver::dtype_of<T> == type_.dtype ? f(elements<T>()) : void()), ...); },
               quiver::detail::element_types{});
  }

  quiver::tensor_type type_;
  std::vector<std::byte> bytes_;
};

/// The part of `check_graph` that is compiled once.
class trials {
 public:
  trials(std::span<const quiver::tensor_type> types, std::size_t inputs, const trial_options& options)
      : types_(types), inputs_(inputs), options_(options) {}

  std::vector<argument> arguments;
  plain::arrays inputs;

  /// Prepares the next trial, if there is one. Lengths go through 0, the bound, and others between.
  [[gnu::noinline]] bool next() {
    if (++number_ == options_.count) return false;
    plain::index bound = 0;
    for (const quiver::tensor_type& type : types_) bound = type.shape.bounded() ? -type.shape[0] : bound;
    length_ = number_ % 5 == 0 ? bound : (number_ % 5 == 1 ? 0 : static_cast<plain::index>(random_() % (bound + 1)));
    arguments.clear();
    inputs.clear();
    for (const quiver::tensor_type& type : types_) arguments.emplace_back(type, length_);
    for (argument& input : std::span{arguments}.first(inputs_)) {
      input.randomise(random_, number_, options_);
      inputs.push_back(input.read());
    }
    return true;
  }

  /// Also checks that the run left its inputs alone.
  [[gnu::noinline]] void expect(const plain::arrays& outputs) {
    REQUIRE(inputs_ + outputs.size() == arguments.size());
    std::string faults;
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      const bool is_input = k < inputs_;
      const std::string fault = is_input ? arguments[k].difference_from(inputs[k], 0)
                                         : arguments[k].difference_from(outputs[k - inputs_], options_.tolerance);
      if (fault.empty()) continue;
      faults += fmt::format("\n{} {}: {}", is_input ? "input" : "output", is_input ? k : k - inputs_, fault);
    }
    INFO("trial ", number_, ", length ", length_);
    REQUIRE(faults == "");
  }

 private:
  std::span<const quiver::tensor_type> types_;
  std::size_t inputs_;
  trial_options options_;
  std::mt19937 random_{2};
  int number_ = -1;
  plain::index length_ = 0;
};

template <class T>
auto as_tuple(quiver::value<T>) -> std::tuple<quiver::value<T>>;

template <class... Values>
auto as_tuple(std::tuple<Values...>) -> std::tuple<Values...>;

/// Checks that one instance of `Net` gives `reference(inputs...)` run after run.
template <const auto& Net>
void check_graph(const auto& reference, const random_weights& weights = {}, const trial_options& options = {}) {
  using traced = quiver::detail::traced<quiver::detail::source_of<Net>>;
  using outputs = decltype(as_tuple(std::declval<typename traced::outputs>()));
  constexpr std::size_t inputs = std::tuple_size_v<typename traced::inputs>;
  auto instance = quiver::compile(Net, weights.set()).value().instantiate();

  [&]<class... In, class... Out, std::size_t... I, std::size_t... O>(
      std::type_identity<std::tuple<quiver::value<In>...>>, std::type_identity<std::tuple<quiver::value<Out>...>>,
      std::index_sequence<I...>, std::index_sequence<O...>) {
    static constexpr std::array types{quiver::detail::tensor_type_of<In>..., quiver::detail::tensor_type_of<Out>...};
    for (trials t{types, inputs, options}; t.next();) {
      instance.run(t.arguments[I].template as<In>()..., t.arguments[inputs + O].template as<Out>()...).value();
      t.expect(reference(t.inputs[I]...));
    }
  }(std::type_identity<typename traced::inputs>{}, std::type_identity<outputs>{}, std::make_index_sequence<inputs>{},
    std::make_index_sequence<std::tuple_size_v<outputs>>{});
}

}  // namespace support
