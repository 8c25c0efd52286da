#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <quiver/core/spelling.hpp>
#include <quiver/io/onnx/wire.hpp>

// The messages of onnx.proto, by its field numbers. They refer to the file's bytes, and each leaves the messages within
// it unread, so nothing here recurses.

namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file {

using texts = std::vector<std::string_view>;

/// The default domain has two names.
inline std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

/// `AttributeProto.AttributeType`
enum class attribute_kind : std::uint8_t {
  undefined,
  number,
  integer,
  string,
  tensor,
  graph,
  numbers,
  integers,
  strings,
  tensors,
  graphs,
  sparse_tensor,
  sparse_tensors,
  type,
  types,
};

struct attribute_message {
  std::string_view name;
  std::string_view refers_to;  ///< the attribute of the enclosing function that stands for it
  attribute_kind kind = attribute_kind::undefined;
  // A single value is the last of its list.
  std::vector<std::int64_t> integers;
  std::vector<double> numbers;
  texts strings;  ///< or messages

  attribute_message(std::string_view bytes, faults& log) {
    attribute_kind found = attribute_kind::undefined;
    for (fields f{bytes, "an attribute", log}; f.next();) {
      switch (f.tag()) {
        case 1: name = f.text(); break;
        case 2: found = attribute_kind::number, add_numbers(f); break;
        case 3: found = attribute_kind::integer, integers.push_back(f.integer()); break;
        case 4: found = attribute_kind::string, strings.push_back(f.text()); break;
        case 5: found = attribute_kind::tensor, strings.push_back(f.text()); break;
        case 6: found = attribute_kind::graph, strings.push_back(f.text()); break;
        case 7: found = attribute_kind::numbers, add_numbers(f); break;
        case 8: found = attribute_kind::integers, f.integers([&](auto one) { integers.push_back(one); }); break;
        case 9: found = attribute_kind::strings, strings.push_back(f.text()); break;
        case 20: kind = kind_numbered(f.integer()); break;
        case 21: refers_to = f.text(); break;
        case 22: found = attribute_kind::sparse_tensor, strings.push_back(f.text()); break;
        default: break;
      }
    }
    if (kind == attribute_kind::undefined) kind = found;
    if (refers_to.empty() &&
        (kind == attribute_kind::undefined || (found != attribute_kind::undefined && found != kind)))
      log.invalid("the attribute {} has no value of the type that it states", in_quotes(name));
  }

  /// A value that is left out is zero or empty.
  template <class T>
  static T last_of(const std::vector<T>& all) {
    return all.empty() ? T{} : all.back();
  }

 private:
  static attribute_kind kind_numbered(std::int64_t code) {
    return static_cast<attribute_kind>(code > 0 && code <= static_cast<int>(attribute_kind::types) ? code : 0);
  }

  void add_numbers(fields& f) {
    for (std::string_view rest = f.numbers(sizeof(float)); !rest.empty(); rest.remove_prefix(sizeof(float))) {
      float one = 0;
      std::memcpy(&one, rest.data(), sizeof one);
      numbers.push_back(one);
    }
  }
};

struct node_message {
  std::string_view name;
  std::string_view op;
  std::string_view domain;
  std::string_view overload;
  texts inputs;
  texts outputs;
  texts attributes;

  node_message(std::string_view bytes, faults& log) {
    for (fields f{bytes, "a node", log}; f.next();) {
      switch (f.tag()) {
        case 1: inputs.push_back(f.text()); break;
        case 2: outputs.push_back(f.text()); break;
        case 3: name = f.text(); break;
        case 4: op = f.text(); break;
        case 5: attributes.push_back(f.text()); break;
        case 7: domain = plain_domain(f.text()); break;
        case 8: overload = f.text(); break;
        default: break;
      }
    }
    if (name.empty() && !outputs.empty()) name = outputs.front();
  }
};

/// `ValueInfoProto`
struct value_message {
  std::string_view name;
  std::string_view type;

  value_message(std::string_view bytes, faults& log) {
    for (fields f{bytes, "an input or an output", log}; f.next();) {
      if (f.tag() == 1) name = f.text();
      if (f.tag() == 2) type = f.text();
    }
  }
};

struct graph_message {
  texts nodes;
  texts initializers;
  texts sparse_initializers;
  std::vector<value_message> inputs;
  std::vector<value_message> outputs;

  graph_message(std::string_view bytes, faults& log) {
    for (fields f{bytes, "a graph", log}; f.next();) {
      switch (f.tag()) {
        case 1: nodes.push_back(f.text()); break;
        case 5: initializers.push_back(f.text()); break;
        case 11: inputs.emplace_back(f.text(), log); break;
        case 12: outputs.emplace_back(f.text(), log); break;
        case 15: sparse_initializers.push_back(f.text()); break;
        default: break;
      }
    }
  }
};

/// For each domain, its version.
using opset_imports = std::map<std::string_view, std::int64_t>;

inline void add_opset(opset_imports& to, std::string_view bytes, faults& log) {
  std::string_view domain;
  std::int64_t version = 0;
  for (fields f{bytes, "an opset", log}; f.next();) {
    if (f.tag() == 1) domain = plain_domain(f.text());
    if (f.tag() == 2) version = f.integer();
  }
  to[domain] = version;
}

struct function_message {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  texts inputs;
  texts outputs;
  texts defaults;  ///< attributes
  texts nodes;
  opset_imports opsets;
  std::int64_t size;

  function_message(std::string_view bytes, faults& log) : size(std::ssize(bytes)) {
    for (fields f{bytes, "a function", log}; f.next();) {
      switch (f.tag()) {
        case 1: name = f.text(); break;
        case 4: inputs.push_back(f.text()); break;
        case 5: outputs.push_back(f.text()); break;
        case 7: nodes.push_back(f.text()); break;
        case 9: add_opset(opsets, f.text(), log); break;
        case 10: domain = plain_domain(f.text()); break;
        case 11: defaults.push_back(f.text()); break;
        case 13: overload = f.text(); break;
        default: break;
      }
    }
  }
};

struct model_message {
  std::optional<std::string_view> graph;
  opset_imports opsets;
  texts functions;

  model_message(std::string_view bytes, faults& log) {
    for (fields f{bytes, "the model", log}; f.next();) {
      if (f.tag() == 7) graph = f.text();
      if (f.tag() == 8) add_opset(opsets, f.text(), log);
      if (f.tag() == 25) functions.push_back(f.text());
    }
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt::onnx_file
