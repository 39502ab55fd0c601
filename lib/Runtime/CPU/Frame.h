//===- Frame.h - The buffers of one run of a schedule -----------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_CPU_FRAME_H
#define QTENSOR_LIB_RUNTIME_CPU_FRAME_H

#include "../Signature.h"

#include <array>

namespace qtensor::runtime {

/// What the schedule runs on: the tensors of a call, or those of some of its
/// rows, and the addresses of all buffers.
class Frame {
public:
  void set(const RunSizes &newSizes, Tensors newTensors) {
    sizes = &newSizes;
    tensors = newTensors;
  }

  const RunSizes &getSizes() const { return *sizes; }
  Tensors getTensors() const { return tensors; }

  /// Returns the address of each buffer of `space`, for a context to fill in.
  std::vector<char *> &getAddresses(qtm::Space space) {
    return addresses[static_cast<size_t>(space)];
  }

  /// Lists the buffers of each launch, once all have their addresses.
  void listArguments(const qtm::Variant &variant);
  /// Likewise, if only inputs, outputs and states have moved since.
  void updateArguments();
  void *const *getArguments(uint32_t launch) const {
    return arguments.data() + firstArguments[launch];
  }

private:
  /// Other threads have the table in their caches, until it is written to.
  void setArgument(size_t index, qtm::Buffer buffer) {
    if (void *address = getAddresses(buffer.space())[buffer.index()];
        arguments[index] != address)
      arguments[index] = address;
  }

  const RunSizes *sizes = nullptr;
  Tensors tensors;
  std::array<std::vector<char *>, static_cast<size_t>(qtm::Space::MAX) + 1>
      addresses;
  /// The buffers of all launches, one after another.
  std::vector<void *> arguments;
  /// Where each launch's buffers start among them.
  std::vector<size_t> firstArguments;
  /// Those that are inputs, outputs or states.
  std::vector<std::pair<size_t, qtm::Buffer>> callersArguments;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_CPU_FRAME_H
