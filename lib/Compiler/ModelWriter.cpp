//===- ModelWriter.cpp - Write a .qtm file --------------------------------===//

#include "ModelWriter.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qtensor;

using flatbuffers::Offset;

namespace {
class ModelWriter {
public:
  explicit ModelWriter(exec::ScheduleOp schedule) : signature(schedule) {}

  std::string write(MutableArrayRef<CompiledVariant> variants);

private:
  /// Gives `bytes` a place in the data section. They are copied at the end.
  qtm::Extent place(StringRef bytes);
  qtm::Extent writeConstant(ElementsAttr value);
  Offset<qtm::Size> writeSize(Size size);
  std::vector<Offset<qtm::Size>> writeSizes(ArrayRef<Size> sizes);
  uint32_t writeSymbol(Symbol symbol);
  Offset<qtm::Grid> writeGrid(exec::GridAttr grid);
  Offset<qtm::Work> writeWork(exec::WorkAttr work);
  template <typename OpTy>
  std::vector<Offset<qtm::Tensor>> writeTensors();
  Offset<qtm::Variant> writeVariant(CompiledVariant &variant);

  exec::ScheduleOp signature;
  std::vector<Offset<qtm::Symbol>> symbols;
  DenseMap<Symbol, uint32_t> symbolIndices;
  flatbuffers::FlatBufferBuilder program;
  std::vector<PlacedBytes> data;
  size_t dataSize = 0;
  /// These keep the bytes of splats, which no attribute has, alive.
  std::vector<TypedArray> constantArrays;
  DenseMap<StringRef, qtm::Extent> constantExtents;
};
} // namespace

qtm::Extent ModelWriter::place(StringRef bytes) {
  qtm::Extent extent(qtm::alignUp(dataSize), bytes.size());
  dataSize = extent.offset() + extent.size();
  data.emplace_back(extent, bytes);
  return extent;
}

/// Variants often pack their weights alike, and then share them.
qtm::Extent ModelWriter::writeConstant(ElementsAttr value) {
  ArrayRef<char> bytes =
      constantArrays.emplace_back(TypedArray::fromAttr(value)).getBytes();
  auto [entry, isNew] =
      constantExtents.try_emplace(StringRef(bytes.data(), bytes.size()));
  if (isNew && !bytes.empty())
    entry->second = place(entry->first);
  return entry->second;
}

Offset<qtm::Grid> ModelWriter::writeGrid(exec::GridAttr grid) {
  if (!grid)
    return {};
  return qtm::CreateGrid(program, writeSize(grid.getItems()),
                         grid.getItemsPerBlock(), grid.getRepeats(),
                         grid.getThreads(), grid.getSharedBytes(),
                         grid.getStartsEarly());
}

Offset<qtm::Work> ModelWriter::writeWork(exec::WorkAttr work) {
  if (!work)
    return {};
  auto integers = writeSizes(work.getIntegerProducts());
  auto floats = writeSizes(work.getFloatProducts());
  auto bytes = writeSizes(work.getBytes());
  return qtm::CreateWorkDirect(program, &integers, &floats, &bytes);
}

std::vector<Offset<qtm::Size>> ModelWriter::writeSizes(ArrayRef<Size> sizes) {
  std::vector<Offset<qtm::Size>> tables;
  for (Size size : sizes)
    tables.push_back(writeSize(size));
  return tables;
}

Offset<qtm::Size> ModelWriter::writeSize(Size size) {
  std::vector<uint32_t> indices;
  for (Symbol symbol : size.getSymbols())
    indices.push_back(writeSymbol(symbol));
  return qtm::CreateSizeDirect(program, size.getFactor(), &indices);
}

/// Writes a symbol once, after those that it is derived from.
uint32_t ModelWriter::writeSymbol(Symbol symbol) {
  if (auto found = symbolIndices.find(symbol); found != symbolIndices.end())
    return found->second;
  std::vector<Offset<qtm::Size>> terms = writeSizes(symbol.getTerms());
  DictionaryAttr leastSizes = signature.getLeastSizesAttr();
  auto least =
      leastSizes ? leastSizes.getAs<IntegerAttr>(symbol.getName()) : nullptr;
  symbols.push_back(qtm::CreateSymbolDirect(
      program, symbol.getName().data(), symbol.getBound(),
      least ? least.getInt() : 0, symbol.isDerived() ? &terms : nullptr,
      symbol.getDivisor()));
  return symbolIndices[symbol] = symbols.size() - 1;
}

static qtm::ElementType getFileType(Type dtype) {
  return static_cast<qtm::ElementType>(findElementType(dtype) -
                                       qtelements::kDtypes.data());
}

template <typename OpTy>
std::vector<Offset<qtm::Tensor>> ModelWriter::writeTensors() {
  std::vector<Offset<qtm::Tensor>> tensors;
  for (OpTy op : signature.getOps<OpTy>()) {
    std::vector<Offset<qtm::Axis>> axes;
    for (Axis axis : op.getAxes())
      axes.push_back(
          qtm::CreateAxisDirect(program, axis.name ? axis.name.data() : nullptr,
                                writeSize(axis.size)));
    tensors.push_back(
        qtm::CreateTensorDirect(program, getFileType(op.getDtype()), &axes));
  }
  return tensors;
}

