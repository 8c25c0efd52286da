// Writes the models that these tests generate headers from, into the current folder.

#include <fstream>
#include <string>

#include "support/onnx_messages.hpp"

namespace {

using namespace support::onnx;  // NOLINT(*-using-namespace)
using namespace std::string_literals;

string named(std::string_view name, const string& node) { return node + field(3, name); }
string flag(std::string_view name) { return value(name, boolean, {}); }
string count(std::string_view name) { return value(name, int64, {}); }
string pair(std::string_view name) { return value(name, float32, {"2"}); }

/// Gives `x * 2` and `x` if `mode` is positive, and otherwise `-x` and the sum of its elements, twice.
string branching() {
  const string twice = graph({}, {node("Add", {"x", "x"}, {"a"})}, {value("a"), value("x")});
  const string other =
      graph({}, {node("Neg", {"x"}, {"b"}), node("ReduceSum", {"x"}, {"sum"}), node("Expand", {"sum", "two"}, {"c"})},
            {value("b"), value("c")});
  return graph({pair("x"), count("mode")},
               {node("Greater", {"mode", "zero"}, {"positive"}),
                node("If", {"positive"}, {"y", "z"}) + subgraph("then_branch", twice) + subgraph("else_branch", other)},
               {value("y"), value("z")}, {longs("zero", {}, {0}), longs("two", {1}, {2})});
}

/// Squares `x` so many times, and gives each result too.
string counted() {
  const string body = graph({count("i"), flag("go"), value("now")}, {node("Mul", {"now", "now"}, {"next"})},
                            {value("go"), value("next"), value("next")});
  return graph({pair("x"), count("turns")}, {node("Loop", {"turns", "", "x"}, {"y", "each"}) + subgraph("body", body)},
               {value("y"), value("each")});
}

/// Halves `x` until its largest element is at most 1, but at least once, and counts the turns.
string halving() {
  const string body =
      graph({count("i"), flag("go"), value("now"), value("before")},
            {node("Mul", {"now", "half"}, {"next"}), node("ReduceMax", {"next"}, {"top"}) + integer("keepdims", 0),
             node("Greater", {"top", "one"}, {"again"}), node("Add", {"before", "one"}, {"after"})},
            {value("again"), value("next"), value("after")});
  return graph({pair("x")}, {node("Loop", {"", "", "x", "zero"}, {"y", "turns"}) + subgraph("body", body)},
               {value("y"), value("turns")},
               {floats("half", {}, {0.5}), floats("one", {}, {1}), floats("zero", {}, {0})});
}

/// Joins `x[:1]`, `x[:2]` and `x[:3]`, so each turn has other shapes.
string slicing() {
  const string body = graph({count("i"), flag("go"), value("so_far")},
                            {node("Add", {"i", "one"}, {"end"}), node("Slice", {"x", "zero", "end"}, {"part"}),
                             node("SequenceInsert", {"so_far", "part"}, {"more"})},
                            {value("go"), value("more")});
  return graph(
      {value("x", float32, {"3"})},
      {node("SequenceEmpty", {}, {"none"}), node("Loop", {"three", "", "none"}, {"parts"}) + subgraph("body", body),
       node("ConcatFromSequence", {"parts"}, {"y"}) + integer("axis", 0)},
      {value("y")}, {longs("zero", {1}, {0}), longs("one", {1}, {1}), longs("three", {}, {3})});
}

/// Delays `x` by two runs.
string recurrent() {
  return graph(
      {value("x", float32, {"n"}), value("a", float32, {"n"}), value("b", float32, {"n"})},
      {node("Identity", {"x"}, {"next_a"}), node("Identity", {"a"}, {"next_b"}), node("Identity", {"b"}, {"y"})},
      {value("next_a"), value("y"), value("next_b")});
}

/// Adds up its first four inputs, and a weight for each name: [1, -1], [2, -1] and so on.
string hostile() {
  const std::vector<string> names{"int",
                                  "\"); abort(); (\"",
                                  "line\n#error",
                                  "*/ /*",
                                  "ends\\",
                                  "a.b",
                                  "a/b",
                                  "a_b",
                                  "a_b_2",
                                  "errno",
                                  "st_mtime",
                                  "g",
                                  "__metadata__",
                                  "?\?/",
                                  "\xff\xfe",
                                  "\xe2\x80\xae",
                                  "nul\0l"s,
                                  string(300, 'x') + '1',
                                  string(300, 'x') + '2',
                                  "9",
                                  "{}$0#1%"};
  string all = graph({pair("class"), pair("x\n#error\\"), pair("qv"), pair("net"), pair("*/")},
                     {node("Sum", {"class", "x\n#error\\", "qv", "net"}, {"v0"})}, {});
  string last = "v0";
  for (float k = 0; const string& name : names) {
    const string twice = last + "+";
    all += graph(
        {}, {named(name, node("Max", {last, last}, {twice})), named(name, node("Add", {twice, name}, {twice + "+"}))},
        {}, {floats(name, {2}, {++k, -1})});
    last = twice + "+";
  }
  return all + graph({}, {node("Identity", {last}, {"return\"\n"})}, {value("return\"\n")});
}

}  // namespace

int main() {
  for (const auto& [name, graph] : {std::pair{"branching", branching()},
                                    {"counted", counted()},
                                    {"halving", halving()},
                                    {"hostile", hostile()},
                                    {"recurrent", recurrent()},
                                    {"slicing", slicing()}}) {
    if (!(std::ofstream{name + ".onnx"s, std::ios::binary} << model(graph))) return 1;
  }
}
