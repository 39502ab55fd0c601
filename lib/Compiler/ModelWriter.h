//===- ModelWriter.h - Write a .qtm file ------------------------*- C++ -*-===//

#ifndef QTENSOR_LIB_COMPILER_MODELWRITER_H
#define QTENSOR_LIB_COMPILER_MODELWRITER_H

#include "qtensor/Codegen/Target.h"
#include "qtensor/Dialect/Exec/ExecOps.h"
#include "qtensor/Runtime/Format.h"

namespace mlir::qtensor {

/// A program as compiled for one target.
struct CompiledVariant {
  const Target *target;
  ArrayRef<StringRef> features;
  /// One for each entry.
  SmallVector<exec::ScheduleOp> schedules;
  std::string code;
};

/// Returns the file that holds `variants` of one program, the best first.
std::string writeModel(MutableArrayRef<CompiledVariant> variants);

/// Some bytes of the data section, and their place in it.
using PlacedBytes = std::pair<qtm::Extent, StringRef>;

/// Returns the file of a finished `program`, and of its `data` in order.
std::string assembleFile(const flatbuffers::FlatBufferBuilder &program,
                         ArrayRef<PlacedBytes> data);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_COMPILER_MODELWRITER_H
