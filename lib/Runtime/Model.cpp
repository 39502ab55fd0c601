//===- Model.cpp - A loaded and checked .qtm file -------------------------===//

#include "Model.h"

#include "CPU/Host.h"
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
  bool hasCUDA = false;
  for (const qtm::Variant *candidate : *getProgram().variants()) {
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
  if (cuda::isForCUDA(*variant)) {
    cudaModule.emplace(*variant, sections.data);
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
