#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <quiver/backends/generator/generator.hpp>
#include <quiver/backends/opencl/compiler.hpp>
#include <quiver/backends/opencl/queue.hpp>

namespace quiver::detail::inline QUIVER_ISA::opencl {

/// A plan as commands for the queue. The host decides each branch and each turn of a loop, and so waits there.
class program final : public rt::device_program {
 public:
  static result<std::unique_ptr<rt::device_program>> make(const rt::device_plan& work, const generator::dialect& target,
                                                          const compiler& tools, const queue& to) {
    auto made = std::make_unique<program>();
    generator::source code{target};
    made->queue_ = to;
    made->commands_ = commands_of(work.p, work.steps, target, code);
    made->status_.resize(work.fallible.size());
    auto kernels = tools.compile(code, work.p.keeps_denormals);
    if (!kernels) return kernels.error();
    made->kernels_ = *std::move(kernels);
    return std::unique_ptr<rt::device_program>{std::move(made)};
  }

  result<> launch(std::span<const rt::device_address> bases) override {
    bases_ = bases;
    abandoned_ = false;
    const result<> queued = run(commands_);
    return queued ? checked(queue_.commands.flush(), "start its queue") : queued;
  }

 private:
  struct command {
    rt::device_action kind = rt::device_action::compute;
    std::string name{};  ///< of its node, for an error
    location where = location::nowhere();
    std::vector<rt::device_operand> operands{};  ///< a kernel's; a copy's output and input; or a selector
    std::size_t kernel = 0;
    index blocks = 0;
    index threads = 0;
    std::optional<rt::device_operand> status{};
    std::vector<std::vector<command>> regions{};
  };

  // NOLINTBEGIN(misc-no-recursion): by nesting, not by length
  static std::vector<command> commands_of(const graph& g, const std::vector<rt::device_step>& steps,
                                          const generator::dialect& target, generator::source& code) {
    std::vector<command> all;
    for (const rt::device_step& step : steps) {
      command own{step.kind, std::string{g.name_of(*step.n)}, step.n->where, step.inputs};
      if (step.kind == rt::device_action::compute || step.kind == rt::device_action::group) {
        for (generator::launch& one : generator::launches_of(target, g, step)) {
          all.push_back(
              {own.kind, own.name, own.where, std::move(one.operands), code.add(one.kernel), one.blocks, one.threads});
        }
        continue;
      }
      if (step.kind == rt::device_action::copy) own.operands.insert(own.operands.begin(), step.output);
      own.status = step.status;
      for (const auto& region : step.regions) own.regions.push_back(commands_of(g, region, target, code));
      all.push_back(std::move(own));
    }
    return all;
  }

  result<> run(const std::vector<command>& commands) {
    for (const command& one : commands) {
      if (abandoned_) break;
      if (result<> done = run(one); !done) return done.error().blame(one.name, one.where), done;
    }
    return {};
  }

  result<> run(const command& one) {
    switch (one.kind) {
      case rt::device_action::compute:
      case rt::device_action::group: return enqueue(one);
      case rt::device_action::branch: return branch(one);
      case rt::device_action::loop: return loop(one);
      default: return queue_.copy(address(one.operands[0]), address(one.operands[1]), one.operands[0].type.bytes());
    }
  }

  result<> branch(const command& one) {
    const result<index> chosen = decision(one.operands[0]);
    if (!chosen) return chosen.error();
    if (!one.status) return run(one.regions[*chosen != 0 ? 0 : 1]);
    if (*chosen >= 0 && *chosen < std::ssize(one.regions)) return run(one.regions[static_cast<std::size_t>(*chosen)]);
    return std::exchange(abandoned_, true) ? result<>{} : queue_.upload(address(*one.status), &*chosen, sizeof(index));
  }

  result<> loop(const command& one) {
    for (;;) {
      if (result<> done = run(one.regions[0]); !done) return done;
      const result<index> again = decision(one.operands[0]);
      if (!again) return again.error();
      if (*again == 0 || abandoned_) return {};
      if (result<> done = run(one.regions[1]); !done) return done;
    }
  }
  // NOLINTEND(misc-no-recursion)

  /// Reads a selector. Once a step has failed, none can be trusted, and the rest of the launch is abandoned.
  result<index> decision(const rt::device_operand& selector) {
    index value = 0;
    result<> done = queue_.download(&value, address(selector), selector.type.bytes());
    if (done && !status_.empty())
      done =
          queue_.download(status_.data(), bases_[rt::device_base::status], std::ssize(status_) * index{sizeof(index)});
    if (!done) return done.error();
    abandoned_ = std::ranges::any_of(status_, [](index word) { return word != 0; });
    return value;
  }

  result<> enqueue(const command& one) {
    cl::Kernel& kernel = kernels_[one.kernel];
    cl_uint next = 0;
    cl_int status = CL_SUCCESS;
    for (const rt::device_operand& operand : one.operands) {
      const rt::device_address at = address(operand);
      if (at.block != nullptr && status == CL_SUCCESS) status = kernel.setArg(next++, buffer_of(at));
      if (status == CL_SUCCESS) status = kernel.setArg(next++, static_cast<cl_ulong>(at.offset));
    }
    return status == CL_SUCCESS ? queue_.launch(kernel, one.blocks, one.threads) : checked(status, "set an argument");
  }

  /// A literal has no block.
  [[nodiscard]] rt::device_address address(const rt::device_operand& operand) const {
    if (operand.base == rt::device_base::literal) return {nullptr, operand.offset};
    const rt::device_address base = bases_[static_cast<std::size_t>(operand.base)];
    return {base.block, base.offset + operand.offset};
  }

  queue queue_;
  std::vector<cl::Kernel> kernels_;
  std::vector<command> commands_;
  // Those of the launch in hand.
  std::span<const rt::device_address> bases_;
  std::vector<index> status_;
  bool abandoned_ = false;
};

}  // namespace quiver::detail::inline QUIVER_ISA::opencl
