#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <cuda.h>

#include "support/cuda_mock/controls.hpp"

// NVIDIA's headers leave these types for a library to define.

struct CUgraphNode_st {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  std::string kind{};
  std::function<void()> run{};
  std::vector<CUgraphNode> before{};
  CUDA_CONDITIONAL_NODE_PARAMS conditional{};
  std::vector<std::shared_ptr<CUgraph_st>> bodies{};
  std::vector<CUgraph> body_handles{};
};

struct CUgraph_st {
  std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
  std::set<CUgraphConditionalHandle> unused_handles;
  bool is_body = false;
  bool instantiated = false;

  CUgraphNode add(CUgraphNode_st node) {
    return nodes.emplace_back(std::make_shared<CUgraphNode_st>(std::move(node))).get();
  }
};

struct CUstream_st {
  bool blocking = true;
  std::deque<std::function<void()>> queue{};
  std::size_t done = 0;
  CUgraph capture = nullptr;
  bool timing = false;  ///< between two events that take times, nodes only add to the clock
  float clock = 0;
};

namespace cuda_mock {

struct state : controls {
  std::recursive_mutex guard;
  std::map<const void*, std::shared_ptr<void>> objects;
  std::map<std::uintptr_t, std::size_t> blocks;  ///< of the device's memory
  std::map<CUgraphConditionalHandle, std::int64_t> conditions;
  std::vector<std::shared_ptr<CUstream_st>> streams{std::make_shared<CUstream_st>()};  ///< the legacy one first
  int retained = 0;

  unsigned draw() { return seed = static_cast<unsigned>(std::minstd_rand{seed}()); }
};

inline state& now() { return *static_cast<state*>(cuda_mock_controls()); }

/// Returns false, having noted the rule, unless it holds.
inline bool keeps(bool holds, const std::string& rule) {
  if (holds) return true;
  std::fprintf(stderr, "CUDA's mock: %s\n", rule.c_str());
  now().broken_rules.push_back(rule);
  return false;
}

/// Of this thread.
std::vector<CUcontext>& context_stack();

/// The start of each function. It is false if the function is to fail.
class entry {
 public:
  enum need : std::uint8_t { nothing = 0, context = 1, luck = 2, both = 3 };

  explicit entry(need needs = both, const char* function = __builtin_FUNCTION()) {
    ++now().calls[function];
    fine_ = (needs & context) == 0 ||
            keeps(!context_stack().empty() && now().retained > 0, function + std::string{" needs a current context"});
    if ((needs & luck) != 0 && now().calls_before_failure-- == 0) fine_ = false;
    if (now().failing == function) fine_ = false, now().failing.clear();
  }
  explicit operator bool() const { return fine_; }

 private:
  std::scoped_lock<std::recursive_mutex> lock_{now().guard};
  bool fine_;
};

template <class T>
T* adopt(std::shared_ptr<T> object) {
  ++now().live_objects;
  return static_cast<T*>((now().objects[object.get()] = object).get());
}

template <class T>
T* create(T object = {}) {
  return adopt(std::make_shared<T>(std::move(object)));
}

template <class Status>
Status destroy(const void* object, entry::need needs = entry::context, const char* function = __builtin_FUNCTION()) {
  const entry call{needs, function};
  if (keeps(now().objects.erase(object) == 1, function + std::string{" needs a live object"})) --now().live_objects;
  return {};
}

/// Checks that so many bytes lie in one block of the device's memory.
inline bool on_device(const void* start, std::size_t bytes, std::size_t alignment = 1) {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  auto block = now().blocks.upper_bound(address);
  return keeps(address % alignment == 0, "an address is less aligned than was promised") &&
         keeps(block != now().blocks.begin() && (--block, address + bytes <= block->first + block->second),
               "a range is not within a block of the device's memory");
}

/// Queues a node, or adds it to what the stream is capturing.
void submit(CUstream stream, CUgraphNode_st node);

/// A function of a module that the host's compiler has built.
struct kernel {
  void (*run)(const std::uint64_t* parameters, unsigned block, unsigned thread, void (*barrier)(int line));
  unsigned parameters;
  unsigned most_threads;
};

void run_grid(const kernel& code, const std::vector<std::uint64_t>& parameters, unsigned blocks, unsigned threads);

}  // namespace cuda_mock
