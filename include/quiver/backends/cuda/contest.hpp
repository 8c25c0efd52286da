#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <quiver/backends/cuda/blas.hpp>
#include <quiver/backends/cuda/compiler.hpp>
#include <quiver/backends/cuda/dnn.hpp>
#include <quiver/backends/cuda/graph_writer.hpp>
#include <quiver/backends/cuda/own_kernels.hpp>
#include <quiver/ops/image.hpp>

namespace quiver::detail::inline QUIVER_ISA::cu {

/// Chooses how to do a large product or convolution, by timing what the libraries offer against the generated kernel.
/// It remembers the winner for like steps.
class contest {
 public:
  /// For fewer operations, a library's kernel could gain less than its epilogue's would cost.
  static constexpr index least_operations = index{1} << 20;

  /// Trials run on `side`, and take at most `memory_limit` bytes.
  contest(const context& gpu, compiler& kernels, CUstream side, index memory_limit)
      : gpu_(gpu), kernels_(kernels), side_(side), memory_limit_(memory_limit) {}

  static bool is_heavy(const graph& g, const rt::device_step& step) {
    return step.kind == rt::device_action::compute && (step.n->op == opcode::matmul || step.n->op == opcode::conv) &&
           operations_of(g, step) >= least_operations;
  }

  /// Nothing if the step is best left to the generator.
  std::optional<task> task_for(calls& call, const graph& g, const rt::device_step& step) {
    if (!is_heavy(g, step)) return {};
    const rt::device_step pattern = pattern_of(step);
    actions generated;
    std::string key;
    for (generator::launch& one : generator::launches_of(kernels_.dialect, g, pattern)) {
      key += one.kernel.name;
      generated.push_back({std::move(one)});
    }
    for (const rt::device_operand& input : pattern.inputs) key += fmt::format(" {}", input.offset);  // literals' bits

    if (winners_.size() > most_remembered) winners_.clear();
    auto known = winners_.find(key);
    if (known == winners_.end()) {
      std::optional<task> winner = hold(call, g, pattern, std::move(generated));
      if (!call.ok()) return {};
      known = winners_.emplace(key, std::move(winner)).first;
    }
    std::optional<task> made = known->second;
    if (made) place(made->work, step), place(made->unaligned_work, step);
    return made;
  }

 private:
  static constexpr std::size_t most_remembered = 1024;
  static constexpr index most_unfolded_bytes = index{64} << 20;
  static constexpr int output_base = rt::device_base::first_argument;

  static index operations_of(const graph& g, const rt::device_step& step) {
    const index depth = step.n->op == opcode::conv ? ops::geometry_of<kernels::conv_geometry>(g, *step.n).depth()
                                                   : rt::product_of(g, *step.n).depth;
    return times(2 * depth, step.output.type.shape.size());
  }

  /// The step, with each operand at the start of a base of its own: the output, and then the inputs.
  static rt::device_step pattern_of(rt::device_step step) {
    step.output = {output_base, 0, step.output.type};
    for (int base = output_base; rt::device_operand & input : step.inputs) {
      ++base;
      if (input.base != rt::device_base::literal) input = {base, 0, input.type};
    }
    return step;
  }

  static void place(actions& work, const rt::device_step& step) {
    for (action& one : work) {
      for (rt::device_operand& operand : one.launch.operands) {
        if (operand.base < output_base) continue;
        const auto k = static_cast<std::size_t>(operand.base - output_base);
        const rt::device_operand& real = k == 0 ? step.output : step.inputs[k - 1];
        operand = {real.base, real.offset + operand.offset, operand.type};
      }
    }
  }

  std::optional<task> hold(calls& call, const graph& g, const rt::device_step& step, actions generated) {
    std::vector<actions> entrants = offers(g, step);
    if (entrants.empty()) return {};
    entrants.insert(entrants.begin(), std::move(generated));
    std::vector<action*> ours;
    for (actions& work : entrants) {
      for (action& one : work) {
        if (!one.library) ours.push_back(&one);
      }
    }
    kernels_.load(call, ours);
    if (!call.ok()) return {};
    const std::size_t winner = fastest(entrants, step, operations_of(g, step));
    return task{entrants[winner], winner == 0 ? actions{} : entrants[0]};
  }

  std::vector<actions> offers(const graph& g, const rt::device_step& step) {
    const library_operands bare{step.output, step.inputs[0], step.inputs[1]};
    const std::optional<library_epilogue> after = library_epilogue::of(g, step);
    std::vector<actions> all;
    if (after) all = offers(g, *step.n, {bare.y, bare.x, bare.w, *after});
    if (step.n->program.count == 0) return all;
    const action epilogue{generator::epilogue_of(kernels_.dialect, g, step)};
    for (actions& unfused : offers(g, *step.n, bare)) all.emplace_back(std::move(unfused)).push_back(epilogue);
    return all;
  }

