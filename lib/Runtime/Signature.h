//===- Signature.h - Match tensors against a signature ----------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_SIGNATURE_H
#define QTENSOR_LIB_RUNTIME_SIGNATURE_H

#include "State/StateLayout.h"

#include <span>
#include <vector>

namespace qtensor::runtime {

/// The tensors of one run.
struct Tensors {
  std::span<const qt_tensor> inputs, outputs;
};

qt_tensor_info getTensorInfo(const qtm::Program &program,
                             const qtm::Tensor &tensor);

/// Returns the bytes of a tensor whose dtype and shape have been checked.
size_t countBytes(const qt_tensor &tensor);

/// These are for messages.
std::string describe(qt_dtype dtype);
std::string describe(const qt_tensor &tensor);
std::string describe(const qt_tensor_info &info);

/// The values of a program's symbols in one run.
class RunSizes {
public:
  explicit RunSizes(const qtm::Program &program,
                    std::span<const StateLayout> states = {})
      : program(program), states(states), values(program.symbols()->size()) {}

  /// Checks `inputs` against the signature, and takes the symbols from them and
  /// from the states. With no `shapes`, those have just been reset.
  void bind(std::span<const qt_tensor> inputs,
            std::span<const StateShape> shapes = {});
  /// Takes the values of `exact`, and rounds up the larger ones if there is
  /// state. What is planned for those then serves a growing cache for many
  /// runs.
  void roundUp(const RunSizes &exact);

  const std::vector<int64_t> &getValues() const { return values; }
  /// Returns the number of values that inputs and states give, which come
  /// first.
  size_t countGiven() const;
  int64_t evaluate(const qtm::Size &size) const;
  PerAxis evaluate(
      const flatbuffers::Vector<flatbuffers::Offset<qtm::Size>> &sizes) const;

  /// Returns the dtype and the shape of an output.
  qt_tensor inferOutput(size_t index) const;
  void inferOutputs(std::span<qt_tensor> outputs) const;
  void verifyOutputs(std::span<const qt_tensor> outputs) const;

private:
  void bindSymbol(uint32_t symbol, int64_t size, size_t input);
  void bindStates(std::span<const StateShape> shapes);
  void deriveSymbols();
  void verifyStatesHaveRoom() const;

  const qtm::Program &program;
  std::span<const StateLayout> states;
  std::vector<int64_t> values;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_SIGNATURE_H
