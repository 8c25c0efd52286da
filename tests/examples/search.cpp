#include <cmath>
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "search/word_pieces.hpp"
#include "support/commands.hpp"
#include "support/containing.hpp"
#include "support/files.hpp"
#include "support/onnx_messages.hpp"
#include "support/shared_data.hpp"

namespace {

using support::containing;
using support::run_command;

/// A model whose state for a token is a point in the plane. The marks at a text's ends are at the origin.
std::string write_model(const support::scratch_folder& scratch) {
  using namespace support::onnx;  // NOLINT(*-using-namespace)
  const auto row = [](const char* name) { return value(name, int64, {"1", "n"}); };
  support::write_file(scratch / "vocab.txt", "[UNK]\n[CLS]\n[SEP]\neast\nnorth\nwest\n");
  support::write_file(scratch / "model.onnx",
                      model(graph({row("ids"), row("mask"), row("types")}, {node("Gather", {"points", "ids"}, {"y"})},
                                  {value("y")}, {floats("points", {6, 2}, {0, 0, 0, 0, 0, 0, 3, 0, 0, 4, -1, 0})})));
  return scratch / "";
}

}  // namespace

// The expected numbers are those of BertWordPieceTokenizer, in the Python package `tokenizers`.
TEST_CASE("search cuts text into the reference's word pieces") {
  const word_pieces tokenize{{"[UNK]", "[CLS]", "[SEP]", "the", "cafe",   "un",       "##aff",   "##able", "##a",
                              ",",     "!",     "$",     "日",  "a",      "##",       "¿",       "σ",      "##σ",
                              "ι",     "##ς",   "£",     "##5", "\u1112", "##\u1161", "##\u11AB"}};
  using tokens = word_pieces::tokens;
  CHECK(tokenize("", 20) == tokens{1, 2});
  CHECK(tokenize("The  CAFÉ,\tthe cafe\u0301!", 20) == tokens{1, 3, 4, 9, 3, 4, 10, 2});
  CHECK(tokenize("unaffable unaffablex un a", 20) == tokens{1, 5, 6, 7, 0, 5, 13, 2});
  CHECK(tokenize("¿a$a £5", 20) == tokens{1, 15, 13, 11, 13, 20, 21, 2});
  CHECK(tokenize("a日本a", 20) == tokens{1, 13, 12, 0, 13, 2});
  CHECK(tokenize("ΣΣ σς Ϊ 한", 20) == tokens{1, 16, 17, 16, 19, 18, 22, 23, 24, 2});
  CHECK(tokenize("t\u200Bh\001e\u00A0a\uFFFD\u2028a", 20) == tokens{1, 3, 13, 13, 2});
  CHECK(tokenize(std::string(100, 'a'), 5) == tokens{1, 13, 8, 8, 2});
  CHECK(tokenize(std::string(101, 'a'), 5) == tokens{1, 0, 2});
}

// The expected cosines are PyTorch's, in float64, for sentence-transformers/all-MiniLM-L6-v2.
TEST_CASE("search finds a line that shares no keyword with the query") {
  const auto folder = support::shared_data("minilm", QUIVER_MODELS);
  if (!folder) return;
  std::string text =
      "The central bank raised interest rates again.\nA kitten is asleep on the sofa.\n"
      "Whisk the eggs, then fold in the crème fraîche!\n";
  for (int k = 0; k < 40; ++k) text += "The ferry was cancelled because of the storm. ";  // over 256 tokens
  const support::scratch_folder scratch;
  support::write_file(scratch / "notes", text);
  const auto [status, out, err] =
      run_command({QUIVER_EXAMPLE, scratch / "notes", "--model", *folder, "--top", "1", "a cat taking a nap",
                   "how do I make an omelette?", "bad weather stopped the boat"});
  CHECK(status == 0);
  const std::vector<std::string> found = support::lines_of(out);
  const std::vector cosines{0.6325, 0.4023, 0.2930};
  REQUIRE(found.size() == cosines.size());
  for (std::size_t k = 0; k < found.size(); ++k) {
    CHECK(found[k] == containing("\t" + std::to_string(k + 2) + "\t"));
    CHECK(std::abs(std::stod(found[k]) - cosines[k]) < 1e-3);
  }
}

TEST_CASE("search ranks lines by the cosine of their mean states") {
  const support::scratch_folder scratch;
  const std::string model = write_model(scratch);
  const std::string notes = scratch / "notes";
  support::write_file(notes, "west\r\n\nNorth east\neast east\nnorth");
  CHECK(run_command({QUIVER_EXAMPLE, notes, "east", "--model", model}).out ==
        "1.000\t4\teast east\n0.600\t3\tNorth east\n0.000\t5\tnorth\n-1.000\t1\twest\n");
  const char* const piped = R"(printf 'north\nwest\n' | "$0" "$1" --model "$2" --top 1)";
  CHECK(run_command({"sh", "-c", piped, QUIVER_EXAMPLE, notes, model}).out == "1.000\t5\tnorth\n1.000\t1\twest\n");
}

TEST_CASE("search names what it cannot use, and why") {
  const support::scratch_folder scratch;
  const std::string model = write_model(scratch);
  const auto refusal = [&](const std::string& text, const std::string& query, const std::string& folder) {
    support::write_file(scratch / "notes", text);
    const auto [status, out, err] = run_command({QUIVER_EXAMPLE, scratch / "notes", query, "--model", folder});
    CHECK(status == 1);
    CHECK(out.empty());
    return err;
  };
  CHECK(refusal("east", "east", scratch / "none") == containing("fetch.py minilm"));
  CHECK(refusal("\n \n", "east", model) == containing("notes: it has no text"));
  CHECK(refusal("east\ncaf\xE9", "east", model) == containing("notes:2: it is not UTF-8"));
  CHECK(refusal("east", "south", model) == containing("the query: the model gives it no direction"));
  CHECK(run_command({QUIVER_EXAMPLE, scratch / "none", "--model", model}).err == containing("none: cannot be read"));
  support::write_file(scratch / "vocab.txt", "east\n");
  CHECK(refusal("east", "east", model) == containing("the vocabulary has no [CLS]"));
  CHECK(run_command({QUIVER_EXAMPLE}).status == 2);
  CHECK(run_command({QUIVER_EXAMPLE, "notes", "--top", "0"}).status == 2);
}
