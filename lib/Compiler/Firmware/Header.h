//===- Header.h - What firmware tells its callers ---------------*- C++ -*-===//

#ifndef QTENSOR_LIB_COMPILER_FIRMWARE_HEADER_H
#define QTENSOR_LIB_COMPILER_FIRMWARE_HEADER_H

#include "qtensor/Compiler/Firmware.h"

namespace mlir::qtensor {

struct FirmwareInterface {
  std::string name;
  StringRef target;
  std::vector<EntryCodings> entries;
  /// The message of each check, by its number less 1.
  std::vector<std::string> checks = {};
  Footprint footprint = {};

  std::string getFunctionName(size_t entry) const {
    return name + "_" + (entry == 0 ? "run" : entries[entry].name);
  }
  /// Returns the offset of each output of `entry` in the self-test's memory,
  /// and then their end.
  SmallVector<int64_t> placeTestOutputs(size_t entry) const;
};

inline int64_t getCodingBytes(const Coding &coding) {
  return ShapedType::getNumElements(coding.shape) * getByteWidth(coding.dtype);
}

std::string writeHeader(const FirmwareInterface &interface);

} // namespace mlir::qtensor

#endif // QTENSOR_LIB_COMPILER_FIRMWARE_HEADER_H
