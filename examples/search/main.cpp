// Finds the lines of a file that are nearest in meaning to a query, with the sentence encoder all-MiniLM-L6-v2.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <quiver/onnx.hpp>

#include "word_pieces.hpp"

namespace qv = quiver;

namespace {

constexpr const char* how_to_get_model = R"(The model is Xenova/all-MiniLM-L6-v2 (Apache 2.0 licence). Get it with

  python3 -m pip install huggingface_hub onnx onnxruntime 'tokenizers<1'
  python3 bench/models/fetch.py minilm)";

std::vector<std::string> lines_of(const std::filesystem::path& path) {
  std::ifstream file{path};
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    if (line.ends_with('\r')) line.pop_back();
    lines.push_back(line);
  }
  if (!file.eof()) throw std::runtime_error{fmt::format("{}: cannot be read", path.string())};
  return lines;
}

/// A vector of length 1. The nearer two texts are in meaning, the larger is the product of theirs.
using meaning = std::vector<float>;

float product(const meaning& a, const meaning& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F); }

class encoder {
 public:
  encoder(const std::filesystem::path& folder, qv::pool& workers)
      : tokenize_(lines_of(folder / "vocab.txt")),
        // Each length has a plan of its own, and all are kept.
        network_(qv::compile(qv::load_onnx(folder / "model.onnx").value(), qv::onnx_operators(),
                             {.cached_plans = most_tokens})
                     .value()
                     .instantiate(qv::dynamic_parallel{workers})) {}

  /// The direction of the mean of the tokens' states. `source` names the text in an error.
  meaning operator()(const std::string& text, const std::string& source) try {
    const word_pieces::tokens tokens = tokenize_(text, most_tokens);
    const qv::tensor_type row{qv::dtype::int64, {1, std::ssize(tokens)}};
    const word_pieces::tokens attended(tokens.size(), 1);
    const word_pieces::tokens sentence_numbers(tokens.size(), 0);
    std::vector<float> states;
    network_
        .run(qv::tensor_view{row, tokens.data()}, qv::tensor_view{row, attended.data()},
             qv::tensor_view{row, sentence_numbers.data()}, states)
        .value();

    meaning sum(states.size() / tokens.size());
    for (std::size_t i = 0; i < states.size(); ++i) sum[i % sum.size()] += states[i];
    const float length = std::sqrt(product(sum, sum));
    if (!std::isnormal(length)) throw std::runtime_error{"the model gives it no direction"};
    for (float& x : sum) x /= length;
    return sum;
  } catch (const std::exception& failure) {
    throw std::runtime_error{fmt::format("{}: {}", source, failure.what())};
  }

 private:
  static constexpr int most_tokens = 256;

  word_pieces tokenize_;
  qv::runtime::instance network_;
};

struct passage {
  std::size_t line = 0;
  std::string text;
  meaning means;
  float score = 0;
};

/// A file's lines, but for blank ones.
std::vector<passage> passages_of(const std::string& path, encoder& encode) {
  std::vector<passage> all;
  for (std::size_t line = 1; const std::string& text : lines_of(path)) {
    if (text.find_first_not_of(" \t") != std::string::npos)
      all.push_back({line, text, encode(text, fmt::format("{}:{}", path, line))});
    ++line;
  }
  if (all.empty()) throw std::runtime_error{fmt::format("{}: it has no text", path)};
  return all;
}

void print_nearest(std::vector<passage>& all, const meaning& wanted, std::size_t count) {
  for (passage& one : all) one.score = product(one.means, wanted);
  std::ranges::sort(all, {}, [](const passage& one) { return std::pair{-one.score, one.line}; });
  for (std::size_t k = 0; k < std::min(count, all.size()); ++k)
    fmt::print("{:.3f}\t{}\t{}\n", all[k].score, all[k].line, all[k].text);
  if (std::fflush(stdout) != 0) throw std::runtime_error{"cannot write to standard output"};
}

}  // namespace

int main(int argc, char** argv) try {
  std::string file;
  std::vector<std::string> queries;
  std::string folder = QUIVER_MODELS "/minilm";
  std::size_t top = 5;

  CLI::App app{"Prints the lines that are nearest in meaning to each query: a cosine, a line's number, and the line.",
               "search"};
  app.add_option("FILE", file, "English text in UTF-8, with a sentence or a short paragraph on each line")->required();
  app.add_option("QUERY", queries, "By default, each line of standard input");
  app.add_option("--model", folder, "A folder with model.onnx and vocab.txt")->type_name("DIR");
  app.add_option("--top", top, "How many lines to print for a query")->check(CLI::Range(1, 1'000'000));
  app.footer(how_to_get_model);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& misuse) {
    return app.exit(misuse) == 0 ? 0 : 2;
  }
  if (!std::filesystem::exists(folder + "/model.onnx"))
    throw std::runtime_error{fmt::format("{} has no model.onnx. {}", folder, how_to_get_model)};

  qv::pool workers;
  encoder encode{folder, workers};
  std::vector<passage> passages = passages_of(file, encode);
  const auto answer = [&](const std::string& query) { print_nearest(passages, encode(query, "the query"), top); };
  for (const std::string& query : queries) answer(query);
  for (std::string query; queries.empty() && std::getline(std::cin, query);) answer(query);
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "search: %s\n", failure.what()));
  return 1;
}
