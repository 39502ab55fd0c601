//===- Graph.h - Kernels that are launched as one ---------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CUDA_GRAPH_H
#define QTENSOR_LIB_RUNTIME_CUDA_GRAPH_H

#include "Device.h"

namespace qtensor::runtime::cuda {

/// A chain of kernels and events, which costs the host one launch. It is built
/// node by node, since capturing a stream would fail whenever another thread
/// synchronizes the device, and would fail that thread too.
class Graph {
public:
  explicit Graph(Device device);

  /// Nodes can be added until the first launch. A kernel that `startsEarly`
  /// waits for the kernel in front of it by itself.
  CUgraphNode addKernel(const CUDA_KERNEL_NODE_PARAMS &kernel,
                        bool startsEarly);
  void addEvent(CUevent event);

  void launch(CUstream stream);
  /// Changes a node after the first launch, for those that are not yet queued.
  void update(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS &kernel);

private:
  void append(CUgraphNode node, const CUgraphEdgeData &edge);

  Device device;
  /// Its nodes name those of `executable`.
  Owned<CUgraph, &Driver::cuGraphDestroy> source;
  Owned<CUgraphExec, &Driver::cuGraphExecDestroy> executable;
  CUgraphNode last = nullptr;
};

} // namespace qtensor::runtime::cuda

#endif // QTENSOR_LIB_RUNTIME_CUDA_GRAPH_H
