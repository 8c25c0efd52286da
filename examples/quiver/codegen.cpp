// flags: -O0

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/io/codegen/generate.hpp>

#include "inputs.hpp"
#include "request.hpp"
#include "session.hpp"

namespace {

namespace codegen = qv::detail::codegen;

bool names_a_file(const std::string& value) { return value.ends_with(".npy"); }

template <class T>
T number_in(std::string_view word, const std::string& input) {
  T number{};
  if constexpr (std::is_same_v<T, bool>) {
    number = word == "true" || word == "1";
    if (number || word == "false" || word == "0") return number;
  } else {
    const auto [end, failure] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (failure == std::errc{} && end == word.data() + word.size()) return number;
  }
  fail("--bind {}: {:?} is no {}", input, word, name_of(qv::dtype_of<T>));
}

/// One number for all the elements, or one for each, with commas between.
rt::datum numbers_in(const std::string& text, const qv::tensor_type& type, const std::string& input) {
  if (is_16_bit_float(type.dtype))
    return converted(numbers_in(text, {qv::dtype::float64, type.shape}, input), type.dtype);
  const std::int64_t count = std::ranges::count(text, ',') + 1;
  if (count != 1 && count != type.shape.size())
    fail("--bind {}: the input is {}, and {} numbers were given", input, type, count);
  std::vector<std::byte> bytes = bytes_for(type);
  with_element(type.dtype, [&]<class T>(T) {
    std::string_view rest = text;
    for (auto next = bytes.begin(); next != bytes.end(); next += sizeof(T)) {
      const T number = number_in<T>(rest.substr(0, rest.find(',')), input);
      std::copy_n(reinterpret_cast<const std::byte*>(&number), sizeof number, next);
      rest.remove_prefix(rest.find(',') + 1);
    }
  });
  return rt::datum::copy({type, bytes.data()}).value();
}

std::vector<codegen::fixed_input> fixed_inputs(request asked, const std::vector<rt::port>& ports) {
  for (const auto& [name, value] : asked.bound) {
    const rt::port& port = input_named(ports, name);
    const std::int64_t count = std::ranges::count(value, ',') + 1;
    const bool is_open_list = port.shape && port.shape->size() == 1 && port.shape->front().size == rt::extent::any;
    if (names_a_file(value)) {
      asked.inputs.emplace(name, value);
    } else if (is_open_list || !port.shape) {
      asked.shapes.emplace(name, count == 1 && !port.shape ? std::vector<std::int64_t>{} : std::vector{count});
    }
  }
  const given_inputs given{asked, ports};
  std::vector<codegen::fixed_input> all;
  for (const rt::port& port : ports) {
    if (port.list) fail("the input {:?} is a sequence, which a static graph cannot take", port.name);
    const qv::tensor_type type = given.type_of(port);
    if (given.is_open(port))
      fail("the input {:?} is {}: fix its extents, as with --shape {}={}", port.name, port.type_text(), port.name,
           fmt::to_string(fmt::join(type.shape, "x")));
    const auto bound = asked.bound.find(port.name);
    all.push_back({type, bound == asked.bound.end() || names_a_file(bound->second)
                             ? given.file_for(port)
                             : numbers_in(bound->second, type, port.name)});
  }
  return all;
}

/// It has no folders, so that the header does not depend on where it was made.
std::vector<std::string> command_for(const request& asked) {
  const auto file = [](const std::filesystem::path& path) { return path.filename().string(); };
  std::vector<std::string> words{"quiver", "codegen", file(asked.model), "--output", file(asked.output)};
  const auto add = [&](const char* flag, const std::string& name, const auto& value) {
    words.insert(words.end(), {flag, fmt::format("{}={}", name, value)});
  };
  for (const auto& [name, extents] : asked.shapes) add("--shape", name, fmt::to_string(fmt::join(extents, "x")));
  for (const auto& [name, value] : asked.bound) add("--bind", name, names_a_file(value) ? file(value) : value);
  for (const auto& [in, out] : asked.states) add("--state", in, out);
  if (!asked.space.empty()) words.insert(words.end(), {"--namespace", asked.space});
  if (asked.embed) words.emplace_back("--embed");
  return words;
}

}  // namespace

void generate(const request& asked) {
  const rt::graph net = qv::load_onnx(asked.model).value();
  const codegen::order order{
      asked.output, fixed_inputs(asked, net.inputs()), asked.states, asked.space, asked.embed, command_for(asked)};
  for (const std::filesystem::path& written : {order.header, order.weights_file()}) {
    if (exists(written) && equivalent(written, asked.model)) fail("{}: that is the model itself", written.string());
  }
  codegen::generate(net, session{asked}.operators, order).value();
}