Offset<qtm::Variant> ModelWriter::writeVariant(CompiledVariant &variant) {
  std::vector<qtm::Extent> constants;
  std::vector<Offset<qtm::ArenaBuffer>> arena;
  std::vector<Offset<qtm::Launch>> launches;
  std::vector<Offset<qtm::Check>> checks;
  DenseMap<Value, qtm::Buffer> buffers;
  std::map<qtm::Space, uint32_t> counts;
  auto declare = [&](Value buffer, qtm::Space space) {
    buffers[buffer] = {space, counts[space]++};
  };

  // The first launch of a loop says where that ends.
  std::optional<qtm::Loop> startedLoop;
  variant.schedule.walk<WalkOrder::PreOrder>([&](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([&](exec::InputOp input) { declare(input, qtm::Space::Input); })
        .Case(
            [&](exec::OutputOp output) { declare(output, qtm::Space::Output); })
        .Case([&](exec::ConstantOp constant) {
          declare(constant, qtm::Space::Constant);
          constants.push_back(writeConstant(constant.getValue()));
        })
        .Case([&](exec::AllocOp alloc) {
          declare(alloc, qtm::Space::Arena);
          std::vector<uint32_t> above;
          for (Value below : alloc.getAbove())
            above.push_back(buffers.at(below).index());
          arena.push_back(qtm::CreateArenaBufferDirect(
              program, writeSize(alloc.getBytes().getValue()), &above));
        })
        .Case([&](exec::FailIfOp check) {
          checks.push_back(qtm::CreateCheckDirect(
              program, buffers.at(check.getFlags()).index(),
              check.getMessageAttr().data()));
        })
        .Case([&](exec::LoopOp loop) {
          uint32_t end = launches.size();
          loop.walk([&](exec::LaunchOp) { ++end; });
          startedLoop.emplace(end, buffers.at(loop.getFlag()).index());
        })
        .Case([&](exec::LaunchOp launch) {
          std::vector<qtm::Buffer> arguments;
          for (Value buffer : launch.getBuffers())
            arguments.push_back(buffers.at(buffer));
          auto module = launch.getLoc()->findInstanceOf<NameLoc>();
          launches.push_back(qtm::CreateLaunchDirect(
              program, launch.getKernelName().data(), &arguments,
              module ? module.getName().data() : nullptr,
              startedLoop ? &*startedLoop : nullptr,
              writeGrid(launch.getGridAttr()),
              writeWork(launch.getWorkAttr())));
          startedLoop.reset();
        });
  });

  std::vector<Offset<flatbuffers::String>> features;
  for (StringRef feature : variant.features)
    features.push_back(program.CreateString(feature.str()));
  qtm::Extent code = place(variant.code);
  return qtm::CreateVariantDirect(program, variant.target->name.str().c_str(),
                                  &features, &code, &constants, &arena,
                                  &launches, &checks);
}

std::string ModelWriter::write(MutableArrayRef<CompiledVariant> variants) {
  for (Symbol symbol : signature.getSymbols())
    writeSymbol(symbol);
  auto inputs = writeTensors<exec::InputOp>();
  auto outputs = writeTensors<exec::OutputOp>();
  std::vector<Offset<qtm::Variant>> variantTables;
  for (CompiledVariant &variant : variants)
    variantTables.push_back(writeVariant(variant));
  auto toText = [](StringAttr tree) { return tree ? tree.data() : nullptr; };
  program.Finish(qtm::CreateProgramDirect(
      program, &symbols, &inputs, &outputs,
      toText(signature.getResultTreeAttr()), &variantTables,
      toText(signature.getInputTreeAttr())));

  return assembleFile(qtm::kFirstVersion, program, data);
}

std::string qtensor::assembleFile(uint64_t version,
                                  const flatbuffers::FlatBufferBuilder &program,
                                  ArrayRef<PlacedBytes> data) {
  size_t dataOffset = qtm::getDataOffset(program.GetSize());
  qtm::Extent last = data.back().first;
  std::string file(dataOffset + last.offset() + last.size(), '\0');
  std::copy_n(program.GetBufferPointer(), program.GetSize(),
              &file[sizeof(qtm::Header)]);
  for (auto [extent, bytes] : data)
    llvm::copy(bytes, &file[dataOffset + extent.offset()]);
  qtm::Header header{qtm::kMagic, version, file.size(), /*checksum=*/0,
                     program.GetSize()};
  // The checksum covers the end of the header, so that is written twice.
  std::memcpy(file.data(), &header, sizeof(header));
  header.checksum = qtm::computeChecksum(file);
  std::memcpy(file.data(), &header, sizeof(header));
  return file;
}

std::string qtensor::writeModel(MutableArrayRef<CompiledVariant> variants) {
  return ModelWriter(variants.front().schedule).write(variants);
}
