//===- Verifier.cpp - Check a .qtm file -----------------------------------===//

#include "Verifier.h"

#include "CUDA/Device.h"
#include "Dtype.h"
#include "Error.h"
#include "qtensor/Support/Limits.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace qtensor;
using namespace qtensor::runtime;

static_assert(QT_MAX_RANK == qtlimits::kMaxRank);

static void require(bool condition, const char *what) {
  if (!condition)
    throw Error(QT_BAD_MODEL, "the model is damaged: {}", what);
}

static Sections verifyHeader(std::string_view file) {
  std::string_view magic(qtm::kMagic.data(), qtm::kMagic.size());
  if (!magic.starts_with(file.substr(0, magic.size())))
    throw Error(QT_BAD_MODEL, "this is not a .qtm file");
  qtm::Header header;
  if (file.size() < sizeof(header))
    throw Error(QT_BAD_MODEL, "the model is truncated: it has only {} bytes",
                file.size());
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version > qtm::kLatestVersion)
    throw Error(QT_UNSUPPORTED,
                "the model has format version {}, which is newer than {}; "
                "upgrade qtensor to run it",
                header.version, qtm::kLatestVersion);
  if (file.size() < header.fileSize)
    throw Error(QT_BAD_MODEL, "the model is truncated: it has {} of {} bytes",
                file.size(), header.fileSize);
  require(header.version != 0, "it has no format version");
  if (header.version < qtm::kFirstVersion)
    throw Error(QT_UNSUPPORTED,
                "the model has format version {}, which is older than {}; "
                "compile it again",
                header.version, qtm::kFirstVersion);
  require(file.size() == header.fileSize, "it is longer than its header says");
  require(header.checksum == qtm::computeChecksum(file),
          "its checksum does not match");

  require(header.programSize < FLATBUFFERS_MAX_BUFFER_SIZE &&
              qtm::getDataOffset(header.programSize) <= file.size(),
          "its program does not fit in it");
  const auto *start =
      reinterpret_cast<const uint8_t *>(file.data() + sizeof(header));
  flatbuffers::Verifier::Options options;
  // The default is too few for the largest models. A table takes four bytes.
  options.max_tables = header.programSize / 4;
  flatbuffers::Verifier verifier(start, header.programSize, options);
  require(qtm::VerifyProgramBuffer(verifier), "its program is malformed");
  const qtm::Program *program = qtm::GetProgram(start);
  require(header.version == qtm::getVersion(*program),
          "its format version does not match its program");
  return {program, file.substr(qtm::getDataOffset(header.programSize))};
}

/// Returns a product that is at most `kMaxBytes` in magnitude.
static int64_t multiplyWithinLimit(int64_t lhs, int64_t rhs) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(lhs, rhs, &product) &&
              -qtlimits::kMaxBytes <= product && product <= qtlimits::kMaxBytes,
          "a size is too large");
  return product;
}

/// FlatBuffers checks only that a vector is aligned to four bytes.
template <typename Element>
static void verifyAligned(const flatbuffers::Vector<Element> &vector) {
  require(vector.size() == 0 ||
              reinterpret_cast<uintptr_t>(vector.Data()) %
                      alignof(std::remove_pointer_t<Element>) ==
                  0,
          "its program is misaligned");
}

namespace {
/// Checks one entry of a file. The root must have been checked before another.
class ProgramVerifier {
public:
  ProgramVerifier(Sections sections, const qtm::Program &entry)
      : root(*sections.program), program(entry), symbols(*program.symbols()),
        data(sections.data) {}

  void verify() const;

private:
  /// Returns the value of `term` when its symbols, which must be among the
  /// first `numSymbols`, are at their bounds.
  int64_t verifyTerm(const qtm::Size &term, uint32_t numSymbols) const;
  int64_t verifySize(const qtm::Size &size) const;
  void verifySymbols() const;
  void verifyTensor(const qtm::Tensor &tensor) const;
  void verifyStates() const;
  void verifyStateStrides(const qtm::Variant &variant) const;
  void verifyStateUse(const qtm::StateUse &use) const;
  void verifySharedWithRoot() const;
  void verifyInputsGiveSymbols() const;
  void verifyPadding(uint32_t maskIndex) const;
  void verifyExtent(const qtm::Extent &extent) const;
  void verifyArena(const qtm::Variant &variant) const;
  void verifyLaunch(const qtm::Variant &variant,
                    const qtm::Launch &launch) const;
  void verifyLoops(const qtm::Variant &variant) const;
  void verifyVariant(const qtm::Variant &variant) const;

  const qtm::Program &root;
  const qtm::Program &program;
  const flatbuffers::Vector<flatbuffers::Offset<qtm::Symbol>> &symbols;
  std::string_view data;
};
} // namespace

