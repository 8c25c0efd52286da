#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <quiver/core/location.hpp>
#include <quiver/core/shape.hpp>

// An observer is any object with one or more of these members:
//
//   before(const event&)   as a kernel is about to run
//   after(const event&)    when it has run, and has not failed
//   failed(const error&)   once, when a run has failed
//
// The first two return void, or a `result<>` whose error stops the run. If they are void and noexcept, the run is
// planned as if it were not observed. A parallel executor calls them from several
// threads at once, but a kernel's `before` and `after` are on one thread.

namespace quiver {

/// One firing of a kernel. Each turn of a loop is one too, with no tensors.
struct event {
  int actor = 0;          ///< its number in the plan
  std::string_view name;  ///< its node's, or else its operator's. It lasts as long as the model
  location where = location::nowhere();
  std::int64_t sequence = 0;             ///< which of the instance's runs, or the stream's steps, from 0
  std::span<const tensor_view> tensors;  ///< its numeric inputs before it runs, and its numeric outputs after
};

}  // namespace quiver
