//===- Signature.h - Match tensors against a signature ----------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_SIGNATURE_H
#define QTENSOR_LIB_RUNTIME_SIGNATURE_H

#include "qtensor-c/Runtime.h"
#include "qtensor/Runtime/Format.h"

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

/// The values of a program's symbols in one run.
class RunSizes {
public:
  explicit RunSizes(const qtm::Program &program)
      : program(program), values(program.symbols()->size()) {}

  /// Checks `inputs` against the signature, and takes the symbols from them.
  void bind(std::span<const qt_tensor> inputs);

  const std::vector<int64_t> &getValues() const { return values; }
  /// Returns the number of values that inputs give, which come first.
  size_t countGiven() const;
  int64_t evaluate(const qtm::Size &size) const;

  /// Returns the dtype and the shape of an output.
  qt_tensor inferOutput(size_t index) const;
  void inferOutputs(std::span<qt_tensor> outputs) const;
  void verifyOutputs(std::span<const qt_tensor> outputs) const;

private:
  void bindSymbol(uint32_t symbol, int64_t size, size_t input);
  void deriveSymbols();

  const qtm::Program &program;
  std::vector<int64_t> values;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_SIGNATURE_H