int64_t ProgramVerifier::verifyTerm(const qtm::Size &term,
                                    uint32_t numSymbols) const {
  int64_t largest = multiplyWithinLimit(term.factor(), 1);
  for (uint32_t index : *term.symbols()) {
    require(index < numSymbols, "a size has a bad symbol");
    largest = multiplyWithinLimit(largest, symbols.Get(index)->bound());
  }
  return largest;
}

int64_t ProgramVerifier::verifySize(const qtm::Size &size) const {
  require(size.factor() >= 0, "a size is negative");
  return verifyTerm(size, symbols.size());
}

void ProgramVerifier::verifySymbols() const {
  // So a sum of terms cannot overflow.
  constexpr size_t kMaxTerms = 1 << 16;
  for (uint32_t index = 0; index < symbols.size(); ++index) {
    const qtm::Symbol &symbol = *symbols.Get(index);
    require(symbol.bound() >= 0 && symbol.least() >= 0,
            "a symbol has a negative bound");
    if (!symbol.terms()) {
      require(index == 0 || !symbols.Get(index - 1)->terms(),
              "its symbols are out of order");
      continue;
    }
    require(symbol.divisor() > 0 && symbol.terms()->size() <= kMaxTerms,
            "a symbol has a bad formula");
    for (const qtm::Size *term : *symbol.terms())
      verifyTerm(*term, index);
  }
}

void ProgramVerifier::verifyTensor(const qtm::Tensor &tensor) const {
  require(tensor.axes()->size() <= QT_MAX_RANK &&
              tensor.element_type() <= qtm::ElementType::MAX,
          "a tensor has a bad type");
  auto bytes = static_cast<int64_t>(getDtypeInfo(getDtype(tensor)).size);
  for (const qtm::Axis *axis : *tensor.axes())
    bytes = multiplyWithinLimit(bytes, verifySize(*axis->size()));
}

void ProgramVerifier::verifyStates() const {
  for (const qtm::State *state : *root.states()) {
    require(state->axes()->size() <= QT_MAX_RANK &&
                state->element_type() <= qtm::ElementType::MAX,
            "a state has a bad type");
    auto bytes = static_cast<int64_t>(
        getDtypeInfo(static_cast<qt_dtype>(state->element_type())).size);
    for (const qtm::StateAxis *axis : *state->axes()) {
      require(axis->size() > 0 &&
                  (!axis->is_dynamic() || (axis->name() && !state->initial())),
              "a state has a bad axis");
      bytes = multiplyWithinLimit(bytes, axis->size());
    }
    if (const qtm::Extent *initial = state->initial()) {
      verifyExtent(*initial);
      require(std::cmp_equal(initial->size(), bytes),
              "a state's initial value has the wrong size");
    }
  }
  for (const qtm::Variant *variant : *root.variants())
    verifyStateStrides(*variant);
}

/// Checks that no two elements of a state share their place.
void ProgramVerifier::verifyStateStrides(const qtm::Variant &variant) const {
  const flatbuffers::Vector<int64_t> *strides = variant.state_strides();
  require(strides, "its states have no layout");
  verifyAligned(*strides);
  uint32_t next = 0;
  int64_t total = 0;
  for (const qtm::State *state : *root.states()) {
    std::vector<std::pair<int64_t, int64_t>> stridesAndSizes;
    for (const qtm::StateAxis *axis : *state->axes()) {
      require(next < strides->size(), "its states have no layout");
      stridesAndSizes.emplace_back(strides->Get(next++), axis->size());
    }
    std::ranges::sort(stridesAndSizes);
    int64_t reach = 1;
    for (auto [stride, size] : stridesAndSizes) {
      require(stride >= reach, "a state has bad strides");
      reach = multiplyWithinLimit(stride, size);
    }
    total += reach;
    require(total <= qtlimits::kMaxBytes, "its states are too large");
  }
}

void ProgramVerifier::verifyStateUse(const qtm::StateUse &use) const {
  require(root.states() && use.state() < root.states()->size() &&
              (use.current() || use.next()),
          "an entry names a state that does not exist");
  const auto &axes = *root.states()->Get(use.state())->axes();
  for (const auto *sizes : {use.current(), use.next()}) {
    if (!sizes)
      continue;
    require(sizes->size() == axes.size(), "a state has the wrong rank");
    for (uint32_t index = 0; index < axes.size(); ++index) {
      const qtm::Size &size = *sizes->Get(index);
      bool reachesBound = verifySize(size) == axes.Get(index)->size();
      size_t numSymbols = size.symbols()->size();
      // A run checks the next size of a dynamic axis.
      require(!axes.Get(index)->is_dynamic()
                  ? reachesBound && numSymbols == 0
                  : sizes != use.current() ||
                        (reachesBound && numSymbols == 1 && size.factor() == 1),
              "a state has the wrong size");
    }
  }
}

