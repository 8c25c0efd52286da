// The driver's graphs.

#include <algorithm>
#include <span>

#include "support/cuda_mock/state.hpp"

using namespace cuda_mock;

struct CUgraphExec_st {
  CUgraph_st graph;
  float slowness = 1;
};

namespace {

constexpr std::int64_t unset = -1;

bool has(const CUgraph_st& graph, CUgraphNodeType type) {
  return std::ranges::any_of(graph.nodes, [&](const auto& node) { return node->type == type; });
}

CUresult add(CUgraphNode* added, CUgraph graph, const CUgraphNode* before, std::size_t count, CUgraphNode_st node) {
  node.before.insert(node.before.end(), before, before + count);
  const auto is_own = [&](CUgraphNode one) {
    return std::ranges::count(graph->nodes, one, &std::shared_ptr<CUgraphNode_st>::get) == 1;
  };
  if (!keeps(std::set(node.before.begin(), node.before.end()).size() == node.before.size() &&
                 std::ranges::all_of(node.before, is_own),
             "a node's dependencies must differ, and be of its graph") ||
      !keeps(!graph->is_body || node.type != CU_GRAPH_NODE_TYPE_MEM_ALLOC, "a body cannot allocate"))
    return CUDA_ERROR_INVALID_VALUE;
  return *added = graph->add(std::move(node)), CUDA_SUCCESS;
}

bool uses_its_handles(const CUgraph_st& graph) {  // NOLINT(misc-no-recursion)
  return graph.unused_handles.empty() && std::ranges::all_of(graph.nodes, [](const auto& node) {
           return std::ranges::all_of(node->bodies, [](const auto& body) { return uses_its_handles(*body); });
         });
}

void run(const CUgraph_st& graph);

void run_conditional(const CUgraphNode_st& node) {  // NOLINT(misc-no-recursion)
  for (;;) {
    const std::int64_t value = std::exchange(now().conditions.at(node.conditional.handle), unset);
    if (!keeps(value != unset, "a condition must be set before it is read")) return;
    const bool selects = node.conditional.type == CU_GRAPH_COND_TYPE_SWITCH;
    const auto body = static_cast<std::size_t>(selects ? value : value == 0 ? 1 : 0);
    if (body >= node.bodies.size()) return;
    run(*node.bodies[body]);
    if (node.conditional.type != CU_GRAPH_COND_TYPE_WHILE) return;
  }
}

/// Half the time it takes the last node that is ready, which is the worst for a missing dependency.
void run(const CUgraph_st& graph) {  // NOLINT(misc-no-recursion)
  std::set<CUgraphNode> done;
  while (done.size() < graph.nodes.size()) {
    std::vector<CUgraphNode> ready;
    for (const auto& node : graph.nodes) {
      if (!done.contains(node.get()) && std::ranges::all_of(node->before, [&](auto one) { return done.contains(one); }))
        ready.push_back(node.get());
    }
    now().most_ready = std::max(now().most_ready, ready.size());
    CUgraphNode next = now().draw() % 2 == 0 ? ready.back() : ready[now().draw() % ready.size()];
    if (!next->kind.empty()) ++now().nodes_run[next->kind];
    if (next->run) next->run();
    if (next->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) run_conditional(*next);
    done.insert(next);
  }
}

}  // namespace

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  const entry call;
  return call ? (*graph = create<CUgraph_st>(), CUDA_SUCCESS) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy<CUresult>(graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy<CUresult>(executable); }

CUresult cuGraphAddEmptyNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* before, std::size_t count) {
  const entry call;
  return call ? add(added, graph, before, count, {}) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuGraphAddKernelNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* before, std::size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* given) {
  const entry call;
  const auto* const code = reinterpret_cast<const kernel*>(given->func);
  if (!call || !keeps(given->gridDimX > 0 && given->blockDimX > 0 && given->blockDimX <= code->most_threads &&
                          given->gridDimY * given->gridDimZ * given->blockDimY * given->blockDimZ == 1,
                      "a launch must fit its kernel's bounds"))
    return CUDA_ERROR_INVALID_VALUE;
  std::vector<std::uint64_t> parameters;
  for (const void* const one : std::span{given->kernelParams, code->parameters})
    parameters.push_back(*static_cast<const std::uint64_t*>(one));
  const auto launch = [=, sizes = *given] { run_grid(*code, parameters, sizes.gridDimX, sizes.blockDimX); };
  return add(added, graph, before, count, {CU_GRAPH_NODE_TYPE_KERNEL, "kernel", launch});
}

