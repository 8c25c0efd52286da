#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <range/v3/view/transform.hpp>

#include <quiver/core/digest.hpp>
#include <quiver/core/format.hpp>
#include <quiver/io/codegen/body.hpp>

namespace quiver::detail::inline QUIVER_ISA::codegen {

/// What to generate.
struct order {
  std::filesystem::path header;
  std::vector<fixed_input> inputs{};            ///< one for each of the model's
  std::map<std::string, std::string> states{};  ///< from an input's name to an output's
  std::string space{};                          ///< by default, after the header's name
  bool embed = false;
  std::vector<std::string> command{};  ///< for the comment

  /// An embedded file is found by adding to `__FILE__`.
  [[nodiscard]] std::filesystem::path weights_file() const {
    return embed ? std::filesystem::path{header}.concat(".safetensors")
                 : std::filesystem::path{header}.replace_extension("safetensors");
  }
};

/// Writes the text around a graph's body: its ports, its state, and the way to its weights.
class header_writer {
 public:
  header_writer(const rt::module& source, fixed_graph& fixed, const order& asked)
      : source_(source),
        fixed_(fixed),
        asked_(asked),
        constants_(fixed),
        uses_(fixed, constants_),
        body_(fixed, constants_, uses_, names_) {
    names_.take("net");
  }

  weights& stored() { return constants_.stored; }

  /// Call it once.
  result<std::string> write() {
    const std::string space =
        asked_.space.empty() ? identifier_for(asked_.header.stem().string(), "the") : asked_.space;
    if (!is_namespace(space))
      return make_error(errc::invalid_argument, "--namespace: {} cannot name a namespace", in_quotes(space));
    if (uses_.failed) return *uses_.failed;
    if (result<> paired = pair_states(); !paired) return paired.error();
    write_body();
    if (constants_.failed) return *constants_.failed;

    const bool needs_builder =
        body_.text.find("g.") != std::string::npos || body_.text.find("(g,") != std::string::npos;
    parameters_.insert(parameters_.begin(), needs_builder ? "qv::builder& g" : "qv::builder& /*g*/");
    return fmt::format(
        "{0}\n#pragma once\n\n#include <cstdint>\n#include <limits>\n#include <tuple>\n\n{1}#include "
        "<quiver/quiver.hpp>\n{2}\n"
        "namespace {3} {{\n\nnamespace qv = quiver;\n\ntemplate <int... Extents>\nusing floats = qv::tensor<float, "
        "Extents...>;\n\n"
        "{4}\n{5}{6}}};\n{7}\n}}  // namespace {3}\n",
        comment(), body_.needs_extras ? "#include <quiver/extras.hpp>\n" : "",
        asked_.embed ? "#include <quiver/safetensors.hpp>\n" : "", space, aliases_,
        wrapped(fmt::format("inline constexpr qv::graph net = []({}) {{", fmt::join(parameters_, ", ")), 0), body_.text,
        asked_.embed ? embedding() : "");
  }

 private:
  static bool is_namespace(std::string_view name) {
    for (std::size_t end = 0; (end = name.find("::")) != std::string_view::npos; name.remove_prefix(end + 2)) {
      if (!is_free_identifier(name.substr(0, end))) return false;
    }
    return is_free_identifier(name);
  }

  static result<int> port_named(const std::vector<runtime::port>& ports, const std::string& name,
                                std::string_view side) {
    const auto found = std::ranges::find(ports, name, &runtime::port::name);
    if (found != ports.end()) return static_cast<int>(found - ports.begin());
    return make_error(errc::invalid_argument, "--state: the model has no {} {}; it has {}", side, in_quotes(name),
                      ports | ranges::views::transform(&runtime::port::name));
  }

  result<> pair_states() {
    for (const auto& [in, out] : asked_.states) {
      const result<int> input = port_named(source_.inputs, in, "input");
      const result<int> output = port_named(source_.outputs, out, "output");
      if (!input || !output) return (input ? output : input).error();
      if (fixed_.inputs[*input] == none)
        return make_error(errc::invalid_argument, "--state: the input {} is bound too", in_quotes(in));
      const tensor_type& first = fixed_.type(fixed_.inputs[*input]);
      const tensor_type& next = fixed_.type(fixed_.outputs[*output]);
      if (first != next)
        return make_error(errc::invalid_argument, "--state: the input {} is {}, but the output {} is {}", in_quotes(in),
                          first, in_quotes(out), next);
      next_of_[*input] = *output;
    }
    return {};
  }

  /// Lists a port in the comment. Returns false if a static graph cannot have it.
  bool describe(std::string& list, const runtime::port& port, const tensor_type& type, std::string_view more = {}) {
    const bool is_empty = type.shape.size() == 0;
    (is_empty ? left_out_ : list) +=
        fmt::format("//   {:?}: {}{}{}\n", port.name, type, is_short_float(type.dtype) ? ", as float" : "", more);
    return !is_empty;
  }