  std::vector<actions> offers(const graph& g, const node& n, library_operands operands) {
    std::vector<actions> all;
    const auto add = [&](const actions& first, const actions& choices) {
      for (const action& one : choices) all.emplace_back(first).push_back(one);
    };
    const blas& products = blas_ ? *blas_ : blas_.emplace(gpu_);
    if (n.op == opcode::matmul) return add({}, products.offers(rt::product_of(g, n), operands)), all;

    if (!rt::has_features_first(g, n)) return all;
    const auto geometry = ops::geometry_of<kernels::conv_geometry>(g, n);
    add({}, (dnn_ ? *dnn_ : dnn_.emplace(gpu_)).offers(geometry, operands));
    if (geometry.groups > 1) return all;
    // A small image has too few windows to keep cuDNN's kernels busy, while cuBLASLt can share out the depth.
    const rt::device_product as_product{geometry.positions(), geometry.depth(), geometry.features, 0, 1,
                                        geometry.depth()};
    const tensor_type rows{operands.x.type.dtype, {as_product.rows, as_product.depth}};
    if (geometry.depth() == geometry.channels && geometry.stride_x * geometry.stride_y == 1 && !geometry.padded()) {
      add({}, products.offers(as_product, operands));
    } else if (rows.bytes() <= most_unfolded_bytes) {
      const rt::device_operand image = std::exchange(operands.x, {workspace_base, 0, rows});
      add({unfolding_of(geometry, image, operands.x)},
          products.offers(as_product, operands, round_up(rows.bytes(), workspace_alignment)));
    }
    return all;
  }

  /// The first if none can be timed, as for lack of memory.
  [[nodiscard]] std::size_t fastest(const std::vector<actions>& entrants, const rt::device_step& step,
                                    index operations) const {
    std::vector<index> sizes(output_base);
    for (const actions& work : entrants) sizes[0] = std::max(sizes[0], workspace_bytes_of(work));
    sizes.push_back(step.output.type.bytes());
    for (const rt::device_operand& input : step.inputs) sizes.push_back(input.type.bytes());
    index total = 0;
    std::vector<rt::device_address> bases;
    bases.reserve(sizes.size());
    for (const index bytes : sizes)
      bases.push_back({nullptr, std::exchange(total, total + round_up(bytes, workspace_alignment))});

    calls call{gpu_};
    CUdeviceptr start = 0;
    if (total > memory_limit_ || !call(gpu_.cuMemAlloc, &start, static_cast<std::size_t>(total))) return 0;
    for (rt::device_address& base : bases) base.block = as_pointer(start);
    call(gpu_.cuMemsetD8Async, start, 0, static_cast<std::size_t>(total), side_);
    const index runs = std::clamp<index>((index{1} << 34) / operations, 1, 8);
    std::vector<float> times(entrants.size());
    std::ranges::transform(entrants, times.begin(), [&](const actions& work) { return time(work, bases, runs); });
    call.in_any_case(gpu_.cuStreamSynchronize, side_);
    call.in_any_case(gpu_.cuMemFree, start);
    return static_cast<std::size_t>(std::ranges::min_element(times) - times.begin());
  }

  /// Infinity if it fails, as a library may decline as late as this.
  [[nodiscard]] float time(const actions& work, std::span<const rt::device_address> bases, index runs) const {
    calls call{gpu_};
    const task alone{work};
    const owned<CUgraph> whole = graph_writer{call, side_, bases}.graph_of({&alone, 1});
    const owned<CUgraphExec> executable = call.make(gpu_.cuGraphInstantiate, gpu_.cuGraphExecDestroy, whole.get(), 0);
    const owned<CUevent> start = call.make(gpu_.cuEventCreate, gpu_.cuEventDestroy, CU_EVENT_DEFAULT);
    const owned<CUevent> end = call.make(gpu_.cuEventCreate, gpu_.cuEventDestroy, CU_EVENT_DEFAULT);
    call(gpu_.cuGraphLaunch, executable.get(), side_);  // a first launch uploads the graph
    call(gpu_.cuEventRecord, start.get(), side_);
    for (index run = 0; run < runs; ++run) call(gpu_.cuGraphLaunch, executable.get(), side_);
    call(gpu_.cuEventRecord, end.get(), side_);
    call(gpu_.cuStreamSynchronize, side_);
    float milliseconds = 0;
    call(gpu_.cuEventElapsedTime, &milliseconds, start.get(), end.get());
    return call.ok() ? milliseconds : std::numeric_limits<float>::infinity();
  }

  const context& gpu_;  // NOLINT(*-ref-data-members)
  compiler& kernels_;   // NOLINT(*-ref-data-members)
  CUstream side_;
  index memory_limit_;
  std::optional<blas> blas_;
  std::optional<dnn> dnn_;
  std::map<std::string, std::optional<task>> winners_;  ///< with their operands as in `pattern_of`
};

}  // namespace quiver::detail::inline QUIVER_ISA::cu
