//===- Graph.cpp - Kernels that are launched as one -----------------------===//

#include "Graph.h"

using namespace qtensor::runtime::cuda;

constexpr std::string_view kBuilding = "build a CUDA graph";

Graph::Graph(Device device) : device(device) {
  CUgraph graph = nullptr;
  check(getDriver().cuGraphCreate(&graph, /*flags=*/0), kBuilding);
  source = {device, graph};
}

void Graph::append(CUgraphNode node, const CUgraphEdgeData &edge) {
  if (last)
    check(getDriver().cuGraphAddDependencies_v2(source.get(), &last, &node,
                                                &edge, /*count=*/1),
          kBuilding);
  last = node;
}

CUgraphNode Graph::addKernel(const CUDA_KERNEL_NODE_PARAMS &kernel,
                             bool startsEarly) {
  CUgraphNode node = nullptr;
  check(getDriver().cuGraphAddKernelNode_v2(
            &node, source.get(), /*earlier=*/nullptr, /*count=*/0, &kernel),
        kBuilding);
  CUgraphEdgeData edge{};
  if (startsEarly) {
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }
  append(node, edge);
  return node;
}

void Graph::addEvent(CUevent event) {
  CUgraphNode node = nullptr;
  check(getDriver().cuGraphAddEventRecordNode(
            &node, source.get(), /*earlier=*/nullptr, /*count=*/0, event),
        kBuilding);
  append(node, {});
}

void Graph::launch(CUstream stream) {
  const Driver &driver = getDriver();
  if (!executable.get()) {
    CUgraphExec made = nullptr;
    check(driver.cuGraphInstantiateWithFlags(&made, source.get(), /*flags=*/0),
          "instantiate a CUDA graph");
    executable = {device, made};
  }
  check(driver.cuGraphLaunch(executable.get(), stream), "launch a CUDA graph");
}

void Graph::update(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS &kernel) {
  check(getDriver().cuGraphExecKernelNodeSetParams_v2(executable.get(), node,
                                                      &kernel),
        "update a CUDA graph");
}
