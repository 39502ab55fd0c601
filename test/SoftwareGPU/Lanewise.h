//===- Lanewise.h - Instructions from scalar functions ----------*- C++ -*-===//

#ifndef QTENSOR_TEST_SOFTWAREGPU_LANEWISE_H
#define QTENSOR_TEST_SOFTWAREGPU_LANEWISE_H

#include "Warp.h"

#include <utility>

namespace qtensor::softgpu {

/// A function that takes this first is given its instruction's variant.
struct Variant {
  uint32_t value;
};

/// Applies `Function` in every lane, active or not, since that vectorizes. So
/// the function must be harmless on any bits.
template <typename Function, typename Result, typename... Arguments,
          size_t... I>
void runLanewise(Warp &warp, const Instruction &instruction,
                 std::index_sequence<I...>) {
  const Row *sources[] = {warp.get(instruction, 1 + I)...};
  Row result[sizeof(Result) == 8 ? 2 : 1];
#pragma clang loop unroll(disable)
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    if constexpr (std::is_invocable_v<Function, Arguments...>)
      setLane(result, lane,
              Function()(getLane<Arguments>(sources[I], lane)...));
    else
      setLane(result, lane,
              Function()(Variant{instruction.variant},
                         getLane<Arguments>(sources[I], lane)...));
  }
  for (unsigned i = 0; i < std::size(result); ++i)
    warp.set(instruction.operands[0] + i, result[i]);
}

template <typename Function, typename Result, typename... Arguments>
Operation deduceLanewise(Result (Function::*)(Arguments...) const) {
  return {[](Warp &warp, const Instruction &instruction) {
            runLanewise<Function, Result, Arguments...>(
                warp, instruction, std::index_sequence_for<Arguments...>());
          },
          1 + sizeof...(Arguments)};
}

template <typename Function, typename Result, typename... Arguments>
Operation deduceLanewise(Result (Function::*)(Variant, Arguments...) const) {
  return deduceLanewise<Function, Result, Arguments...>(
      static_cast<Result (Function::*)(Arguments...) const>(nullptr));
}

/// Makes an operation of a lambda. Its signature gives the operands' types.
template <typename Function>
Operation lanewise(Function, uint32_t variant = 0) {
  Operation operation = deduceLanewise(&Function::operator());
  operation.variant = variant;
  return operation;
}

/// The name of a type in an opcode, such as ".s32".
template <typename T>
std::string getSuffix(char letter = std::is_floating_point_v<T> ? 'f'
                                    : std::is_signed_v<T>       ? 's'
                                                                : 'u') {
  return std::string{'.', letter} + std::to_string(8 * sizeof(T));
}

/// The hardware has one NaN of single precision. Doubles keep their payloads.
inline float canonicalize(float x) {
  return x == x ? x : std::bit_cast<float>(0x7FFFFFFF);
}
inline double canonicalize(double x) { return x; }

} // namespace qtensor::softgpu

#endif // QTENSOR_TEST_SOFTWAREGPU_LANEWISE_H
