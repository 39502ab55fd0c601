//===- Decompositions.cpp - Run ops in terms of other ops -----------------===//

#include "Reader.h"

#include <torch/csrc/jit/ir/irparser.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace jit = torch::jit;
using c10::IValue;
using jit::Stack;

/// Ends a cycle of ops that are defined by each other.
constexpr size_t kMaxDecompositionDepth = 16;

/// Outlines `value`, and appends what a decomposition takes of it to `leaves`.
static std::optional<Outline>
outline(const IValue &value, const Constants &constants, Stack &leaves) {
  if (value.isNone() || (value.isTensor() && !value.toTensor().defined()))
    return Outline();
  if (value.isDevice())
    return std::string("cpu");
  if (value.isString())
    return value.toStringRef();
  if (value.isComplexDouble())
    return std::complex<double>(value.toComplexDouble());
  if (value.isBool())
    return value.toBool();
  if (value.isInt())
    return value.toInt();
  if (value.isDouble())
    return value.toDouble();
  if (constants.isNumber(value) && !constants.isVariable(value))
    return outline(value.toTensor().item(), constants, leaves);
  if (value.isList()) {
    std::vector<Outline> elements;
    for (const IValue &element : value.toListRef()) {
      std::optional<Outline> own = outline(element, constants, leaves);
      if (!own)
        return std::nullopt;
      elements.push_back(std::move(*own));
    }
    return elements;
  }
  leaves.push_back(value);
  if (value.isCapsule())
    return getOutline(openCapsule(value));
  if (!value.isTensor() || value.toTensor().is_quantized())
    return std::nullopt;
  const at::Tensor &tensor = value.toTensor();
  return TensorOutline{static_cast<Dtype>(tensor.scalar_type()),
                       {tensor.sizes().begin(), tensor.sizes().end()}};
}

Decomposition Reader::findDecomposition(jit::Node *node, const Stack &inputs,
                                        Stack &leaves) {
  const c10::FunctionSchema *schema = node->maybeSchema();
  if (!decomposer || !schema ||
      decomposedCalls.size() == kMaxDecompositionDepth)
    return {};
  std::vector<Outline> outlines;
  for (const IValue &input : inputs) {
    std::optional<Outline> own = outline(input, constants, leaves);
    if (!own)
      return {};
    outlines.push_back(std::move(*own));
  }
  return decomposer(schema->name(), schema->overload_name(), outlines);
}

jit::Graph &Reader::parseGraph(const std::string &text) {
  std::shared_ptr<jit::Graph> &graph = decompositions[text];
  if (!graph) {
    auto parsed = std::make_shared<jit::Graph>();
    jit::parseIR(text, parsed.get());
    graph = std::move(parsed);
  }
  return *graph;
}

static bool holdsPoison(const IValue &value) {
  return isPoison(value) || llvm::any_of(getElements(value), holdsPoison);
}

Stack Reader::decompose(jit::Node *node, const Stack &inputs,
                        const Node &call) {
  Stack poison = getPoison(node->outputs().size());
  // After an error there are no shapes, but some ops are hopeless with any.
  if (const c10::FunctionSchema *schema = node->maybeSchema();
      decomposer && schema && llvm::any_of(inputs, holdsPoison) &&
      decomposer(schema->name(), schema->overload_name(), {}).graph)
    return poison;
  if (decomposedCalls.empty())
    hasRefusedDecomposedCall = false;
  else if (hasRefusedDecomposedCall)
    return poison;

  Stack leaves;
  auto [text, objection] = findDecomposition(node, inputs, leaves);
  if (!text) {
    hasRefusedDecomposedCall = true;
    if (decomposedCalls.empty())
      importer.refuse(call, /*needed=*/"", objection);
    else
      importer.refuse(*decomposedCalls.front(), call.name, objection);
    return poison;
  }
  jit::Graph &graph = parseGraph(*text);
  StringRef path = frames.back().modulePath;
  frames.emplace_back().modulePath = path;
  decomposedCalls.push_back(&call);
  Stack results = run(graph.block(), leaves);
  decomposedCalls.pop_back();
  frames.pop_back();
  return results;
}
