//===- Instance.h - What a model keeps between calls ------------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_STATE_INSTANCE_H
#define QTENSOR_LIB_RUNTIME_STATE_INSTANCE_H

#include "../Model.h"
#include "../Signature.h"
#include "StateMemory.h"

namespace qtensor::runtime {

/// The values and the current sizes of all states of a package. The C API
/// describes what its functions do, as those of `qt_state`.
class Instance {
public:
  explicit Instance(const Package &package);

  /// Keeps others off an instance, and throws if one is using it.
  class Claim {
  public:
    explicit Claim(const Instance &instance);
    Claim(const Claim &) = delete;
    Claim &operator=(const Claim &) = delete;
    ~Claim() { instance.isClaimed.clear(); }

  private:
    const Instance &instance;
  };

  const Package &getPackage() const { return package; }

  // The rest need a claim.

  void reset();
  void copyFrom(const Instance &other);
  int64_t getSize(std::string_view axisName) const;
  void truncate(std::string_view axisName, int64_t size);
  void select(std::string_view axisName, std::span<const int64_t> indices);
  /// Returns a tensor with no data.
  qt_tensor describe(size_t state) const;
  void read(size_t state, const qt_tensor &tensor) const;
  void write(size_t state, const qt_tensor &tensor);

  /// Throws if a run has failed while it overwrote some state.
  std::span<const StateShape> getShapes() const;
  char *getAddress(size_t state) const {
    return memory.data() + layouts[state].offset;
  }
  /// Gives zeros to the states that `entry` reads, and that have no sizes yet.
  void beginRun(const qtm::Program &entry, const RunSizes &sizes);
  /// From here to the end of the run, a failure spoils the instance.
  void beginOverwriting() { isSpoiled = true; }
  void endRun(const qtm::Program &entry, const RunSizes &sizes);

private:
  /// An axis of a state that has sizes.
  struct StateAxis {
    size_t state;
    int32_t axis;
  };

  /// Throws unless some state has an axis of that name, with sizes or not.
  std::vector<StateAxis> findAxes(std::string_view axisName) const;
  /// Calls `visit` on a state in host memory, as far as `shape` reaches.
  void access(size_t state, const PerAxis &shape, bool isWritten,
              const std::function<void(Strided)> &visit) const;
  void writeDense(size_t state, const void *data, const PerAxis &shape);
  void selectIn(StateAxis where, std::span<const int64_t> indices);

  const Package &package;
  std::span<const StateLayout> layouts;
  StateMemory memory;
  /// Room for any one state, in which `select` keeps what it is to overwrite.
  std::optional<StateMemory> spare;
  std::vector<StateShape> shapes;
  bool isSpoiled = false;
  mutable std::atomic_flag isClaimed;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_STATE_INSTANCE_H
