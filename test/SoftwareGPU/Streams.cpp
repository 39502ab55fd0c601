//===- Streams.cpp - Calls on streams, events and graphs ------------------===//
//
// Work is done within the call that asks for it, so there is nothing to wait
// for. A graph is a chain of work, which was added or captured in its order.
//
//===----------------------------------------------------------------------===//

#include "Calls.h"
#include "Launch.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <optional>
#include <utility>

namespace qtensor::softgpu {
namespace {

using Clock = std::chrono::steady_clock;

struct Node {
  CUgraphNode handle = nullptr;
  /// It is told whether it starts early.
  std::function<void(bool)> work;
  bool isKernel = false;
  /// Whether an edge leads here from the node in front, and of which kind.
  bool isLinked = true;
  bool startsEarly = false;
};
using Graph = std::vector<Node>;

struct Stream {
  std::optional<Graph> capture;
  /// What `numSynchronizations` was when the capture began.
  int64_t synchronizationsBefore = 0;
};

struct Event {
  bool isTimed;
  std::optional<Clock::time_point> time;
};

} // namespace

static Handles<CUstream, Stream> streams("live streams");
static Handles<CUevent, Event> events("live events");
static Handles<CUgraph, Graph> graphs("live graphs");
static Handles<CUgraphExec, Graph> executables("live executable graphs");
static int64_t numCaptures = 0, numSynchronizations = 0;

static CUgraphNode makeNodeHandle() {
  static uintptr_t numNodes = 0;
  return reinterpret_cast<CUgraphNode>(++numNodes);
}

static Graph::iterator findNode(Graph &graph, CUgraphNode node) {
  auto found = std::ranges::find(graph, node, &Node::handle);
  if (found == graph.end())
    fail(InvalidValue, "the node is not in the graph");
  return found;
}

/// Returns the graph that `stream` is capturing, or null.
static Graph *getCapture(CUstream stream) {
  // 0, 1 and 2 name the default streams.
  if (reinterpret_cast<uintptr_t>(stream) <= 2 || !streams[stream].capture)
    return nullptr;
  return &*streams[stream].capture;
}

static void refuseCapture(CUstream stream) {
  if (getCapture(stream))
    fail(CaptureUnsupported, "the stream is being captured");
}

void enqueue(CUstream stream, std::function<void()> work) {
  if (Graph *graph = getCapture(stream))
    graph->push_back(
        {makeNodeHandle(), [work = std::move(work)](bool) { work(); }});
  else
    work();
}

/// Checks a launch and copies its parameters, as either kind of caller gives
/// them in `sizes`.
template <typename Sizes>
static std::function<void(bool startsEarly)>
prepareLaunch(CUfunction function, const Sizes &sizes, void **parameters) {
  for (unsigned axis : {1, 2})
    if (sizes.gridDim[axis] != 1 || sizes.blockDim[axis] != 1)
      fail(InvalidValue, "a launch must have one dimension");
  const Kernel &kernel = getKernel(function);
  Launch launch = {std::vector<uint64_t>(kernel.numParameters),
                   sizes.gridDim[0], sizes.blockDim[0], sizes.sharedMemBytes,
                   /*startsEarly=*/false};
  launch.checkLimits(kernel);
  for (unsigned i = 0; i < kernel.numParameters; ++i)
    std::memcpy(&launch.arguments[i], parameters[i], sizeof(uint64_t));
  return [=](bool startsEarly) mutable {
    ++getCounter("kernels run");
    getCounter("early starts") += startsEarly;
    launch.startsEarly = startsEarly;
    launch.run(getKernel(function), getMemory());
  };
}

/// Adds a node with no edge.
static CUgraphNode addNode(CUgraph graph, size_t numEarlier, Node node) {
  if (numEarlier != 0)
    fail(InvalidValue, "edges must be added by themselves");
  node.handle = makeNodeHandle();
  node.isLinked = graphs[graph].empty();
  return graphs[graph].emplace_back(std::move(node)).handle;
}

extern "C" {

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return callInContext(__func__, [&] { *stream = streams.add({}); });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return callInContext(__func__, [&] { streams.remove(stream); });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
  return callInContext(__func__, [&] {
    refuseCapture(stream);
    *id = std::max<uintptr_t>(reinterpret_cast<uintptr_t>(stream), 1);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return callInContext(__func__, [&] { refuseCapture(stream); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return callInContext(__func__, [&] {
    refuseCapture(stream);
    events[event];
  });
}

CUresult cuStreamIsCapturing(CUstream stream, int *status) {
  return callInContext(__func__,
                       [&] { *status = getCapture(stream) != nullptr; });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
  return callInContext(__func__, [&] {
    refuseCapture(stream);
    streams[stream] = {Graph(), numSynchronizations};
    ++numCaptures;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return callInContext(__func__, [&] {
    if (!getCapture(stream))
      fail(InvalidValue, "the stream is not being captured");
    Stream ended = std::exchange(streams[stream], {});
    --numCaptures;
    if (ended.synchronizationsBefore != numSynchronizations)
      fail(CaptureInvalidated, "the context was synchronized meanwhile");
    *graph = graphs.add(std::move(*ended.capture));
  });
}

CUresult cuCtxSynchronize() {
  return callInContext(__func__, [&] {
    ++numSynchronizations;
    if (numCaptures != 0)
      fail(CaptureUnsupported, "a stream is being captured");
  });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return callInContext(__func__, [&] {
    *event = events.add({!(flags & CU_EVENT_DISABLE_TIMING), std::nullopt});
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return callInContext(__func__, [&] { events.remove(event); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return callInContext(__func__, [&] {
    refuseCapture(stream);
    events[event].time = Clock::now();
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return callInContext(__func__, [&] { events[event]; });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return callInContext(__func__, [&] {
    for (CUevent event : {start, end})
      if (!events[event].isTimed || !events[event].time)
        fail(InvalidHandle, "an event has no time");
    *milliseconds = std::chrono::duration<float, std::milli>(
                        *events[end].time - *events[start].time)
                        .count();
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **extra) {
  return callInContext(__func__, [&] {
    bool startsEarly = false;
    for (unsigned i = 0; i < config->numAttrs; ++i) {
      const CUlaunchAttribute &attribute = config->attrs[i];
      if (attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        fail(InvalidValue, "unknown attribute %d", attribute.id);
      startsEarly = attribute.value[0];
    }
    enqueue(config->hStream,
            std::bind_front(prepareLaunch(function, *config, parameters),
                            startsEarly));
  });
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
  return callInContext(__func__, [&] { *graph = graphs.add({}); });
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode *node, CUgraph graph,
                                 const CUgraphNode *earlier, size_t count,
                                 const CUDA_KERNEL_NODE_PARAMS *params) {
  return callInContext(__func__, [&] {
    *node = addNode(
        graph, count,
        {.work = prepareLaunch(params->func, *params, params->kernelParams),
         .isKernel = true});
  });
}

CUresult cuGraphAddEventRecordNode(CUgraphNode *node, CUgraph graph,
                                   const CUgraphNode *earlier, size_t count,
                                   CUevent event) {
  return callInContext(__func__, [&] {
    *node = addNode(graph, count,
                    {.work = [=](bool) { events[event].time = Clock::now(); }});
  });
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from,
                                   const CUgraphNode *to,
                                   const CUgraphEdgeData *edges, size_t count) {
  return callInContext(__func__, [&] {
    for (size_t i = 0; i < count; ++i) {
      auto first = findNode(graphs[graph], from[i]),
           second = findNode(graphs[graph], to[i]);
      if (second != first + 1 || std::exchange(second->isLinked, true))
        fail(InvalidValue, "a graph must be a chain");
      CUgraphEdgeData edge = edges ? edges[i] : CUgraphEdgeData{};
      second->startsEarly = edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
      if (second->startsEarly !=
              (edge.from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC) ||
          (second->startsEarly && !(first->isKernel && second->isKernel)))
        fail(InvalidValue, "the edge does not suit its ports or its nodes");
    }
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
  return callInContext(__func__, [&] {
    if (!std::ranges::all_of(graphs[graph], &Node::isLinked))
      fail(InvalidValue, "a graph must be a chain");
    *executable = executables.add(graphs[graph]);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return callInContext(__func__, [&] { graphs.remove(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return callInContext(__func__, [&] { executables.remove(executable); });
}

CUresult
cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                  const CUDA_KERNEL_NODE_PARAMS *params) {
  return callInContext(__func__, [&] {
    findNode(executables[executable], node)->work =
        prepareLaunch(params->func, *params, params->kernelParams);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return callInContext(__func__, [&] {
    refuseCapture(stream);
    for (const Node &node : executables[executable])
      node.work(node.startsEarly);
  });
}

} // extern "C"
} // namespace qtensor::softgpu
