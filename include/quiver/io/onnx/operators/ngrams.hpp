#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <vector>

#include <quiver/io/onnx/operators/tensors.hpp>

namespace quiver::detail::inline QUIVER_ISA::onnx_ops {

/// Counts, in a row of int64 tokens, the n-grams of a pool, each by its weight.
class ngram_counter {
 public:
  index columns = 0;  ///< of the result

  explicit ngram_counter(const expansion& e)
      : shortest_(integer(e, "min_gram_length")), most_skipped_(integer(e, "max_skip_count")) {
    const int mode = choice(e, "mode", {"TF", "IDF", "TFIDF"});
    counts_once_ = mode == 1;
    const auto pool = e.attributes.get<integers>("pool_int64s");
    const auto places = e.attributes.get<integers>("ngram_indexes");
    auto weights = e.attributes.get<std::vector<double>>("weights");
    if (mode == 0 || weights.empty()) weights.assign(places.size(), 1);
    require(e.b, weights.size() == places.size(), "needs one weight for each n-gram");
    auto starts = e.attributes.get<integers>("ngram_counts");
    longest_ = std::min(integer(e, "max_gram_length"), std::ssize(starts));
    starts.push_back(std::ssize(pool));
    const auto is_column = [](index place) { return place >= 0 && place < largest_count; };
    require(e.b, !has_attribute(e, "pool_strings"), "a pool of strings is not supported");
    if (!require(e.b,
                 shortest_ > 0 && most_skipped_ >= 0 && starts[0] >= 0 && std::ranges::is_sorted(starts) &&
                     std::ranges::all_of(places, is_column),
                 "a length, a count or an index is out of range"))
      return;
    std::size_t k = 0;
    for (std::size_t n = 1; n < starts.size(); ++n) {
      const auto length = static_cast<index>(n);
      for (index at = starts[n - 1]; at < starts[n]; at += length, ++k) {
        if (!require(e.b, at + length <= starts[n] && k < places.size(), "the pool does not match its counts")) return;
        pool_.emplace(integers(pool.begin() + at, pool.begin() + at + length),
                      ngram{places[k], static_cast<float>(weights[k])});
        columns = std::max(columns, places[k] + 1);
      }
    }
  }

  void count(const index* tokens, index length, float* counts) const {
    std::fill_n(counts, columns, 0.0F);
    integers gram;
    for (index n = shortest_; n <= longest_; ++n) {
      for (index step = 1; step - 1 <= (n == 1 ? 0 : most_skipped_) && (n - 1) * step < length; ++step) {
        for (index first = 0; first + ((n - 1) * step) < length; ++first) {
          gram.clear();
          for (index k = 0; k < n; ++k) gram.push_back(tokens[first + (k * step)]);
          note(gram, counts);
        }
      }
    }
  }

 private:
  struct ngram {
    index column;
    float weight;
  };

  void note(const integers& gram, float* counts) const {
    const auto found = pool_.find(gram);
    if (found == pool_.end()) return;
    const auto [column, weight] = found->second;
    counts[column] = counts_once_ ? weight : counts[column] + weight;
  }

  std::map<integers, ngram> pool_;
  index shortest_;
  index longest_;
  index most_skipped_;
  bool counts_once_ = false;
};

inline void weigh_ngrams(expansion& e) {
  const ngram_counter counter{e};
  const auto [type, tokens] = e.type(0);
  require(e.b, is_integer(type) && counter.columns > 0, "needs integers, and a pool");
  if (!require_rank(e, 0, 1, 2)) return;
  const int last = tokens.rank - 1;
  const auto fire = [counter, rows = count_in(tokens, 0, last), length = tokens[last]](const rt::actor& self,
                                                                                       rt::activation& now) {
    for (index row = 0; row < rows; ++row)
      counter.count(self.at<index>(now, 1) + (row * length), length, self.at<float>(now, 0) + (row * counter.columns));
  };
  const tensor_type result{dtype::float32, spliced(e.b, tokens, last, last + 1, {counter.columns})};
  e.give(e.add_actor({as(input(e, 0), dtype::int64)}, {result}, fire));
}

inline constexpr auto ngram_operators = std::to_array<entry>({
    {"TfIdfVectorizer",
     {"t", weigh_ngrams,
      "max_gram_length:i! max_skip_count:i! min_gram_length:i! mode:s! ngram_counts:I! ngram_indexes:I! pool_int64s:I "
      "pool_strings:S weights:F",
      false},
     "integers only; a run allocates"},
});

}  // namespace quiver::detail::inline QUIVER_ISA::onnx_ops
