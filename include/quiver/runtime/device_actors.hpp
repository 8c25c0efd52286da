#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include <quiver/ops/gather.hpp>
#include <quiver/runtime/folder.hpp>
#include <quiver/runtime/twins.hpp>

// The host's actors for a device's work. To the host's plan, a tensor on a device is a handle.

namespace quiver::detail::inline QUIVER_ISA::rt {

/// From a tensor to a handle.
inline actor_ptr uploading(const tensor_type& type, device_ptr to) {
  return make_actor([type, to = std::move(to)](const actor& self, activation& now) {
    result<datum> made = uploaded(now.memory, {type, self.at(now, 1)}, to);
    return now.check(made) && (*self.at<datum>(now, 0) = *std::move(made), true);
  });
}

/// From a handle to a tensor.
inline actor_ptr downloading() {
  return make_actor(
      [](const actor& self, activation& now) { return now.check(download(self.at(now, 0), *self.at<datum>(now, 1))); });
}

/// From the handle of a tensor that may be anywhere, to one of it on the device.
inline actor_ptr sending(device_ptr to) {
  return make_actor([to = std::move(to)](const actor& self, activation& now) {
    datum& one = *self.at<datum>(now, 0) = nearest_twin(*self.at<datum>(now, 1), to);
    return now.check(send(one, now.memory, to));
  });
}

/// From the handle of anything, to one of it on the host.
inline actor_ptr fetching() {
  return make_actor([](const actor& self, activation& now) {
    return now.check(fetch(*self.at<datum>(now, 0) = self.take(now, 1), now.memory));
  });
}

/// From a plan's status words to nothing of use. It fails as the first step that did would have on the host.
inline actor_ptr checking(const device_plan& work) {
  struct suspect {
    std::string_view name;
    location where;
    bool branches;
    index extent;
  };
  std::vector<suspect> suspects;
  for (const node* const n : work.fallible) {
    const bool branches = n->op == opcode::branch;
    suspects.push_back({work.p.name_of(*n), n->where, branches, branches ? n->regions.count : work.p.attribute(*n, 1)});
  }
  return make_actor([suspects = std::move(suspects)](const actor& self, activation& now) {
    for (const index* word = self.at<index>(now, 1); const auto& [name, where, branches, extent] : suspects) {
      const index bad = *word++;
      if (bad == 0) continue;
      error cause = branches ? no_such_case(bad, extent) : ops::outside_axis(bad, extent);
      cause.blame(name, where);
      return now.fail(std::move(cause));
    }
    return true;
  });
}

inline tensor_type status_type(const device_plan& work) { return {dtype::int64, {std::ssize(work.fallible)}}; }

/// Queues a device's program. All its operands are handles: the outputs, any status, and the inputs.
class launcher final : public actor {
 public:
  /// Builds the program, and brings its constants to the device unless they are there.
  static result<actor_ptr> make(const kernel_chooser& kernels, const device_plan& work, const device_ptr& on) {
    auto made = std::make_unique<launcher>(work, on);
    folder constants{kernels};
    for (const id value : work.constants) {
      result<datum> there = constants.share_on(on, work.p, value);
      if (!there) return there.error();
      made->bases_.push_back(storage_of(*there)->at);
      made->constants_.push_back(*std::move(there));
    }
    auto built = on->with_driver([&](device_driver& driver) { return driver.build(work); });
    if (!built) return built.error();
    made->program_ = *std::move(built);
    return actor_ptr{std::move(made)};
  }

  launcher(const device_plan& work, device_ptr on)
      : actor(call),
        on_(std::move(on)),
        inputs_(static_cast<std::size_t>(work.p.inputs.size)),
        arena_bytes_(work.arena_bytes),
        bases_(static_cast<std::size_t>(device_base::first_argument + work.p.arguments())) {
    for (int k = work.p.inputs.size; k < work.p.arguments(); ++k)
      outputs_.push_back({work.p.type(work.p.buffers[k].value).tensor, device_base::first_argument + k});
    if (!work.fallible.empty()) outputs_.push_back({status_type(work), device_base::status});
  }
  launcher(const launcher&) = delete;
  launcher(launcher&&) = delete;
  launcher& operator=(const launcher&) = delete;
  launcher& operator=(launcher&&) = delete;
  ~launcher() override {
    on_->with_driver([&](device_driver& /*driver*/) { program_.reset(); });
  }

 private:
  struct output {
    tensor_type type;
    int base = 0;
  };

  static bool call(const actor& self, activation& now) { return static_cast<const launcher&>(self).launch(now); }

  bool launch(activation& now) const {
    const std::scoped_lock turn{guard_};
    std::size_t operand = 0;
    for (const auto& [type, base] : outputs_) {
      result<datum> made = device_tensor(now.memory, type, on_);
      if (!now.check(made)) return false;
      bases_[static_cast<std::size_t>(base)] = storage_of(*made)->at;
      *at<datum>(now, operand++) = *std::move(made);
    }
    for (std::size_t k = 0; k < inputs_; ++k)
      bases_[device_base::first_argument + k] = storage_of(*at<datum>(now, operand++))->at;
    return now.check(on_->launch(*program_, bases_, arena_bytes_));
  }

  device_ptr on_;
  std::size_t inputs_;
  index arena_bytes_;
  std::vector<output> outputs_;
  std::vector<datum> constants_;
  std::unique_ptr<device_program> program_;
  mutable std::mutex guard_;  ///< for `bases_`, as calls of one function may run at once
  mutable std::vector<device_address> bases_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::rt