  std::string alias_for(const std::string& variable, id value) {
    const std::string alias = names_.take(variable + "_type");
    aliases_ += fmt::format("using {} = {};\n", alias, cpp_type_of(fixed_.type(value)));
    return alias;
  }

  /// Returns the variable of its state, if it is one.
  std::string add_input(int k) {
    const runtime::port& port = source_.inputs[static_cast<std::size_t>(k)];
    const id value = fixed_.inputs[k];
    const auto next = next_of_.find(k);
    const bool is_state = next != next_of_.end();
    const std::string source =
        is_state ? fmt::format(", from {:?}", source_.outputs[static_cast<std::size_t>(next->second)].name) : "";
    if (value == none || !describe(is_state ? states_ : inputs_, port, fixed_.type(value), source)) return {};
    const std::string variable = names_.take(identifier_for(port.name, "input"));
    const bool is_read = uses_[value].readers > 0;
    body_.declared(value, variable);
    if (!is_state) {
      parameters_.push_back(
          fmt::format("qv::value<{}> {}", alias_for(variable, value), is_read ? variable : "/*" + variable + "*/"));
      return {};
    }
    const std::string kept = names_.take("kept_" + variable);
    body_.line(fmt::format("auto {} = g.state<{}>({});", kept, cpp_type_of(fixed_.type(value)),
                           string_literal(weight_key(port.name))));
    if (is_read) body_.line(fmt::format("auto {} = {}.read();", variable, kept));
    return kept;
  }

  void write_body() {
    std::vector<std::pair<std::string, id>> writes;
    for (int k = 0; k < fixed_.inputs.size; ++k) {
      if (const std::string kept = add_input(k); !kept.empty()) writes.emplace_back(kept, fixed_.outputs[next_of_[k]]);
    }
    ids results;
    for (int k = 0; k < fixed_.outputs.size; ++k) {
      const runtime::port& port = source_.outputs[static_cast<std::size_t>(k)];
      const id value = fixed_.outputs[k];
      const std::string variable = names_.take(identifier_for(port.name, "output"));
      body_.prefer_name(value, variable);
      const bool is_state = std::ranges::any_of(next_of_, [&](const auto& pair) { return pair.second == k; });
      if (!is_state && describe(outputs_, port, fixed_.type(value))) alias_for(variable, value), results.push(value);
    }
    body_.write_region(run_region);
    for (const auto& [kept, value] : writes) body_.line(fmt::format("{}.write({});", kept, body_.expression(value)));
    if (results.size > 0) body_.line(fmt::format("return {};", body_.bundle(results)));
  }

  [[nodiscard]] std::string comment() const {
    std::string text = "// Generated by:\n//  ";
    for (std::size_t column = 0; const std::string& word : asked_.command) {
      if (column > 80 && word.starts_with("--")) text += "\n//    ", column = 0;
      column += word.size() + 1;
      text += ' ' + shell_word(word);
    }
    text += '\n';
    for (const auto& [title, list] : {std::pair{"Inputs", inputs_},
                                      {"Outputs", outputs_},
                                      {"State, which starts as zeros", states_},
                                      {"Left out, as they have no elements", left_out_}}) {
      if (!list.empty()) text += fmt::format("// {}:\n{}", title, list);
    }
    if (constants_.stored.empty() || asked_.embed) return text;
    return text + fmt::format("// Weights:\n//   {:?}\n", asked_.weights_file().filename().string());
  }

  /// The symbol is a hash of the weights. So no two models' clash, and the header changes whenever they do.
  [[nodiscard]] std::string embedding() const {
    digest hash;
    for (const auto& [name, tensor] : constants_.stored)
      hash.add(fmt::format("{:?}{}", name, tensor.type())).add(tensor.bytes());
    return fmt::format(
        "\nQUIVER_EMBED_FILE(quiver_weights_{0:016x}, __FILE__ \".safetensors\");\n\n"
        "/// For `qv::compile`. They are in the program, so only its build needs the file beside this header.\n"
        "inline qv::result<qv::weights> embedded_weights() {{\n"
        "  return qv::parse_safetensors(quiver_weights_{0:016x}());\n}}\n",
        hash.value);
  }

  // NOLINTBEGIN(*-ref-data-members)
  const rt::module& source_;
  fixed_graph& fixed_;
  const order& asked_;
  // NOLINTEND(*-ref-data-members)
  name_stock names_{'_'};
  constant_writer constants_;
  usage uses_;
  body_writer body_;
  std::map<int, int> next_of_;  ///< for each input that is a state, its output
  std::vector<std::string> parameters_;
  std::string aliases_;
  // Lines of the comment.
  std::string inputs_;
  std::string outputs_;
  std::string states_;
  std::string left_out_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::codegen
