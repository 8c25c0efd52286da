#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include <quiver/backends/generator/writer.hpp>
#include <quiver/ops/fused.hpp>

// softmax(q kᵀ × gain + bias) v, as in kernels/attention.hpp: a block takes a few queries through the keys once, and
// scales down what it has summed whenever it meets a greater score.

namespace quiver::detail::inline QUIVER_ISA::generator {

/// A block of `down` by `across` threads, each with the scores of `height` queries and `breadth` keys.
struct attention_tiling {
  index down = 1;
  index across = 1;
  index height = 1;
  index breadth = 1;

  attention_tiling(const dialect& target, const ops::attention_geometry& g) {
    if (target.vector_lanes > 0) {
      height = std::min<index>(16, g.queries);
      breadth = 2L * target.vector_lanes;
    } else {
      const index size = block_size(target, 128);
      const index batches = g.batches[0] * g.batches[1] * g.batches[2];
      down = std::min({index{8}, size, power_above(g.queries)});
      across = std::min<index>(size / down, 64);
      height = batches * divide_up(g.queries, 2 * down) >= target.compute_units && g.queries > down ? 2 : 1;
      breadth = std::max<index>(std::min<index>(64, power_above(g.keys)) / across, 1);
    }
    for (index* const extent : {&breadth, &height, &across, &down}) {
      while (*extent > 1 && shared_bytes(g) > target.shared_bytes) *extent /= 2;
    }
  }

  [[nodiscard]] index queries() const { return down * height; }
  [[nodiscard]] index keys() const { return across * breadth; }

  /// The floats that the block shares. A spare column keeps a column's elements in different banks.
  [[nodiscard]] std::array<std::pair<const char*, shape>, 5> arrays(const ops::attention_geometry& g) const {
    return {{{"queries", {queries(), g.depth + 1}},
             {"keys", {g.depth, keys() + 1}},
             {"values", {keys(), g.width}},
             {"weights", {queries(), keys() + 1}},
             {"posted", {queries(), across + 1}}}};
  }

  [[nodiscard]] index shared_bytes(const ops::attention_geometry& g) const {
    index bytes = 0;
    for (const auto& [name, extents] : arrays(g)) bytes += round_up(extents.size(), 2) * index{sizeof(float)};
    return bytes;
  }
};

inline constexpr std::string_view attention_body = R"(
  const int down = thread / $across * $height, across = thread % $across;
  const idx batch = block / $query_tiles, first_query = block % $query_tiles * $block_queries;
  f32 peaks[$height], totals[$height] = {0}, sums[$height][$span] = {{0}};
  $each_query peaks[r] = $lowest;
  $fetch_queries
  for (idx first_key = 0; first_key < $keys; first_key += $block_keys) {
    $fetch_keys
    $fetch_values
    $barrier
    f32 scores[$height][$breadth] = {{0}};
    for (int d = 0; d < $depth; ++d) {
      $each_query {
        $each_key scores[r][c] += queries[down + r][d] * keys[d][across + c * $across];
      }
    }
    $each_query {
      const idx query = LEAST(first_query + down + r, $queries - 1);
      f32 peak = peaks[r];
      $each_key {
        const idx wanted = first_key + across + c * $across, key = LEAST(wanted, $keys - 1);
        const f32 gain = $gain, bias = $bias;
        const f32 score = wanted != key ? $hidden : gain == 0 ? bias : scores[r][c] * gain + bias;
        peak = score > peak ? score : peak;
        scores[r][c] = score;
      }
      posted[down + r][across] = peak;
    }
    $barrier
    $each_query {
      f32 peak = peaks[r];
      for (int t = 0; t < $across; ++t) peak = posted[down + r][t] > peak ? posted[down + r][t] : peak;
      const f32 kept = exp(peaks[r] - peak);
      peaks[r] = peak;
      totals[r] *= kept;
      $each_column sums[r][c] *= kept;
      $each_key totals[r] += weights[down + r][across + c * $across] = exp(scores[r][c] - peak);
    }
    $barrier
    for (int k = 0; k < $block_keys; ++k) {
      $each_query {
        $each_column sums[r][c] += weights[down + r][k] * values[k][LEAST(across + c * $across, $width - 1)];
      }
    }
    $barrier
  }
  $each_query posted[down + r][across] = totals[r];
  $barrier
  $each_query {
    f32 total = 0;
    for (int t = 0; t < $across; ++t) total += posted[down + r][t];
    $each_column {
      const idx query = first_query + down + r, column = across + c * $across;
      const f32 mixed = total > 0 || !$zero_for_nan ? sums[r][c] / total : 0;
      if (query < $queries && column < $width) $store
    }
  })";

inline launch attention(kernel_writer w) {
  constexpr dtype type = dtype::float32;
  const auto g = ops::geometry_of<ops::attention_geometry>(w.g, w.n());
  const attention_tiling tile{w.target, g};
  const shape batches{g.batches[0], g.batches[1], g.batches[2]};
  const auto at = [&](const kernels::matrix_strides& m, std::string_view row, std::string_view column) {
    return fmt::format("{} + {} + {} * {} + {} * {}", m.offset,
                       position("batch", batches, {m.batches[0], m.batches[1], m.batches[2]}), row, m.row, column,
                       m.column);
  };
  const char* const unroll = w.for_processor() ? "\n" : "\n#pragma unroll\n";
  w.grid(batches.size() * divide_up(g.queries, tile.queries()), tile.down * tile.across);
  w.set(
      {{"queries", g.queries},
       {"keys", g.keys},
       {"depth", g.depth},
       {"width", g.width},
       {"zero_for_nan", g.zero_for_nan},
       {"across", tile.across},
       {"height", tile.height},
       {"breadth", tile.breadth},
       {"span", divide_up(g.width, tile.across)},
       {"block_queries", tile.queries()},
       {"block_keys", tile.keys()},
       {"query_tiles", divide_up(g.queries, tile.queries())},
       {"lowest", floating(type, std::numeric_limits<float>::lowest())},
       {"hidden", extreme(type, false)},
       {"each_query", fmt::format("{}for (int r = 0; r < $height; ++r)", unroll)},
       {"each_key", fmt::format("{}for (int c = 0; c < $breadth; ++c)", unroll)},
       {"each_column", fmt::format("{}for (int c = 0; c < $span; ++c)", unroll)},
       {"q", w.input(0).read(at(g.q, "LEAST(first_query + r, $queries - 1)", "c"), type)},
       {"k", w.input(1).read(at(g.k, "LEAST(first_key + r, $keys - 1)", "c"), type)},
       {"v", w.input(2).read(at(g.v, "(first_key + r)", "c"), type)},
       {"gain", w.input(3).read(at(g.gain, "key", "query"), type)},
       {"bias", w.input(4).read(at(g.bias, "key", "query"), type)},
       {"fetch_queries", w.sweep(tile.queries(), g.depth, g.q.row == 1, "queries[r][c] = $q;")},
       {"fetch_keys", w.sweep(tile.keys(), g.depth, g.k.row == 1, "keys[c][r] = $k;")},
       {"fetch_values", w.sweep(tile.keys(), g.width, g.v.row == 1, "values[r][c] = first_key + r < $keys ? $v : 0;")},
       {"store", w.output.write(at(g.y, "query", "column"), "mixed", type)}});
  for (const auto& [name, extents] : tile.arrays(g)) w.share(name, type, extents);
  w.write(attention_body);
  return w.finish();
}

}  // namespace quiver::detail::inline QUIVER_ISA::generator
