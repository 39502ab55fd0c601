//===- Model.cpp - A loaded and checked .qtm file -------------------------===//

#include "Model.h"

#include "Error.h"
#include "Host.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

using namespace qtensor;
using namespace qtensor::runtime;

Memory Model::readFile(const char *path) {
  std::error_code error;
  auto size = std::filesystem::file_size(path, error);
  if (error)
    throw Error(QT_IO_ERROR, "cannot read '{}': {}", path, error.message());
  Memory contents(size);
  if (!std::ifstream(path, std::ios::binary)
           .read(contents.data(), static_cast<std::streamsize>(size)))
    throw Error(QT_IO_ERROR, "cannot read '{}': {}", path,
                std::strerror(errno));
  return contents;
}

static void require(bool condition, const char *what) {
  if (!condition)
    throw Error(QT_BAD_MODEL, "the model is damaged: {}", what);
}

Model::Model(Memory contents, Use use) : file(std::move(contents)) {
  readHeader();
  require(program->variants()->size() != 0, "it has no code");
  if (use == Use::Run) {
    loadBestVariant();
    return;
  }
  variant = program->variants()->Get(0);
  verifyIndices();
}

void Model::readHeader() {
  std::string_view bytes = file.view();
  std::string_view magic(qtm::kMagic.data(), qtm::kMagic.size());
  if (!magic.starts_with(bytes.substr(0, magic.size())))
    throw Error(QT_BAD_MODEL, "this is not a .qtm file");
  qtm::Header header;
  if (bytes.size() < sizeof(header))
    throw Error(QT_BAD_MODEL, "the model is truncated: it has only {} bytes",
                bytes.size());
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.version > qtm::kVersion)
    throw Error(QT_UNSUPPORTED,
                "the model has format version {}, which is newer than {}; "
                "upgrade qtensor to run it",
                header.version, qtm::kVersion);
  if (bytes.size() < header.fileSize)
    throw Error(QT_BAD_MODEL, "the model is truncated: it has {} of {} bytes",
                bytes.size(), header.fileSize);
  require(header.version != 0, "it has no format version");
  require(bytes.size() == header.fileSize, "it is longer than its header says");
  require(header.checksum == qtm::computeChecksum(bytes),
          "its checksum does not match");

  require(header.programSize < FLATBUFFERS_MAX_BUFFER_SIZE &&
              qtm::getDataOffset(header.programSize) <= bytes.size(),
          "its program does not fit in it");
  const auto *start =
      reinterpret_cast<const uint8_t *>(bytes.data() + sizeof(header));
  flatbuffers::Verifier verifier(start, header.programSize);
  require(qtm::VerifyProgramBuffer(verifier), "its program is malformed");
  program = qtm::GetProgram(start);
  data = bytes.substr(qtm::getDataOffset(header.programSize));
}

void Model::loadBestVariant() {
  std::string reasons;
  bool hasCUDA = false;
  for (const qtm::Variant *candidate : *program->variants()) {
    variant = candidate;
    hasCUDA |= cuda::isForCUDA(*variant);
    try {
      loadVariant();
      return;
    } catch (const Error &error) {
      if (error.getStatus() != QT_UNSUPPORTED)
        throw;
      // All CUDA variants give the same reason if there is no driver.
      if (reasons.find(error.what()) == std::string::npos)
        reasons += std::format("; {}", error.what());
    }
  }
  throw Error(QT_UNSUPPORTED, "{}{}",
              hasCUDA
                  ? "this machine cannot run the model"
                  : "this CPU lacks features that the model was compiled for",
              reasons);
}

void Model::loadVariant() {
  verifyIndices();
  if (cuda::isForCUDA(*variant)) {
    cudaModule.emplace(*variant, data);
    return;
  }
  std::string missing;
  for (const flatbuffers::String *feature : *variant->features())
    if (!hostHasFeature(feature->string_view()))
      missing += " " + feature->str();
  // Only the generic target lists no features.
  if (variant->features()->size() == 0 && !hostHasFeature("sse2"))
    missing = " x86-64";
  if (!missing.empty())
    throw Error(QT_UNSUPPORTED, "{} needs{}", variant->target()->str(),
                missing);
  library.emplace(getData(*variant->code()));
  for (const qtm::Launch *launch : *variant->launches())
    kernels.push_back(library->lookUp(launch->kernel()->c_str()));
}

