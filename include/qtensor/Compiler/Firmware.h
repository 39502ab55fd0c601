//===- Firmware.h - From a model to an object or to C -----------*- C++ -*-===//

#ifndef QTENSOR_COMPILER_FIRMWARE_H
#define QTENSOR_COMPILER_FIRMWARE_H

#include "qtensor/Compiler/Compiler.h"
#include "qtensor/Support/NDArray.h"

namespace mlir::qtensor {

/// How an input or a result is held. A code stands for `step * (code -
/// zeroPoint)`, and lies from `low` to `high`.
struct Coding {
  std::vector<int64_t> shape;
  /// The element type that a caller sees.
  Type dtype;
  /// These broadcast over the tensor. They have more than one element only for
  /// an input that the model normalizes by channel.
  NDArray step;
  NDArray zeroPoint;
  int64_t low;
  int64_t high;
  /// The name of the argument, or the module that gives the result.
  std::string label;
};

/// What a caller sees of an entry, which is none of its states.
struct EntryCodings {
  std::string name;
  std::vector<Coding> inputs;
  std::vector<Coding> outputs;
};

/// Describes each entry of a module that has been lowered to `Integer`, with
/// `codes`. A dynamic axis has its bound.
FailureOr<std::vector<EntryCodings>> describeCodings(ModuleOp module);

struct FirmwareOptions {
  /// Starts the name of each file, function and macro.
  std::string name = "model";
  /// The bytes that code and weights may take.
  std::optional<int64_t> flash = {};
  /// Likewise for the arena, the stack, and one call's inputs and results.
  std::optional<int64_t> ram = {};
  bool hasSelfTest = true;
  /// The codes of each input, for each call of the first entry that the
  /// self-test makes. Without any, it has seeded random ones.
  std::vector<std::vector<NDArray>> testInputs = {};
  /// Whether to add a second model, which also gives each quantizer's codes.
  bool hasLayerVectors = false;
};

/// In bytes.
struct Footprint {
  int64_t arena = 0;
  /// The start of the arena, which lasts between calls.
  int64_t state = 0;
  int64_t stack = 0;
  int64_t weights = 0;
  /// It is 0 for C.
  int64_t code = 0;
};

struct Firmware {
  /// The name and the contents of each.
  std::vector<std::pair<std::string, std::string>> files;
  Footprint footprint;
};

/// Compiles for the one target of `options`. This uses `module` up.
FailureOr<Firmware> compileFirmware(ModuleOp module,
                                    const CompileOptions &options,
                                    const FirmwareOptions &firmware);

} // namespace mlir::qtensor

#endif // QTENSOR_COMPILER_FIRMWARE_H
