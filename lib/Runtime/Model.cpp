//===- Model.cpp - A loaded and checked .qtm file -------------------------===//

#include "Model.h"

#include "CPU/Features.h"
#include "Error.h"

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

Model::Model(Memory contents, Use use)
    : file(std::move(contents)), sections(verifyFile(file.view())) {
  if (use == Use::Run)
    loadBestVariant();
  else
    variant = getProgram().variants()->Get(0);
}

void Model::loadBestVariant() {
  std::string reasons;
  for (const qtm::Variant *candidate : *getProgram().variants()) {
    variant = candidate;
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
  throw Error(QT_UNSUPPORTED, "this machine cannot run the model{}", reasons);
}

void Model::loadVariant() {
  if (cuda::isForCUDA(*variant)) {
    cudaModule.emplace(*variant, sections.data);
    return;
  }
  acquireFeatures(*variant);
  library.emplace(getData(*variant->code()));
  for (const qtm::Launch *launch : *variant->launches())
    kernels.push_back(library->lookUp(launch->kernel()->c_str()));
}
