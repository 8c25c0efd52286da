#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/backends/generator/launch.hpp>
#include <quiver/backends/generator/scalars.hpp>
#include <quiver/core/digest.hpp>
#include <quiver/ops/loops.hpp>

namespace quiver::detail::inline QUIVER_ISA::generator {

/// The least power of two that is at least `count`.
constexpr index power_above(index count) {
  return static_cast<index>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

/// A block of at most `wanted` threads, a power of two, in which each can have 64 bytes of shared memory.
constexpr index block_size(const dialect& target, index wanted = 256) {
  return power_above(std::min({wanted, index{target.max_threads}, target.shared_bytes / 64}) + 1) / 2;
}

/// Where the element number `i` of a row-major walk over `extents` lies.
inline std::string position(std::string_view i, const shape& extents, const shape& strides) {
  const ops::loops walk{extents, {strides}};
  std::string sum;
  index inner = 1;
  for (int axis = walk.extents.rank - 1; axis >= 0; inner *= walk.extents[axis--]) {
    const index stride = walk.strides[0][axis];
    if (stride == 0) continue;
    sum += fmt::format("{}{}", sum.empty() ? "" : " + ", i);
    if (inner > 1) sum += fmt::format(" / {}", inner);
    if (axis > 0) sum += fmt::format(" % {}", walk.extents[axis]);
    if (stride != 1) sum += fmt::format(" * {}", stride);
  }
  return sum.empty() ? "0" : sum;
}

/// An operand, as a kernel's body knows it.
struct variable {
  std::string name;
  tensor_type type;
  bool in_memory = true;  ///< or else it is one number, wherever it is read

  [[nodiscard]] std::string read(std::string_view at, dtype as) const {
    return converted(in_memory ? fmt::format("{}[{}]", name, at) : name, type.dtype, as);
  }

  /// A statement.
  [[nodiscard]] std::string write(std::string_view at, std::string value, dtype from) const {
    return fmt::format("{}[{}] = {};", name, at, converted(std::move(value), from, type.dtype));
  }
};

/// Makes one launch for a step. A body is a pattern, in which `$name` stands for what `set` gave it. It knows its
/// `block` and its `thread`, and `idx` holds any position in its operands.
class kernel_writer {
 public:
  /// What a name stands for: text, a number or a type.
  struct term {
    std::string text;

    // NOLINTBEGIN(*-explicit-*)
    term(std::string own) : text(std::move(own)) {}
    term(const char* own) : text(own) {}
    term(std::integral auto number) : text(fmt::to_string(index{number})) {}
    term(dtype type) : text(type_name(type)) {}
    // NOLINTEND(*-explicit-*)
  };

  const dialect& target;        // NOLINT(*-ref-data-members)
  const graph& g;               // NOLINT(*-ref-data-members)
  const rt::device_step& step;  // NOLINT(*-ref-data-members)
  variable output;

  kernel_writer(const dialect& device, const graph& of, const rt::device_step& one) : target(device), g(of), step(one) {
    output = bind(step.output, true);
  }

  [[nodiscard]] const node& n() const { return *step.n; }
  [[nodiscard]] bool for_processor() const { return target.vector_lanes > 0; }

  /// Each call adds a parameter.
  variable input(int k) { return bind(step.inputs[static_cast<std::size_t>(k)], false); }

  variable bind(const rt::device_operand& operand, bool written) {
    const dtype type = operand.type.dtype;
    if (operand.type.shape.size() == 0) return {constant(type, 0), operand.type, false};
    const std::string name = fmt::format("x{}", operands_.size());
    operands_.push_back(operand);
    reach(operand.type.shape.size());
    if (operand.base == rt::device_base::literal) {
      parameters_.push_back("u64 " + name);
      return {from_bits(type, name), operand.type, false};
    }
    const char* const apart = n().traits.in_place == overwrite::never ? "APART " : "";
    const std::string pointer = fmt::format("{}{}*", written ? "" : "const ", type_name(type));
    if (target.language == language::cuda) {
      parameters_.push_back(fmt::format("{} {}{}", pointer, apart, name));
    } else {
      parameters_.push_back(fmt::format("global u8* {1}{0}_base, u64 {0}_offset", name, apart));
      body_ += fmt::format("global {1} const {0} = (global {1})({0}_base + {0}_offset);\n", name, pointer);
    }
    return {name, operand.type};
  }

  /// Says that an `idx` may be up to twice this.
  void reach(index farthest) { reach_ = std::max(reach_, farthest); }

  /// The texts may use names that have been set, those before them in the list included.
  void set(std::initializer_list<std::pair<const char*, term>> terms) {
    for (const auto& [name, meaning] : terms) terms_.insert_or_assign(name, expanded(meaning.text));
  }

  /// Sets `$threads`, and `$barrier`, which a thread that is alone does not need.
  void grid(index blocks, index threads) {
    blocks_ = blocks;
    threads_ = threads;
    reach(times(blocks, threads));
    set({{"threads", threads}, {"barrier", threads > 1 ? "BARRIER;" : ""}});
  }

  /// Declares an array that the block shares.
  void share(std::string_view name, dtype type, const shape& extents) {
    (threads_ > 1 ? own_shared_ : body_) +=
        fmt::format("{}{} {}[{}];\n", threads_ > 1 ? "SHARED " : "", type_name(type), name, fmt::join(extents, "]["));
    if (threads_ == 1) return;
    std::string inner;
    for (int axis = 1; axis < extents.rank; ++axis) inner += fmt::format("[{}]", extents[axis]);
    lent_shared_ += fmt::format("IN_SHARED {0} (*const {1}){2} = (IN_SHARED {0} (*){2})(shared + {3});\n",
                                type_name(type), name, inner, shared_bytes_ / 8);
    shared_bytes_ += round_up(tensor_type{type, extents}.bytes(), 8);
  }

  /// Says that a thread keeps so many numbers at hand.
  void hold(index count) { held_ += count; }

  void write(std::string_view pattern) { body_ += expanded(pattern) + '\n'; }

  /// Statements by which the block runs `body` for each `r` below `rows` and `c` below `columns`. Neighbouring threads
  /// have neighbouring columns, or rows if `down`. Each counts its own from `turn` 0.
  [[nodiscard]] std::string sweep(index rows, index columns, bool down, std::string_view body) const {
    const index turns = divide_up(rows * columns, threads_);
    return fmt::format(R"({}
      for (int turn = 0; turn < {}; ++turn) {{
        const int t = turn * {} + thread, {} = t / {count}, {} = t % {count};
        if (t < {}) {{ {} }}
      }})",
                       turns <= 16 && threads_ > 1 ? "\n#pragma unroll" : "", turns, threads_, down ? 'c' : 'r',
                       down ? 'r' : 'c', rows * columns, body, fmt::arg("count", down ? rows : columns));
  }

  /// Ends a kernel in which a thread runs `body` for each `i` below `count`. Little work is one block, so that it can
  /// share a launch with the work before it.
  launch for_each(index count, std::string_view body) {
    const index threads = std::min(block_size(target), power_above(count));
    const bool little = !for_processor() && count > threads && count <= 4 * threads;
    grid(little ? 1 : divide_up(count, threads), threads);
    if (little) {
      write(sweep(1, count, false, fmt::format("const idx i = c; {}\n", body)));
      return finish();
    }
    write("const idx i = block * $threads + thread;");
    write(count % threads == 0 ? fmt::format("{{ {}\n}}", body) : fmt::format("if (i < {}) {{ {}\n}}", count, body));
    return finish();
  }

  launch finish() {
    constexpr index narrow = index{1} << 30;
    constexpr index registers_for_addresses = 16;
    const char* const position_type = reach_ < narrow ? "i32" : "i64";
    const std::string rest =
        fmt::format("({}) {{\ntypedef {} idx;\nconst idx block = BLOCK;\nconst int thread = THREAD;\n{}{}}}\n",
                    fmt::join(parameters_, ", "), position_type, own_shared_, body_);
    const std::string name = fmt::format("{}_{:016x}", step.kind == rt::device_action::copy ? "copy" : name_of(n().op),
                                         digest{}.add(rest).add(fmt::to_string(threads_)).value);
    return {{name, fmt::format("KERNEL({})\n{}{}", threads_, name, rest), shared_bytes_,
             registers_for_addresses + held_ + std::ssize(operands_),
             fmt::format("FUNCTION void {0}_block({1}, const {2} block, const int thread, IN_SHARED u64* shared) {{\n"
                         "typedef {2} idx;\n{3}{4}}}\n",
                         name, fmt::join(parameters_, ", "), position_type, lent_shared_, body_)},
            blocks_,
            static_cast<int>(threads_),
            std::move(operands_)};
  }

 private:
  /// A name that was never set stays, for the device's compiler to refuse.
  [[nodiscard]] std::string expanded(std::string_view pattern) const {
    std::string text;
    for (std::size_t at = pattern.find('$'); at != std::string_view::npos; at = pattern.find('$')) {
      const std::size_t end =
          std::min(pattern.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at + 1), pattern.size());
      const auto found = terms_.find(pattern.substr(at + 1, end - at - 1));
      text += found == terms_.end() ? std::string{pattern.substr(0, end)}
                                    : std::string{pattern.substr(0, at)} + found->second;
      pattern.remove_prefix(end);
    }
    return text.append(pattern);
  }

  std::vector<rt::device_operand> operands_;
  std::vector<std::string> parameters_;
  std::map<std::string, std::string, std::less<>> terms_;
  std::string body_;
  std::string own_shared_;   ///< the declarations of its shared arrays
  std::string lent_shared_;  ///< the same, as parts of a group's
  index held_ = 0;
  index shared_bytes_ = 0;
  index reach_ = 0;
  index blocks_ = 1;
  index threads_ = 1;
};

/// A block whose threads work on `lanes` results, `parts` of them on each.
struct teams {
  index lanes = 1;
  index parts = 1;
  bool parts_adjacent = true;  ///< whether neighbouring threads share a result, or have neighbouring results

  /// Gives each thread its `lane` and its `part`. Then `lane * $lane_step + part * $part_step` is a thread's number.
  void form(kernel_writer& w, index blocks) const {
    w.grid(blocks, lanes * parts);
    w.set({{"lanes", lanes},
           {"parts", parts},
           {"lane_step", parts_adjacent ? parts : 1},
           {"part_step", parts_adjacent ? 1 : lanes}});
    w.write("const int lane = thread / $lane_step % $lanes, part = thread / $part_step % $parts;");
  }
};

}  // namespace quiver::detail::inline QUIVER_ISA::generator
