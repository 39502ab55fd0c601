//===- ModelWriter.cpp - Write a .qtm file --------------------------------===//

#include "ModelWriter.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;
using namespace mlir::qtensor;

using flatbuffers::Offset;

namespace {
/// The bytes that follow the program. Equal ones are stored once, which is how
/// entries and variants share their weights.
class DataSection {
public:
  /// Gives `bytes` a place. They are copied at the end.
  qtm::Extent place(StringRef bytes);
  qtm::Extent place(ElementsAttr value);
  ArrayRef<PlacedBytes> getContents() const { return contents; }

private:
  std::vector<PlacedBytes> contents;
  size_t size = 0;
  /// These keep the bytes of splats, which no attribute has, alive.
  std::vector<TypedArray> arrays;
  DenseMap<StringRef, qtm::Extent> extents;
};

/// What all entries of one variant share.
struct SharedVariant {
  CompiledVariant *compiled;
  qtm::Extent code;
  Offset<flatbuffers::Vector<const qtm::Extent *>> constants;
  DenseMap<Value, uint32_t> constantIndices;
  /// By name, in the order of the file.
  llvm::MapVector<StringAttr, exec::StateOp> states;
};

/// Writes one entry, which has symbols of its own.
class EntryWriter {
public:
  EntryWriter(flatbuffers::FlatBufferBuilder &program,
              ArrayRef<SharedVariant> variants, size_t entry)
      : program(program), variants(variants), entry(entry),
        signature(variants.front().compiled->schedules[entry]) {}

  /// Only the first entry has `states` and `otherEntries`.
  Offset<qtm::Program>
  write(const std::vector<Offset<qtm::State>> &states = {},
        const std::vector<Offset<qtm::Program>> &otherEntries = {});

private:
  Offset<qtm::Size> writeSize(Size size);
  std::vector<Offset<qtm::Size>> writeSizes(ArrayRef<Size> sizes);
  uint32_t writeSymbol(Symbol symbol);
  Offset<qtm::Grid> writeGrid(exec::GridAttr grid);
  Offset<qtm::Work> writeWork(exec::WorkAttr work);
  template <typename OpTy>
  std::vector<Offset<qtm::Tensor>> writeTensors();
  std::vector<Offset<qtm::StateUse>> writeStateUses();
  Offset<qtm::Variant> writeVariant(const SharedVariant &variant);

  flatbuffers::FlatBufferBuilder &program;
  ArrayRef<SharedVariant> variants;
  size_t entry;
  exec::ScheduleOp signature;
  std::vector<Offset<qtm::Symbol>> symbols;
  DenseMap<Symbol, uint32_t> symbolIndices;
  /// Each is written once, so that a run finds it in the cache.
  std::map<std::pair<int64_t, std::vector<uint32_t>>, Offset<qtm::Size>>
      sizeTables;
};
} // namespace

qtm::Extent DataSection::place(StringRef bytes) {
  auto [entry, isNew] = extents.try_emplace(bytes);
  if (isNew && !bytes.empty()) {
    entry->second = {qtm::alignUp(size), bytes.size()};
    size = entry->second.offset() + bytes.size();
    contents.emplace_back(entry->second, bytes);
  }
  return entry->second;
}

qtm::Extent DataSection::place(ElementsAttr value) {
  ArrayRef<char> bytes =
      arrays.emplace_back(TypedArray::fromAttr(value)).getBytes();
  return place(StringRef(bytes.data(), bytes.size()));
}

/// An empty list is left out, as in the files that have no such field.
template <typename T>
static const std::vector<T> *unlessEmpty(const std::vector<T> &list) {
  return list.empty() ? nullptr : &list;
}

static const char *getTextOrNull(StringAttr text) {
  return text ? text.data() : nullptr;
}

static uint32_t getIndex(const SharedVariant &variant, exec::StateOp state) {
  return variant.states.find(state.getStateAttr()) - variant.states.begin();
}

Offset<qtm::Grid> EntryWriter::writeGrid(exec::GridAttr grid) {
  if (!grid)
    return {};
  return qtm::CreateGrid(program, writeSize(grid.getItems()),
                         grid.getItemsPerBlock(), grid.getRepeats(),
                         grid.getThreads(), grid.getSharedBytes(),
                         grid.getStartsEarly(), grid.getIgnoredSymbols());
}

