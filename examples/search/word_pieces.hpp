#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <utf8proc.h>

/// The tokenizer of BERT's uncased models. Text that spells a special token, such as `[SEP]`, is ordinary text.
class word_pieces {
 public:
  using tokens = std::vector<std::int64_t>;

  /// A piece's number is its place in the list. One that continues a word starts with `##`.
  explicit word_pieces(const std::vector<std::string>& vocabulary) {
    for (std::int64_t number = 0; const std::string& piece : vocabulary) numbers_[piece] = number++;
    for (const std::string special : {"[CLS]", "[SEP]", "[UNK]"}) {
      if (!numbers_.contains(special)) throw std::runtime_error{"the vocabulary has no " + special};
    }
  }

  /// At most `limit` tokens, of which two mark the ends. Throws unless the text is UTF-8.
  [[nodiscard]] tokens operator()(std::string_view text, std::size_t limit) const {
    tokens all{numbers_.at("[CLS]")};
    for (const std::string& word : words_of(text)) {
      const tokens pieces = pieces_of(word);
      all.insert(all.end(), pieces.begin(), pieces.end());
    }
    all.resize(std::min(all.size(), limit - 1));
    all.push_back(numbers_.at("[SEP]"));
    return all;
  }

 private:
  using letter = utf8proc_int32_t;

  /// With accents apart from their letters.
  static std::vector<letter> decomposed(std::string_view text) {
    const auto fill = [&](std::vector<letter>& into) {
      return utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), into.data(),
                                std::ssize(into), UTF8PROC_DECOMPOSE);
    };
    std::vector<letter> letters;
    const auto count = fill(letters);
    if (count < 0) throw std::runtime_error{"it is not UTF-8"};
    letters.resize(static_cast<std::size_t>(count));
    fill(letters);
    return letters;
  }

  static bool is_among(letter one, utf8proc_category_t first, utf8proc_category_t last) {
    const utf8proc_category_t category = utf8proc_category(one);
    return category >= first && category <= last;
  }

  static bool is_space(letter one) {
    return one == '\t' || one == '\n' || one == '\r' || is_among(one, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
  }

  /// Accents, control characters, and the mark for a lost character.
  static bool is_ignored(letter one) {
    return utf8proc_category(one) == UTF8PROC_CATEGORY_MN || one == 0xFFFD ||
           is_among(one, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
  }

  /// Punctuation, ASCII's symbols, and Chinese characters.
  static bool stands_alone(letter one) {
    constexpr std::array<std::pair<letter, letter>, 6> chinese{{{0x3400, 0x4DBF},
                                                                {0x4E00, 0x9FFF},
                                                                {0xF900, 0xFAFF},
                                                                {0x20000, 0x2A6DF},
                                                                {0x2A700, 0x2CEAF},
                                                                {0x2F800, 0x2FA1F}}};
    return is_among(one, UTF8PROC_CATEGORY_PC, one < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO) ||
           std::ranges::any_of(chinese, [&](const auto& range) { return one >= range.first && one <= range.second; });
  }

  /// In lower case. Some are empty.
  static std::vector<std::string> words_of(std::string_view text) {
    std::vector<std::string> words(1);
    for (const letter one : decomposed(text)) {
      if (is_space(one)) {
        words.emplace_back();
      } else if (!is_ignored(one)) {
        std::array<utf8proc_uint8_t, 4> bytes{};
        const std::string spelled(bytes.begin(),
                                  bytes.begin() + utf8proc_encode_char(utf8proc_tolower(one), bytes.data()));
        if (stands_alone(one)) {
          words.insert(words.end(), {spelled, ""});
        } else {
          words.back() += spelled;
        }
      }
    }
    return words;
  }

  /// The longest known piece, again and again. A word that is too long, or cannot be covered, is unknown as a whole.
  [[nodiscard]] tokens pieces_of(std::string_view word) const {
    constexpr std::ptrdiff_t most_letters = 100;
    const auto starts_letter = [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; };
    if (std::ranges::count_if(word, starts_letter) > most_letters) return {numbers_.at("[UNK]")};
    tokens pieces;
    while (!word.empty()) {
      std::string piece = (pieces.empty() ? "" : "##") + std::string{word};
      std::size_t length = word.size();
      for (; length > 0 && !numbers_.contains(piece); --length) piece.pop_back();
      if (length == 0) return {numbers_.at("[UNK]")};
      pieces.push_back(numbers_.at(piece));
      word.remove_prefix(length);
    }
    return pieces;
  }

  std::unordered_map<std::string, std::int64_t> numbers_;
};
