//===- Model.cpp - A loaded .qtm file, and its entries --------------------===//

#include "Model.h"

#include "CPU/Features.h"
#include "Error.h"

using namespace qtensor;
using namespace qtensor::runtime;

Package::Package(ModelFile opened, Use use) : file(std::move(opened)) {
  if (use == Use::Run)
    loadBestVariant();
  states = layOutStates(file.getRoot(),
                        *file.getRoot().variants()->Get(variantIndex),
                        file.getData());
}

void Package::loadBestVariant() {
  std::string reasons;
  for (const qtm::Variant *variant : *file.getRoot().variants()) {
    try {
      return load(*variant);
    } catch (const Error &error) {
      if (error.getStatus() != QT_UNSUPPORTED)
        throw;
      // All CUDA variants give the same reason if there is no driver.
      if (reasons.find(error.what()) == std::string::npos)
        reasons += std::format("; {}", error.what());
    }
    ++variantIndex;
  }
  throw Error(QT_UNSUPPORTED, "this machine cannot run the model{}", reasons);
}

void Package::load(const qtm::Variant &variant) {
  if (cuda::isForCUDA(variant)) {
    binary.emplace(file.getRoot(), variantIndex, file.getData());
    return;
  }
  acquireFeatures(variant);
  library.emplace(
      file.getData().substr(variant.code()->offset(), variant.code()->size()));
}

Model::Model(const Package &package, const qtm::Program &program)
    : package(package), program(program),
      variant(*program.variants()->Get(package.getVariantIndex())) {
  if (const cuda::Binary *binary = package.getCUDABinary())
    cudaModule.emplace(*binary, variant);
  for (const qtm::Launch *launch : *variant.launches()) {
    loops |= launch->loop() != nullptr;
    if (const KernelLibrary *library = package.getLibrary())
      kernels.push_back(library->lookUp(launch->kernel()->c_str()));
  }
}
