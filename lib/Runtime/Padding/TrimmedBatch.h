//===- TrimmedBatch.h - A batch without its padding -------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_PADDING_TRIMMEDBATCH_H
#define QTENSOR_LIB_RUNTIME_PADDING_TRIMMEDBATCH_H

#include "../Arena.h"
#include "../Signature.h"
#include "RowGroups.h"

namespace qtensor::runtime {

/// Turns a padded batch into dense ones, each for rows of about one length, and
/// their results back into those of the whole.
class TrimmedBatch {
public:
  /// The tensors of one group of rows.
  struct Part {
    RowGroup group;
    RunSizes sizes;
    std::vector<qt_tensor> inputs = {}, outputs = {};
  };

  explicit TrimmedBatch(const qtm::Program &program) : program(program) {}

  /// Copies the rows of `inputs` into parts. Returns false instead if the
  /// program has no mask, or no row ends in padding.
  bool gather(std::span<const qt_tensor> inputs);
  std::span<const Part> getParts() const { return parts; }
  /// Fills `outputs` with the parts' results, and the padding with zeros.
  void scatter(std::span<const qt_tensor> outputs) const;
  /// Says that the parts are no longer needed.
  void release() { memory.release(); }

private:
  /// Adds a part whose tensors have shapes, but no memory of their own.
  void addPart(RowGroup group, std::span<const qt_tensor> inputs);
  void allocateParts();
  void fillInputs(const Part &part, std::span<const qt_tensor> inputs) const;

  const qtm::Program &program;
  std::vector<Row> rows;
  std::vector<Part> parts;
  Arena memory;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_PADDING_TRIMMEDBATCH_H
