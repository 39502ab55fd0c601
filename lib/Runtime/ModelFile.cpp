//===- ModelFile.cpp - The checked bytes of a .qtm file -------------------===//

#include "ModelFile.h"

#include "Error.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

using namespace qtensor;
using namespace qtensor::runtime;

/// A smaller file is not worth the thread and the descriptor that guard it.
constexpr size_t kLeastMappedBytes = 1 << 20;

static Memory copyOf(std::string_view bytes) {
  Memory copy(bytes.size());
  std::ranges::copy(bytes, copy.data());
  return copy;
}

ModelFile::ModelFile(std::string_view contents)
    : own(copyOf(contents)), sections(verifyFile(own.view())) {}

ModelFile::ModelFile(const char *path) {
  std::error_code error;
  auto size = std::filesystem::file_size(path, error);
  if (error)
    throw Error(QT_IO_ERROR, "cannot read '{}': {}", path, error.message());
  if (size >= kLeastMappedBytes)
    mapped = MappedFile::open(path);
  if (mapped) {
    sections = verifyFile(mapped->view());
    own = copyOf({mapped->view().data(), sections.data.data()});
    sections.program = qtm::GetProgram(own.data() + sizeof(qtm::Header));
    return;
  }
  own = Memory(size);
  if (!std::ifstream(path, std::ios::binary)
           .read(own.data(), static_cast<std::streamsize>(size)))
    throw Error(QT_IO_ERROR, "cannot read '{}': {}", path,
                std::strerror(errno));
  sections = verifyFile(own.view());
}

void ModelFile::verifyIntact() const {
  if (mapped && !mapped->isIntact())
    throw Error(QT_IO_ERROR,
                "the model's file was overwritten while this process was "
                "stopped or out of memory; load it again");
}
