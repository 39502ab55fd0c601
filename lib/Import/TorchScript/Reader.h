//===- Reader.h - Read TorchScript by partial evaluation --------*- C++ -*-===//

#ifndef QTENSOR_LIB_IMPORT_TORCHSCRIPT_READER_H
#define QTENSOR_LIB_IMPORT_TORCHSCRIPT_READER_H

#include "Constants.h"
#include "Rehearsal.h"
#include "Values.h"
#include "qtensor/Import/Decomposer.h"

#include <torch/csrc/jit/api/module.h>

namespace mlir::qtensor::aten {

/// Unwinds the reader. It is no `std::exception`, as those of PyTorch's ops
/// are.
struct Cancelled {};

/// Runs a graph on stand-ins for its inputs. Reader.cpp says how.
class Reader {
public:
  using IValue = c10::IValue;
  using Stack = torch::jit::Stack;

  Reader(const torch::jit::Module &module, Importer &importer,
         Decomposer decomposer, Location fileLoc)
      : importer(importer), decomposer(decomposer), constants(importer),
        rehearsal(importer, constants), fileLoc(fileLoc) {
    for (const auto &[path, child] : module.named_modules())
      modulePaths[child._ivalue().get()] = path;
    for (const IValue &attribute : module.attributes())
      addState(attribute);
  }

  /// Runs `function`. If it is a method, the first argument is its object.
  Stack call(torch::jit::Function &function, Stack arguments);
  Argument toArgument(const IValue &value) {
    return constants.toArgument(value, getLocation());
  }

private:
  struct Frame {
    StringRef modulePath;
    /// The node that is running, which for outer frames is a call.
    torch::jit::Node *node;
    DenseMap<const torch::jit::Value *, IValue> values;
  };

  static Stack getPoison(size_t count) {
    return Stack(count, toIValue(Poison()));
  }
  /// Stands for a variable that one side of a branch leaves unset.
  static IValue getUnset();

  Stack run(torch::jit::Block *block, const Stack &arguments);
  Stack run(torch::jit::Node *node, Stack inputs);
  Stack runCall(torch::jit::Node *node, Stack inputs);
  Stack runIf(torch::jit::Node *node, const IValue &condition);
  Stack runLoop(torch::jit::Node *node, Stack inputs);
  int64_t getMostRounds(torch::jit::Node *node, int64_t iteration,
                        int64_t tripCount) const;
  Stack runWhile(torch::jit::Node *node, const IValue &condition,
                 const Stack &carried);
  /// Runs `block` where only a run of the model tells whether it is reached.
  Stack runPerhaps(torch::jit::Block *block, const Stack &arguments);
  Stack join(const IValue &condition, const Stack &ifTrue,
             const Stack &ifFalse);
  Argument toVariable(const IValue &value);
  void addState(const IValue &value);
  LogicalResult prepareToWrite(const IValue &target, bool isKnown);
  Stack runWriteToState(torch::jit::Node *node, Stack inputs);
  Stack runOp(torch::jit::Node *node, Stack inputs);
  Stack import(torch::jit::Node *node, Stack inputs);
  /// Runs the decomposition of a `call` that no converter takes, or refuses it.
  Stack decompose(torch::jit::Node *node, const Stack &inputs,
                  const Node &call);
  /// Appends the graph's inputs to `leaves`.
  Decomposition findDecomposition(torch::jit::Node *node, const Stack &inputs,
                                  Stack &leaves);
  torch::jit::Graph &parseGraph(const std::string &text);

  Location getLocation() const;
  /// Reports `message`, and returns poison for each result of `node`.
  Stack fail(torch::jit::Node *node, const Twine &message);

  Importer &importer;
  Decomposer decomposer;
  Constants constants;
  Rehearsal rehearsal;
  Location fileLoc;
  std::vector<Frame> frames;
  DenseMap<const c10::ivalue::Object *, std::string> modulePaths;
  /// What outlives a call: the lists, the dicts and the tensors' memory of
  /// attributes, and the memory of the graph's constants.
  DenseSet<const void *> moduleState;
  /// Within a block that is only perhaps reached, the lists, dicts and tensors
  /// that it has made. It must not change any others as if it were certain to.
  std::optional<DenseMap<const void *, IValue>> ownObjects;
  /// By their text.
  llvm::StringMap<std::shared_ptr<torch::jit::Graph>> decompositions;
  /// The calls whose decompositions are running, from the user's own on.
  SmallVector<const Node *> decomposedCalls;
  bool hasRefusedDecomposedCall = false;
  int64_t numExecutedNodes = 0;
  bool hasReportedObserver = false;
};

/// Sends the ops of `module`'s forward method to `importer`, and returns its
/// result. `fileLoc` stands in wherever no line of the user's is known.
Argument readForward(const torch::jit::Module &module,
                     torch::jit::Stack arguments, Importer &importer,
                     Decomposer decomposer, Location fileLoc);

/// Returns the message of one of LibTorch's exceptions, with no backtrace.
std::string getMessage(const std::exception &exception);

} // namespace mlir::qtensor::aten

#endif // QTENSOR_LIB_IMPORT_TORCHSCRIPT_READER_H