/// The child is a captured chain. Its nodes become the parent's, so that others can run between them.
CUresult cuGraphAddChildGraphNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* before, std::size_t count,
                                  CUgraph child) {
  const entry call;
  if (!call || !keeps(!has(*child, CU_GRAPH_NODE_TYPE_MEM_ALLOC) && !has(*child, CU_GRAPH_NODE_TYPE_CONDITIONAL),
                      "a child graph cannot allocate or have conditional nodes"))
    return CUDA_ERROR_NOT_SUPPORTED;
  if (const CUresult status = add(added, graph, before, count, {}); status != CUDA_SUCCESS) return status;
  for (const auto& node : child->nodes) *added = graph->add({node->type, node->kind, node->run, {*added}});
  return CUDA_SUCCESS;
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext context, unsigned,
                                        unsigned flags) {
  const entry call;
  if (!call || !keeps(context == context_stack().back() && flags == 0, "a handle needs a context"))
    return CUDA_ERROR_INVALID_VALUE;
  *handle = now().conditions.size() + 1;
  now().conditions[*handle] = unset;
  return graph->unused_handles.insert(*handle), CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* before, const CUgraphEdgeData*,
                        std::size_t count, CUgraphNodeParams* given) {
  const entry call;
  CUDA_CONDITIONAL_NODE_PARAMS& own = given->conditional;
  const unsigned most = own.type == CU_GRAPH_COND_TYPE_WHILE ? 1 : own.type == CU_GRAPH_COND_TYPE_IF ? 2 : own.size;
  if (!call ||
      !keeps(given->type == CU_GRAPH_NODE_TYPE_CONDITIONAL && own.size > 0 && own.size <= most &&
                 own.ctx == context_stack().back(),
             "a conditional node needs its context, and as many bodies as its type has") ||
      !keeps(graph->unused_handles.erase(own.handle) == 1, "a handle is for one node of its graph"))
    return CUDA_ERROR_INVALID_VALUE;
  CUgraphNode_st node{.type = given->type, .kind = "conditional", .conditional = own};
  while (node.bodies.size() < own.size) {
    node.body_handles.push_back(node.bodies.emplace_back(std::make_shared<CUgraph_st>()).get());
    node.bodies.back()->is_body = true;
  }
  own.phGraph_out = node.body_handles.data();
  return add(added, graph, before, count, std::move(node));
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  const entry call;
  if (!call) return CUDA_ERROR_UNKNOWN;
  if (nodes == nullptr) return *count = graph->nodes.size(), CUDA_SUCCESS;
  for (std::size_t k = 0; k < *count; ++k) nodes[k] = graph->nodes.at(k).get();
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) { return *type = node->type, CUDA_SUCCESS; }

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  const entry call;
  if (!call) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!keeps(uses_its_handles(*graph), "each handle needs a node") ||
      !keeps(!std::exchange(graph->instantiated, true) || !has(*graph, CU_GRAPH_NODE_TYPE_CONDITIONAL),
             "a graph with conditional nodes has one instantiation"))
    return CUDA_ERROR_INVALID_VALUE;
  const float slowness = now().milliseconds.empty() ? static_cast<float>(1 + (now().draw() % 100)) : 1;
  return *executable = create<CUgraphExec_st>({*graph, slowness}), CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo*) {
  const entry call;
  const auto alike = [](const auto& a, const auto& b) {
    return a->type == b->type && a->before.size() == b->before.size();
  };
  if (!call || !keeps(!has(*graph, CU_GRAPH_NODE_TYPE_CONDITIONAL), "a conditional node cannot be changed") ||
      !std::ranges::equal(executable->graph.nodes, graph->nodes, alike))
    return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  return executable->graph = *graph, CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const entry call;
  if (!call) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  submit(stream, {.run = [own = *executable, stream] {
           if (stream == nullptr || stream == CU_STREAM_LEGACY || !stream->timing) return run(own.graph);
           for (const auto& node : own.graph.nodes) {
             const auto given = now().milliseconds.find(node->kind);
             if (node->run) stream->clock += given == now().milliseconds.end() ? own.slowness : given->second;
           }
         }});
  return CUDA_SUCCESS;
}