Offset<qtm::Work> EntryWriter::writeWork(exec::WorkAttr work) {
  if (!work)
    return {};
  auto integers = writeSizes(work.getIntegerProducts());
  auto floats = writeSizes(work.getFloatProducts());
  auto bytes = writeSizes(work.getBytes());
  return qtm::CreateWorkDirect(program, &integers, &floats, &bytes);
}

std::vector<Offset<qtm::Size>> EntryWriter::writeSizes(ArrayRef<Size> sizes) {
  std::vector<Offset<qtm::Size>> tables;
  for (Size size : sizes)
    tables.push_back(writeSize(size));
  return tables;
}

Offset<qtm::Size> EntryWriter::writeSize(Size size) {
  std::vector<uint32_t> indices;
  for (Symbol symbol : size.getSymbols())
    indices.push_back(writeSymbol(symbol));
  Offset<qtm::Size> &table = sizeTables[{size.getFactor(), indices}];
  if (table.IsNull())
    table = qtm::CreateSizeDirect(program, size.getFactor(), &indices);
  return table;
}

/// Writes a symbol once, after those that it is derived from.
uint32_t EntryWriter::writeSymbol(Symbol symbol) {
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
std::vector<Offset<qtm::Tensor>> EntryWriter::writeTensors() {
  std::vector<Offset<qtm::Tensor>> tensors;
  for (OpTy op : signature.getOps<OpTy>()) {
    std::vector<Offset<qtm::Axis>> axes;
    for (Axis axis : op.getAxes())
      axes.push_back(qtm::CreateAxisDirect(program, getTextOrNull(axis.name),
                                           writeSize(axis.size)));
    tensors.push_back(
        qtm::CreateTensorDirect(program, getFileType(op.getDtype()), &axes));
  }
  return tensors;
}

std::vector<Offset<qtm::StateUse>> EntryWriter::writeStateUses() {
  auto writeAxes = [&](exec::AxesAttr axes) {
    if (!axes)
      return Offset<flatbuffers::Vector<Offset<qtm::Size>>>();
    return program.CreateVector(writeSizes(
        llvm::map_to_vector(axes.getValue(), std::mem_fn(&Axis::size))));
  };
  std::vector<Offset<qtm::StateUse>> uses;
  for (exec::StateOp state : signature.getOps<exec::StateOp>()) {
    auto current = writeAxes(state.getCurrentAttr());
    auto next = writeAxes(state.getNextAttr());
    uses.push_back(qtm::CreateStateUse(
        program, getIndex(variants.front(), state), current, next));
  }
  return uses;
}

Offset<qtm::Variant> EntryWriter::writeVariant(const SharedVariant &variant) {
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
  flatbuffers::Optional<uint32_t> firstOverwrite;
  DenseSet<Value> usedFromThen;
  variant.compiled->schedules[entry].walk<WalkOrder::PreOrder>(
      [&](Operation *op) {
        TypeSwitch<Operation *>(op)
            .Case(
                [&](exec::InputOp input) { declare(input, qtm::Space::Input); })
            .Case([&](exec::OutputOp output) {
              declare(output, qtm::Space::Output);
            })
            .Case([&](exec::ConstantOp constant) {
              buffers[constant] = {qtm::Space::Constant,
                                   variant.constantIndices.at(constant)};
            })
            .Case([&](exec::StateOp state) {
              buffers[state] = {qtm::Space::State, getIndex(variant, state)};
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
                  check.getMessageAttr().data(),
                  firstOverwrite && !usedFromThen.contains(check.getFlags())));
            })
            .Case([&](exec::LoopOp loop) {
              uint32_t end = launches.size();
              loop.walk([&](exec::LaunchOp) { ++end; });
              startedLoop.emplace(end, buffers.at(loop.getFlag()).index());
            })
            .Case([&](exec::LaunchOp launch) {
              if (launch.getOverwrites() && !firstOverwrite)
                firstOverwrite = launches.size();
              if (firstOverwrite)
                usedFromThen.insert_range(launch.getBuffers());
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
  for (StringRef feature : variant.compiled->features)
    features.push_back(program.CreateString(feature.str()));
  Offset<flatbuffers::Vector<int64_t>> stateStrides;
  if (entry == 0 && !variant.states.empty()) {
    std::vector<int64_t> strides;
    for (exec::StateOp state : llvm::make_second_range(variant.states))
      llvm::append_range(strides, state.getStrides());
    stateStrides = program.CreateVector(strides);
  }
  auto target = program.CreateString(variant.compiled->target->name.str());
  auto featureList = program.CreateVector(features);
  auto arenaList = program.CreateVector(arena);
  auto launchList = program.CreateVector(launches);
  auto checkList = program.CreateVector(checks);
  return qtm::CreateVariant(program, target, featureList, &variant.code,
                            variant.constants, arenaList, launchList, checkList,
                            firstOverwrite, stateStrides);
}

Offset<qtm::Program>
EntryWriter::write(const std::vector<Offset<qtm::State>> &states,
                   const std::vector<Offset<qtm::Program>> &otherEntries) {
  for (Symbol symbol : signature.getSymbols())
    writeSymbol(symbol);
  auto inputs = writeTensors<exec::InputOp>();
  auto outputs = writeTensors<exec::OutputOp>();
  auto stateUses = writeStateUses();
  std::vector<Offset<qtm::Variant>> variantTables;
  for (const SharedVariant &variant : variants)
    variantTables.push_back(writeVariant(variant));
  return qtm::CreateProgramDirect(
      program, &symbols, &inputs, &outputs,
      getTextOrNull(signature.getResultTreeAttr()), &variantTables,
      getTextOrNull(signature.getInputTreeAttr()),
      /*padding_mask=*/std::nullopt, getTextOrNull(signature.getEntryAttr()),
      unlessEmpty(stateUses), unlessEmpty(states), unlessEmpty(otherEntries));
}

static SharedVariant writeShared(CompiledVariant &compiled,
                                 flatbuffers::FlatBufferBuilder &program,
                                 DataSection &data) {
  SharedVariant variant;
  variant.compiled = &compiled;
  variant.code = data.place(compiled.code);
  std::vector<qtm::Extent> constants;
  DenseMap<uint64_t, uint32_t> indicesOfOffsets;
  for (exec::ScheduleOp schedule : compiled.schedules) {
    schedule.walk([&](exec::ConstantOp constant) {
      qtm::Extent extent = data.place(constant.getValue());
      auto [index, isNew] =
          indicesOfOffsets.try_emplace(extent.offset(), constants.size());
      if (isNew)
        constants.push_back(extent);
      variant.constantIndices[constant] = index->second;
    });
    for (exec::StateOp state : schedule.getOps<exec::StateOp>())
      variant.states.try_emplace(state.getStateAttr(), state);
  }
  variant.constants = program.CreateVectorOfStructs(constants);
  return variant;
}

static Offset<qtm::State> writeState(exec::StateOp state,
                                     flatbuffers::FlatBufferBuilder &program,
                                     DataSection &data) {
  std::vector<Offset<qtm::StateAxis>> axes;
  for (Axis axis : state.getAxes())
    axes.push_back(qtm::CreateStateAxisDirect(program, getTextOrNull(axis.name),
                                              axis.size.getUpperBound(),
                                              !axis.size.isStatic()));
  std::optional<qtm::Extent> initial;
  if (ElementsAttr value = state.getInitialAttr())
    initial = data.place(value);
  return qtm::CreateStateDirect(program, state.getStateAttr().data(),
                                getFileType(state.getDtype()), &axes,
                                initial ? &*initial : nullptr);
}

std::string qtensor::assembleFile(const flatbuffers::FlatBufferBuilder &program,
                                  ArrayRef<PlacedBytes> data) {
  uint64_t version =
      qtm::getVersion(*qtm::GetProgram(program.GetBufferPointer()));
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
  flatbuffers::FlatBufferBuilder program;
  DataSection data;
  std::vector<SharedVariant> shared;
  for (CompiledVariant &variant : variants)
    shared.push_back(writeShared(variant, program, data));
  std::vector<Offset<qtm::State>> states;
  for (exec::StateOp state : llvm::make_second_range(shared.front().states))
    states.push_back(writeState(state, program, data));
  std::vector<Offset<qtm::Program>> otherEntries;
  for (size_t entry = 1; entry < variants.front().schedules.size(); ++entry)
    otherEntries.push_back(EntryWriter(program, shared, entry).write());
  program.Finish(EntryWriter(program, shared, 0).write(states, otherEntries));
  return assembleFile(program, data.getContents());
}
