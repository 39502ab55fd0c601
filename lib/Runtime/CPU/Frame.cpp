//===- Frame.cpp - The buffers of one run of a schedule -------------------===//

#include "Frame.h"

using namespace qtensor::runtime;

void Frame::reset(const RunSizes &newSizes, Tensors newTensors) {
  sizes = &newSizes;
  tensors = newTensors;
  for (std::vector<char *> &space : addresses)
    space.clear();
}

void Frame::listArguments(const qtm::Variant &variant) {
  // Other threads have this table in their caches, until it is written to.
  size_t next = 0;
  auto add = [&](void *address) {
    if (next == arguments.size())
      arguments.push_back(address);
    else if (arguments[next] != address)
      arguments[next] = address;
    ++next;
  };
  for (uint32_t index = 0; index < variant.launches()->size(); ++index) {
    if (index == firstArguments.size())
      firstArguments.push_back(next);
    for (const qtm::Buffer *buffer : *variant.launches()->Get(index)->buffers())
      add(getAddresses(buffer->space())[buffer->index()]);
  }
}
