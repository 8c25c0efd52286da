#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <tuple>
#include <utility>

#include <quiver/quiver.hpp>

// What node_cases.py puts around each generated graph. A case's folder has the bytes of its inputs, and gets those of
// its outputs.

quiver::weights weights_in(const std::string& folder);
void read_input(const std::string& folder, int number, std::span<std::byte> into);
void write_output(const std::string& folder, int number, std::span<const std::byte> from);

/// Each batch defines it.
void run_case(const std::string& folder, int number);

template <const auto& Net, int... In, int... Out>
void run_graph(const std::string& folder, std::integer_sequence<int, In...> /*inputs*/,
               std::integer_sequence<int, Out...> /*outputs*/) {
  using model = quiver::model_of<Net>;
  static std::tuple<typename model::template data_source<In>::type...> inputs;
  static std::tuple<typename model::template output<Out>::type...> outputs;
  (read_input(folder, In, std::as_writable_bytes(std::span{&std::get<In>(inputs), 1})), ...);
  quiver::compile<Net>(weights_in(folder))
      .value()
      .instantiate()
      .run(std::get<In>(inputs)..., std::get<Out>(outputs)...)
      .value();
  (write_output(folder, Out, std::as_bytes(std::span{&std::get<Out>(outputs), 1})), ...);
}

template <const auto& Net, int Inputs, int Outputs>
void run_graph(const std::string& folder) {
  run_graph<Net>(folder, std::make_integer_sequence<int, Inputs>{}, std::make_integer_sequence<int, Outputs>{});
}
