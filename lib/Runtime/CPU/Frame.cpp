//===- Frame.cpp - The buffers of one run of a schedule -------------------===//

#include "Frame.h"

using namespace qtensor::runtime;

void Frame::listArguments(const qtm::Variant &variant) {
  firstArguments.clear();
  callersArguments.clear();
  size_t next = 0;
  for (const qtm::Launch *launch : *variant.launches()) {
    firstArguments.push_back(next);
    for (const qtm::Buffer *buffer : *launch->buffers()) {
      if (next == arguments.size())
        arguments.push_back(nullptr);
      if (buffer->space() != qtm::Space::Constant &&
          buffer->space() != qtm::Space::Arena)
        callersArguments.emplace_back(next, *buffer);
      setArgument(next++, *buffer);
    }
  }
}

void Frame::updateArguments() {
  for (auto [index, buffer] : callersArguments)
    setArgument(index, buffer);
}
