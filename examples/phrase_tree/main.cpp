// A tree-shaped network inside a static graph. Each phrase has another tree, so the runtime scheduler follows it by
// recursion; the static graph around that has fixed shapes and a state.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <string_view>
#include <tuple>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/runtime.hpp>

namespace qv = quiver;
namespace rt = qv::runtime;

namespace {

constexpr std::array<std::string_view, 7> words{"good", "bad", "not", "very", "hardly", "fresh", "stale"};

/// A word or a phrase has a feeling of its own, and scales the feeling of what follows it. Nothing here was trained.
using meaning = qv::tensor<float, 2>;
constexpr qv::tensor<float, words.size(), 2> embeddings{1, 1, -1, 1, 0, -1, 0, 2, 0, -0.25, 0.5, 1, -0.5, 1};

struct fork {
  int word = -1;  ///< or, for a pair, -1
  int left = 0;
  int right = 0;
};

/// The root is last.
using tree = std::vector<fork>;

qv::result<rt::model> tree_network() {
  rt::builder top;
  const rt::function read = top.declare("read", 2);
  top.define(read, [&](rt::builder& g, rt::value phrase, rt::value node) {
    const auto look_up = [](const tree& all, int k) {
      const fork& one = all.at(static_cast<std::size_t>(k));
      return std::tuple{one.word, one.left, one.right};
    };
    const std::array parts = qv::apply(look_up, phrase, node);
    const auto pair = [&] {
      const auto [feeling, gain] = qv::split<0, 2>(g.call(read, {phrase, parts[1]}));
      return (gain * g.call(read, {phrase, parts[2]})) + qv::pad<0, 0, 1>(feeling);
    };
    return qv::cond(parts[0] >= 0, [&] { return qv::gather(g.constant(embeddings), parts[0]); }, pair);
  });

  const rt::value phrase = top.input({"phrase"});
  const rt::value root = qv::apply([](const tree& all) { return static_cast<int>(all.size()) - 1; }, phrase);
  top.output("meaning", top.call(read, {phrase, root}));
  return qv::compile(top.finish().value(), rt::all_kernels());
}

/// Gives a phrase's feeling, from -1 to 1, and a mood that follows those slowly.
constexpr qv::graph reader = [](qv::builder& g, qv::value<tree> phrase) {
  const auto feeling = qv::tanh(qv::gather(qv::at_run_time<meaning>(g, tree_network, phrase), 0));
  const auto mood = g.state<float>("mood");
  mood.write((mood.read() + feeling) / 2);
  return std::tuple{feeling, mood.read()};
};

/// Reads `word` or `(phrase phrase)`.
qv::result<tree> parse(std::string_view text) {
  tree all;
  std::vector<int> open;  // with -1 for each bracket
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = std::max(std::min(text.find_first_of("( )", at), text.size()), at + 1);
    const std::string_view token = text.substr(at, end - at);
    at = end;
    if (token == " ") continue;
    if (token == "(") {
      open.push_back(-1);
      continue;
    }
    const auto word = static_cast<int>(std::ranges::find(words, token) - words.begin());
    if (token == ")") {
      if (open.size() < 3 || open.end()[-3] != -1 || std::min(open.end()[-2], open.back()) < 0)
        return qv::error{"brackets hold two phrases"};
      all.push_back({-1, open.end()[-2], open.back()});
      open.resize(open.size() - 3);
    } else if (word < std::ssize(words)) {
      all.push_back({word});
    } else {
      return qv::error{fmt::format("the only words are {}", fmt::join(words, ", "))};
    }
    open.push_back(static_cast<int>(all.size()) - 1);
  }
  if (open.size() != 1 || open[0] < 0) return qv::error{"a phrase is a word, or two phrases in brackets"};
  return all;
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string_view> phrases{argv + 1, argv + argc};
  if (phrases.empty()) phrases = {"good", "(not good)", "(not (very bad))", "((very fresh) (hardly stale))"};

  auto instance = qv::compile(reader).value().instantiate();
  for (const std::string_view phrase : phrases) {
    float feeling = 0;
    float mood = 0;
    instance.run(parse(phrase).value(), feeling, mood).value();
    fmt::print("{:+.2f}  mood {:+.2f}  {}\n", feeling, mood, phrase);
  }
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "phrase_tree: %s\n", failure.what()));
  return 1;
}
