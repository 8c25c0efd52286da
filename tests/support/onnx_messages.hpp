#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

// Writes ONNX's messages, by the field numbers of onnx.proto. A message is its fields, so `+` adds more to any.

namespace support::onnx {

using std::string;
using texts = std::initializer_list<std::string_view>;
using integers = std::initializer_list<std::int64_t>;

inline constexpr int float32 = 1;
inline constexpr int int64 = 7;
inline constexpr int boolean = 9;
inline constexpr int float16 = 10;

inline string varint(std::uint64_t number) {
  string bytes;
  for (; number > 127; number /= 128) bytes += static_cast<char>(128 + (number % 128));
  return bytes + static_cast<char>(number);
}

inline string field(unsigned tag, std::int64_t number) {
  return varint(tag * 8ULL) + varint(static_cast<std::uint64_t>(number));
}
inline string field(unsigned tag, std::string_view bytes) {
  return (varint((tag * 8ULL) + 2) + varint(bytes.size())).append(bytes);
}

template <class T>
string repeated(unsigned tag, std::initializer_list<T> all) {
  string bytes;
  for (const T& one : all) bytes += field(tag, one);
  return bytes;
}

inline string raw(const std::vector<float>& all) { return {reinterpret_cast<const char*>(all.data()), 4 * all.size()}; }

/// With no elements yet.
inline string tensor(std::string_view name, int type, integers extents) {
  return repeated(1, extents) + field(2, type) + field(8, name);
}
inline string floats(std::string_view name, integers extents, const std::vector<float>& all) {
  return tensor(name, float32, extents) + field(9, raw(all));
}
inline string longs(std::string_view name, integers extents, integers all) {
  return tensor(name, int64, extents) + repeated(7, all);
}

/// An input or an output. An extent is a number, or else a name.
inline string value(std::string_view name) { return field(1, name); }
inline string value(std::string_view name, int type, texts extents) {
  string shape;
  for (const std::string_view one : extents)
    shape += field(1, one[0] <= '9' ? field(1, std::stoll(string{one})) : field(2, one));
  return value(name) + field(2, field(1, field(1, type) + field(2, shape)));
}

// Attributes, as fields of a node.

inline string attribute(std::string_view name, int kind, const string& contents) {
  return field(5, field(1, name) + field(20, kind) + contents);
}
inline string integer(std::string_view name, std::int64_t number) { return attribute(name, 2, field(3, number)); }
inline string list(std::string_view name, integers all) { return attribute(name, 7, repeated(8, all)); }
inline string subgraph(std::string_view name, const string& graph) { return attribute(name, 5, field(6, graph)); }

inline string node(std::string_view op, texts inputs, texts outputs) {
  return repeated(1, inputs) + repeated(2, outputs) + field(4, op);
}

inline string graph(texts inputs, texts nodes, texts outputs, texts initializers = {}) {
  return repeated(1, nodes) + repeated(5, initializers) + repeated(11, inputs) + repeated(12, outputs);
}

inline string model(const string& graph, int opset = 18) {
  return field(1, 8) + field(8, field(2, opset)) + field(7, graph);
}

/// A function of the domain `own`, less its field's number in a model, which is 25.
inline string function(std::string_view name, texts inputs, texts nodes, texts outputs) {
  return field(1, name) + repeated(4, inputs) + repeated(5, outputs) + repeated(7, nodes) + field(10, "own");
}
inline string call(std::string_view name, texts inputs, texts outputs) {
  return node(name, inputs, outputs) + field(7, "own");
}

}  // namespace support::onnx
