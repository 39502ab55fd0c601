//===- Limits.h - How large a model may be ----------------------*- C++ -*-===//
//
// The compiler and the runtime both refuse what is past these, and so the
// header needs no LLVM. docs/limits.md lists them for users.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_SUPPORT_LIMITS_H
#define QTENSOR_SUPPORT_LIMITS_H

#include <cstdint>

namespace qtlimits {

/// Of a tensor, with every dynamic axis at its bound.
constexpr int64_t kMaxRank = 12;
constexpr int64_t kMaxElements = int64_t{1} << 40;

/// Of the arena, with every dynamic axis at its bound.
constexpr int64_t kMaxBytes = int64_t{1} << 44;

/// Of a model, before and after it is imported.
constexpr int64_t kMaxOps = 100'000;

/// Of loops in one another. Each level multiplies the time that ranges take.
constexpr int64_t kMaxNesting = 8;

/// Of calls, branches and unrolled loops in one another.
constexpr int64_t kMaxCallDepth = 256;

/// Of brackets in MLIR text, which is parsed by recursion.
constexpr int64_t kMaxBrackets = 1000;

} // namespace qtlimits

#endif // QTENSOR_SUPPORT_LIMITS_H
