#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <quiver/backends/cuda/task.hpp>
#include <quiver/core/digest.hpp>
#include <quiver/kernels/conv_geometry.hpp>

// The few kernels that only CUDA needs. They use the generator's preamble.

namespace quiver::detail::inline QUIVER_ISA::cu {

/// `rest` starts at the parameters, and `before` is what it needs ahead of itself.
inline action kernel_of(std::string_view kind, index blocks, int threads, std::vector<rt::device_operand> operands,
                        std::string_view rest, std::string_view before = "") {
  const std::string name = fmt::format("{}_{:016x}", kind, digest{}.add(before).add(rest).value);
  return {{{name, fmt::format("\n{}\nKERNEL({}) {}{}\n", before, threads, name, rest)},
           blocks,
           threads,
           std::move(operands)}};
}

/// Sets the value of a branch's or a loop's conditional node.
inline action decision_of(const rt::device_step& step) {
  std::vector<rt::device_operand> operands{{condition_base, 0, {dtype::uint64, {}}}, step.inputs[0]};
  std::string rest = "(u64 node, const u8* holds) { cudaGraphSetConditional(node, *holds != 0); }";
  if (step.status) operands.push_back(*step.status);
  if (step.status && step.kind == rt::device_action::loop) {
    rest = fmt::format(R"((u64 node, const u8* holds, const i64* status) {{
      i64 failures = 0;
      for (int k = 0; k < {}; ++k) failures |= status[k];
      cudaGraphSetConditional(node, *holds != 0 && failures == 0);
    }})",
                       step.status->type.shape.size());
  } else if (step.status) {
    rest = fmt::format(R"((u64 node, const i64* selector, i64* status) {{
      const bool sound = *selector >= 0 && *selector < {0};
      if (!sound) *status = *selector;
      cudaGraphSetConditional(node, sound ? (u32)*selector : {0});
    }})",
                       step.regions.size());
  }
  return kernel_of("decide", 1, 1, std::move(operands), rest);
}

/// Copies each window of a convolution with one group to a row of `rows`, which makes the rest a product.
inline action unfolding_of(const kernels::conv_geometry& g, const rt::device_operand& image,
                           const rt::device_operand& rows) {
  constexpr int threads = 256;
  const index count = rows.type.shape.size();
  return kernel_of(
      "unfold", divide_up(count, threads), threads, {rows, image},
      fmt::format(R"((u{bits}* APART rows, const u{bits}* APART image) {{
        const int i = BLOCK * {threads} + THREAD;
        if (i >= {count}) return;
        const int pixel = i / {depth}, tap = i % {depth} / {channels};
        const i64 y = pixel / {out_width} % {out_height} * {stride_y}ll + tap / {taps_x} * {dilation_y}ll - {top};
        const i64 x = pixel % {out_width} * {stride_x}ll + tap % {taps_x} * {dilation_x}ll - {left};
        const i64 at = ((pixel / {out_width} / {out_height} * {height}ll + y) * {width} + x) * {channels} + i % {channels};
        rows[i] = y >= 0 && y < {height} && x >= 0 && x < {width} ? image[at] : 0;
      }})",
                  fmt::arg("bits", 8 * size_of(image.type.dtype)), fmt::arg("threads", threads),
                  fmt::arg("count", count), fmt::arg("depth", g.depth()), fmt::arg("channels", g.channels),
                  fmt::arg("height", g.height), fmt::arg("width", g.width), fmt::arg("out_height", g.out_height()),
                  fmt::arg("out_width", g.out_width()), fmt::arg("taps_x", g.kernel_width),
                  fmt::arg("stride_y", g.stride_y), fmt::arg("stride_x", g.stride_x),
                  fmt::arg("dilation_y", g.dilation_y), fmt::arg("dilation_x", g.dilation_x),
                  fmt::arg("top", g.pad_top), fmt::arg("left", g.pad_left)));
}

}  // namespace quiver::detail::inline QUIVER_ISA::cu
