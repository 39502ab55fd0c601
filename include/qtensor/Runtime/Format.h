//===- Format.h - The layout of a .qtm file ---------------------*- C++ -*-===//
//
// A file is a `Header`, a flatbuffer of the `Program` in Program.fbs, and from
// the next multiple of `kAlignment` on, a data section of code and constants.
// Numbers are little-endian.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_RUNTIME_FORMAT_H
#define QTENSOR_RUNTIME_FORMAT_H

#include "qtensor/Runtime/Program_generated.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace qtm {

/// Like PNG's, this shows up a transfer that rewrote line ends or high bits.
constexpr std::array<char, 8> kMagic{'\x89', 'Q',  'T',    'M',
                                     '\r',   '\n', '\x1a', '\n'};
/// A file has the earliest version whose runtimes compute it right. No release
/// has written one before the first.
constexpr uint64_t kFirstVersion = 2;
/// An earlier runtime would ignore padding, states and other entries.
constexpr uint64_t kLatestVersion = 3;

inline uint64_t getVersion(const Program &program) {
  return program.padding_mask() || program.states() || program.other_entries()
             ? kLatestVersion
             : kFirstVersion;
}

/// Of every extent, and of every buffer in the arena.
constexpr uint64_t kAlignment = 64;

/// A kernel may read, and ignore, this much beyond a state or a buffer in the
/// arena.
constexpr uint64_t kArenaOverread = 256;

struct Header {
  std::array<char, 8> magic;
  uint64_t version;
  uint64_t fileSize;
  /// Covers everything after itself.
  uint64_t checksum;
  uint64_t programSize;
};

constexpr uint64_t alignUp(uint64_t size, uint64_t alignment = kAlignment) {
  return (size + alignment - 1) / alignment * alignment;
}

constexpr uint64_t getDataOffset(uint64_t programSize) {
  return alignUp(sizeof(Header) + programSize);
}

inline uint64_t computeChecksum(std::string_view file) {
  file.remove_prefix(offsetof(Header, programSize));
  return XXH3_64bits(file.data(), file.size());
}

/// Returns `root`, and then its other entries.
inline std::vector<const Program *> getEntries(const Program &root) {
  std::vector<const Program *> entries{&root};
  if (const auto *others = root.other_entries())
    entries.insert(entries.end(), others->begin(), others->end());
  return entries;
}

/// Returns the first axis of `tensor` that has `role`, if any does.
inline std::optional<uint32_t> findAxis(const Tensor &tensor, Role role) {
  for (uint32_t axis = 0; axis < tensor.axes()->size(); ++axis)
    if (tensor.axes()->Get(axis)->role() == role)
      return axis;
  return std::nullopt;
}

} // namespace qtm

#endif // QTENSOR_RUNTIME_FORMAT_H