void ProgramVerifier::verifySharedWithRoot() const {
  auto isShared = [](const qtm::Variant *own, const qtm::Variant *first) {
    return own->constants() == first->constants() &&
           own->code()->offset() == first->code()->offset() &&
           cuda::isForCUDA(*own) == cuda::isForCUDA(*first);
  };
  require(!program.states() && !program.other_entries() &&
              !program.padding_mask() &&
              std::equal(program.variants()->begin(), program.variants()->end(),
                         root.variants()->begin(), root.variants()->end(),
                         isShared),
          "an entry does not match the first");
}

void ProgramVerifier::verifyInputsGiveSymbols() const {
  std::vector<bool> isGiven(symbols.size());
  if (program.state_uses())
    for (const qtm::StateUse *use : *program.state_uses())
      if (use->current())
        for (const qtm::Size *size : *use->current())
          for (uint32_t symbol : *size->symbols())
            isGiven[symbol] = true;
  for (const qtm::Tensor *input : *program.inputs()) {
    for (const qtm::Axis *axis : *input->axes()) {
      const qtm::Size &size = *axis->size();
      if (size.symbols()->size() == 0)
        continue;
      require(size.symbols()->size() == 1 && size.factor() == 1,
              "the size of an input is a product");
      isGiven[size.symbols()->Get(0)] = true;
    }
  }
  for (uint32_t index = 0; index < symbols.size(); ++index)
    require(isGiven[index] == !symbols.Get(index)->terms(),
            "a symbol needs either an input or a formula");
}

static bool isSame(const qtm::Size &lhs, const qtm::Size &rhs) {
  return lhs.factor() == rhs.factor() &&
         std::ranges::equal(*lhs.symbols(), *rhs.symbols());
}

/// Checks that a tensor for fewer rows or positions differs only in the axes
/// that have those roles.
void ProgramVerifier::verifyPadding(uint32_t maskIndex) const {
  require(!program.state_uses(), "it has both a mask and states");
  require(maskIndex < program.inputs()->size(), "its mask does not exist");
  const qtm::Tensor &mask = *program.inputs()->Get(maskIndex);
  std::array<const qtm::Size *, static_cast<size_t>(qtm::Role::MAX) + 1>
      sizesOfRoles{};
  auto getSize = [&](qtm::Role role) -> const qtm::Size *& {
    require(role <= qtm::Role::MAX, "an axis has a bad role");
    return sizesOfRoles[static_cast<size_t>(role)];
  };
  std::vector<bool> varies(symbols.size());
  for (const qtm::Axis *axis : *mask.axes()) {
    const qtm::Size &size = *axis->size();
    if (axis->role() == qtm::Role::Other) {
      require(size.factor() == 1 && size.symbols()->size() == 0,
              "its mask has a bad axis");
      continue;
    }
    require(!getSize(axis->role()) && !getSize(qtm::Role::Positions),
            "its mask has a bad axis");
    getSize(axis->role()) = &size;
    for (uint32_t symbol : *size.symbols())
      varies[symbol] = true;
  }
  const qtm::Size *rows = getSize(qtm::Role::Rows);
  const qtm::Size *length = getSize(qtm::Role::Positions);
  require(length && length->symbols()->size() == 1 &&
              !(rows && isSame(*rows, *length)),
          "its mask has no length of its own");

  auto isVarying = [&](const qtm::Size *size) {
    return std::ranges::any_of(*size->symbols(),
                               [&](uint32_t symbol) { return varies[symbol]; });
  };
  for (uint32_t index = 0; index < symbols.size(); ++index)
    if (const auto *terms = symbols.Get(index)->terms())
      varies[index] = std::any_of(terms->begin(), terms->end(), isVarying);
  for (const auto *tensors : {program.inputs(), program.outputs()}) {
    for (const qtm::Tensor *tensor : *tensors) {
      int numRowAxes = 0;
      for (const qtm::Axis *axis : *tensor->axes()) {
        const qtm::Size *expected = getSize(axis->role());
        require(axis->role() == qtm::Role::Other
                    ? !isVarying(axis->size())
                    : expected && isSame(*axis->size(), *expected),
                "an axis has a bad role");
        numRowAxes += axis->role() == qtm::Role::Rows;
      }
      bool needsRows = rows && tensors == program.outputs();
      require(numRowAxes == 1 || (numRowAxes == 0 && !needsRows),
              "a tensor does not have one axis of rows");
    }
  }
  for (const qtm::Variant *variant : *program.variants())
    require(!cuda::isForCUDA(*variant), "it has a mask, and code for a GPU");
}

