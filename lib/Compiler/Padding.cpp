//===- Padding.cpp - Have a compiled model skip padding -------------------===//

#include "qtensor/Compiler/Padding.h"

#include "ModelWriter.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qtensor;

static const qtm::Program &getProgram(StringRef file) {
  return *qtm::GetProgram(file.data() + sizeof(qtm::Header));
}

template <typename... Args>
static llvm::Error refuse(const char *format, const Args &...arguments) {
  return llvm::createStringError(llvm::formatv(format, arguments...));
}

static bool isStatic(const qtm::Size &size) {
  return size.symbols()->size() == 0;
}

static bool isSame(const qtm::Size &lhs, const qtm::Size &rhs) {
  return lhs.factor() == rhs.factor() &&
         llvm::equal(*lhs.symbols(), *rhs.symbols());
}

namespace {
/// Finds the axes of the mask in other tensors.
struct MaskAxes {
  const qtm::Program &program;
  /// Null if the mask is one row.
  const qtm::Axis *rows;
  const qtm::Axis *positions;

  /// Messages call the tensor `label`.
  llvm::Expected<PaddedAxes> findIn(const qtm::Tensor &tensor,
                                    const std::string &label) const;
  SizeRange getRange(const qtm::Axis *axis) const;

private:
  std::optional<unsigned> findRows(const qtm::Tensor &tensor) const;
  /// Whether `size` changes with the number of rows or with their length.
  bool varies(const qtm::Size &size) const;
};
} // namespace

bool MaskAxes::varies(const qtm::Size &size) const {
  return llvm::any_of(*size.symbols(), [&](uint32_t symbol) {
    if (const auto *terms = program.symbols()->Get(symbol)->terms())
      return llvm::any_of(*terms,
                          [&](const qtm::Size *term) { return varies(*term); });
    return llvm::is_contained(*positions->size()->symbols(), symbol) ||
           (rows && llvm::is_contained(*rows->size()->symbols(), symbol));
  });
}

/// Several axes may have the size of a static batch. The one with its name is
/// taken, or else the first that has no other name.
std::optional<unsigned> MaskAxes::findRows(const qtm::Tensor &tensor) const {
  if (!rows)
    return std::nullopt;
  std::string name = flatbuffers::GetString(rows->name());
  std::optional<unsigned> unnamed;
  for (auto [index, axis] : llvm::enumerate(*tensor.axes())) {
    if (!isSame(*axis->size(), *rows->size()))
      continue;
    std::string own = flatbuffers::GetString(axis->name());
    if (own == name || !isStatic(*rows->size()))
      return index;
    if (!unnamed && (own.empty() || name.empty()))
      unnamed = index;
  }
  return unnamed;
}

llvm::Expected<PaddedAxes> MaskAxes::findIn(const qtm::Tensor &tensor,
                                            const std::string &label) const {
  PaddedAxes found{findRows(tensor), {}};
  for (auto [index, axis] : llvm::enumerate(*tensor.axes())) {
    if (isSame(*axis->size(), *positions->size()))
      found.positions.push_back(index);
    else if (index != found.rows && varies(*axis->size()))
      return refuse("axis {0} of {1} grows with the batch or the length, but "
                    "runs along neither the rows nor their positions",
                    index, label);
  }
  return found;
}

SizeRange MaskAxes::getRange(const qtm::Axis *axis) const {
  if (!axis)
    return {};
  const qtm::Size &size = *axis->size();
  if (isStatic(size))
    return {size.factor(), size.factor()};
  const qtm::Symbol &symbol = *program.symbols()->Get(size.symbols()->Get(0));
  return {symbol.least(), symbol.bound()};
}

static llvm::Expected<MaskAxes> findMaskAxes(const qtm::Program &program,
                                             unsigned mask) {
  SmallVector<const qtm::Axis *> axes;
  for (const qtm::Axis *axis : *program.inputs()->Get(mask)->axes())
    if (!isStatic(*axis->size()) || axis->size()->factor() != 1)
      axes.push_back(axis);
  if (axes.empty() || isStatic(*axes.back()->size()))
    return refuse("the mask's last axis must be dynamic; name it, and give its "
                  "bound in `dynamic`");
  const qtm::Axis *positions = axes.pop_back_val();
  if (axes.size() > 1 ||
      (!axes.empty() && isSame(*axes.front()->size(), *positions->size())))
    return refuse("the mask must have one element for each position of each "
                  "row, as in (batch, length)");
  return MaskAxes{program, axes.empty() ? nullptr : axes.front(), positions};
}

llvm::Expected<PaddingLayout> qtensor::findPaddingLayout(StringRef file,
                                                         unsigned mask) {
  const qtm::Program &program = getProgram(file);
  if (program.states() || program.other_entries())
    return refuse("the model has state or several entries");
  llvm::Expected<MaskAxes> axes = findMaskAxes(program, mask);
  if (!axes)
    return axes.takeError();
  PaddingLayout layout;
  layout.mask = mask;
  layout.rows = axes->getRange(axes->rows);
  layout.length = axes->getRange(axes->positions);
  for (auto [index, input] : llvm::enumerate(*program.inputs())) {
    auto found = axes->findIn(*input, llvm::formatv("input {0}", index));
    if (!found)
      return found.takeError();
    layout.inputs.push_back(*found);
  }
  for (auto [index, output] : llvm::enumerate(*program.outputs())) {
    auto found = axes->findIn(*output, llvm::formatv("result {0}", index));
    if (!found)
      return found.takeError();
    if (axes->rows && !found->rows)
      return refuse("result {0} has no batch axis, so it belongs to no one row",
                    index);
    layout.outputs.push_back(*found);
  }
  return layout;
}

static void setRoles(ArrayRef<std::unique_ptr<qtm::TensorT>> tensors,
                     ArrayRef<PaddedAxes> layouts) {
  for (auto [tensor, layout] : llvm::zip_equal(tensors, layouts)) {
    if (layout.rows)
      tensor->axes[*layout.rows]->role = qtm::Role::Rows;
    for (unsigned axis : layout.positions)
      tensor->axes[axis]->role = qtm::Role::Positions;
  }
}

std::string qtensor::markPadding(StringRef file, const PaddingLayout &layout) {
  qtm::ProgramT program;
  getProgram(file).UnPackTo(&program);
  program.padding_mask = layout.mask;
  setRoles(program.inputs, layout.inputs);
  setRoles(program.outputs, layout.outputs);
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(qtm::Program::Pack(builder, &program));

  qtm::Header header;
  std::memcpy(&header, file.data(), sizeof(header));
  StringRef data = file.drop_front(qtm::getDataOffset(header.programSize));
  return assembleFile(builder, PlacedBytes{qtm::Extent(0, data.size()), data});
}