void Model::verifyIndices() const {
  // So a sum of terms cannot overflow.
  constexpr int64_t kMaxSize = int64_t{1} << 44, kMaxTerms = 1 << 16;
  auto verifySize = [&](const qtm::Size *size, int64_t least = 0) {
    int64_t largest = size->factor();
    for (uint32_t index : *size->symbols())
      require(
          index < program->symbols()->size() &&
              !__builtin_mul_overflow(
                  largest, program->symbols()->Get(index)->bound(), &largest),
          "a size has a bad symbol");
    require(least <= largest && largest < kMaxSize, "a size is too large");
  };
  for (uint32_t index = 0; index < program->symbols()->size(); ++index) {
    const qtm::Symbol *symbol = program->symbols()->Get(index);
    if (!symbol->terms())
      continue;
    require(symbol->divisor() > 0 && symbol->terms()->size() <= kMaxTerms,
            "a symbol has a bad formula");
    for (const qtm::Size *term : *symbol->terms()) {
      verifySize(term, /*least=*/-kMaxSize);
      for (uint32_t source : *term->symbols())
        require(source < index, "its symbols are out of order");
    }
  }
  if (variant->checks())
    for (const qtm::Check *check : *variant->checks())
      require(check->flags() < variant->arena()->size(),
              "a check names a buffer that does not exist");
  for (const auto *tensors : {program->inputs(), program->outputs()}) {
    for (const qtm::Tensor *tensor : *tensors) {
      require(tensor->axes()->size() <= QT_MAX_RANK &&
                  tensor->element_type() <= qtm::ElementType::MAX,
              "a tensor has a bad type");
      for (const qtm::Axis *axis : *tensor->axes())
        verifySize(axis->size());
    }
  }

  auto verifyExtent = [&](const qtm::Extent *extent) {
    require(extent->offset() <= data.size() &&
                extent->size() <= data.size() - extent->offset(),
            "some of its data lies outside it");
  };
  verifyExtent(variant->code());
  std::for_each(variant->constants()->begin(), variant->constants()->end(),
                verifyExtent);

  for (uint32_t index = 0; index < variant->arena()->size(); ++index) {
    const qtm::ArenaBuffer *buffer = variant->arena()->Get(index);
    verifySize(buffer->bytes());
    for (uint32_t below : *buffer->above())
      require(below < index, "its arena is out of order");
  }

  std::array counts{program->inputs()->size(), program->outputs()->size(),
                    variant->constants()->size(), variant->arena()->size()};
  for (uint32_t index = 0; index < variant->launches()->size(); ++index) {
    const qtm::Launch *launch = variant->launches()->Get(index);
    if (const qtm::Loop *loop = launch->loop())
      require(index < loop->end() &&
                  loop->end() <= variant->launches()->size() &&
                  loop->flag() < variant->arena()->size(),
              "a loop lies outside its schedule");
    // Work is counted in doubles, so it may be as large as it likes.
    if (const qtm::Work *work = launch->work())
      for (const auto *terms :
           {work->integer_products(), work->float_products(), work->bytes()})
        for (const qtm::Size *term : *terms)
          for (uint32_t symbol : *term->symbols())
            require(symbol < program->symbols()->size(),
                    "a size has a bad symbol");
    for (const qtm::Buffer *buffer : *launch->buffers()) {
      auto space = static_cast<size_t>(buffer->space());
      require(space < counts.size() && buffer->index() < counts[space],
              "a launch names a buffer that does not exist");
    }
  }

  if (!cuda::isForCUDA(*variant))
    return;
  require(getData(*variant->code()).ends_with('\0'), "its PTX has no end");
  for (const qtm::Launch *launch : *variant->launches()) {
    const qtm::Grid *grid = launch->grid();
    require(grid && grid->items_per_block() > 0 && grid->repeats() >= 0 &&
                grid->threads() > 0,
            "a launch has a bad grid");
    verifySize(grid->items());
  }
}