void ProgramVerifier::verifyExtent(const qtm::Extent &extent) const {
  require(extent.offset() <= data.size() &&
              extent.size() <= data.size() - extent.offset(),
          "some of its data lies outside it");
  require(extent.offset() % qtm::kAlignment == 0,
          "some of its data is misaligned");
}

void ProgramVerifier::verifyArena(const qtm::Variant &variant) const {
  std::vector<int64_t> ends;
  for (const qtm::ArenaBuffer *buffer : *variant.arena()) {
    int64_t start = 0;
    for (uint32_t below : *buffer->above()) {
      require(below < ends.size(), "its arena is out of order");
      start = std::max(start, ends[below]);
    }
    ends.push_back(start + verifySize(*buffer->bytes()));
    require(ends.back() <= qtlimits::kMaxBytes, "its arena is too large");
  }
  if (variant.checks())
    for (const qtm::Check *check : *variant.checks())
      require(check->flags() < ends.size(),
              "a check names a buffer that does not exist");
}

void ProgramVerifier::verifyLaunch(const qtm::Variant &variant,
                                   const qtm::Launch &launch) const {
  std::array counts{
      program.inputs()->size(), program.outputs()->size(),
      variant.constants()->size(), variant.arena()->size(),
      program.state_uses() && root.states() ? root.states()->size() : 0};
  for (const qtm::Buffer *buffer : *launch.buffers()) {
    auto space = static_cast<size_t>(buffer->space());
    require(space < counts.size() && buffer->index() < counts[space],
            "a launch names a buffer that does not exist");
  }
  // Work is counted in doubles, so it may be as large as it likes.
  if (const qtm::Work *work = launch.work())
    for (const auto *terms :
         {work->integer_products(), work->float_products(), work->bytes()})
      for (const qtm::Size *term : *terms)
        for (uint32_t symbol : *term->symbols())
          require(symbol < symbols.size(), "a size has a bad symbol");
  if (!cuda::isForCUDA(variant))
    return;
  const qtm::Grid *grid = launch.grid();
  require(grid && grid->items_per_block() > 0 &&
              grid->items_per_block() <= qtlimits::kMaxBytes &&
              grid->repeats() >= 0 && grid->threads() > 0,
          "a launch has a bad grid");
  multiplyWithinLimit(verifySize(*grid->items()), grid->repeats());
}

void ProgramVerifier::verifyLoops(const qtm::Variant &variant) const {
  // The ends of the schedule, and of the loops that a launch is in.
  std::vector<uint32_t> ends{variant.launches()->size()};
  for (uint32_t index = 0; index < ends.front(); ++index) {
    while (index == ends.back())
      ends.pop_back();
    const qtm::Loop *loop = variant.launches()->Get(index)->loop();
    if (!loop)
      continue;
    require(index < loop->end() && loop->end() <= ends.back() &&
                loop->flag() < variant.arena()->size(),
            "a loop lies outside its schedule");
    require(std::ssize(ends) <= qtlimits::kMaxNesting,
            "its loops nest too deeply");
    ends.push_back(loop->end());
  }
}

void ProgramVerifier::verifyVariant(const qtm::Variant &variant) const {
  verifyExtent(*variant.code());
  if (cuda::isForCUDA(variant))
    require(data.substr(variant.code()->offset(), variant.code()->size())
                .ends_with('\0'),
            "its PTX has no end");
  verifyAligned(*variant.constants());
  for (const qtm::Extent *constant : *variant.constants())
    verifyExtent(*constant);
  verifyArena(variant);
  for (const qtm::Launch *launch : *variant.launches())
    verifyLaunch(variant, *launch);
  verifyLoops(variant);
  require(!variant.first_overwrite() || program.state_uses(),
          "it overwrites a state that it does not have");
}

void ProgramVerifier::verify() const {
  verifySymbols();
  for (const auto *tensors : {program.inputs(), program.outputs()})
    for (const qtm::Tensor *tensor : *tensors)
      verifyTensor(*tensor);
  if (&program != &root)
    verifySharedWithRoot();
  else if (root.states())
    verifyStates();
  if (program.state_uses())
    for (const qtm::StateUse *use : *program.state_uses())
      verifyStateUse(*use);
  verifyInputsGiveSymbols();
  require(program.variants()->size() != 0, "it has no code");
  for (const qtm::Variant *variant : *program.variants())
    verifyVariant(*variant);
  if (std::optional<uint32_t> mask = program.padding_mask())
    verifyPadding(*mask);
}

Sections runtime::verifyFile(std::string_view file) {
  Sections sections = verifyHeader(file);
  for (const qtm::Program *entry : qtm::getEntries(*sections.program))
    ProgramVerifier(sections, *entry).verify();
  return sections;
}
