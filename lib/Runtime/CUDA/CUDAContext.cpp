//===- CUDAContext.cpp - Run a model on a GPU -----------------------------===//

#include "CUDAContext.h"

#include "../Error.h"
#include "Profile.h"

#include <algorithm>

using namespace qtensor::runtime;
using namespace qtensor::runtime::cuda;

/// What kernels assume of every buffer, for their vector loads and stores.
constexpr uint64_t kKernelAlignment = 16;

CUDAContext::CUDAContext(const Model &model)
    : Context(model), module(*model.getCUDAModule()),
      device(module.getDevice()),
      plan(module, model.getProgram(), model.getPackage().getStates().size()),
      rounded(model.getProgram()) {
  DeviceScope scope(device);
  ownStream = createStream(device);
  lastRun = createEvent(device, CU_EVENT_DISABLE_TIMING);
  const auto *checks = model.getVariant().checks();
  if (checks && checks->size() != 0)
    pendingFailures.emplace(module, ownStream.get());
}

CUDAContext::~CUDAContext() {
  if (isDriverInherited())
    return;
  DeviceScope scope(device);
  getDriver().cuEventSynchronize(lastRun.get());
}

void CUDAContext::wait() {
  DeviceScope scope(device);
  waitForLastRun();
  if (pendingFailures)
    pendingFailures->report(ownStream.get());
}

void CUDAContext::waitForLastRun() {
  check(getDriver().cuEventSynchronize(lastRun.get()),
        "finish the work on the CUDA device");
}

void CUDAContext::growArena(size_t size) {
  waitForLastRun();
  if (isArenaCaptured)
    capturedArenas.push_back(std::move(arena));
  isArenaCaptured = false;
  // Freeing first keeps the two from being held at once.
  arena = {};
  arenaSize = 0;
  arena = allocate(device, size, "the arena");
  arenaSize = size;
}

void CUDAContext::prepare(Tensors tensors, Place place, bool isCapturing) {
  rounded.roundUp(sizes);
  plan.resize(sizes, rounded);
  addresses.clear();
  staged.clear();
  uint64_t size = plan.getArenaSize();
  for (bool isOutput : {false, true}) {
    for (const qt_tensor &tensor :
         isOutput ? tensors.outputs : tensors.inputs) {
      CUdeviceptr address = getAddress(tensor.data);
      size_t bytes = countBytes(tensor);
      // The address of an empty tensor may be anything.
      if (place == Place::Host || bytes == 0 ||
          address % kKernelAlignment != 0) {
        staged.push_back({addresses.size(), address, bytes, isOutput});
        address = qtm::alignUp(size, kBufferAlignment);
        size = address + bytes;
      }
      addresses.push_back(address);
    }
  }

  for (size_t index = 0; index < model.getPackage().getStates().size(); ++index)
    addresses.push_back(usesState() ? getAddress(state->getAddress(index)) : 0);

  if (isCapturing && usesState())
    throw Error(QT_INVALID_ARGUMENT,
                "a model with state cannot run on a stream that is being "
                "captured, since the host keeps the state's sizes");
  if (isCapturing && model.hasLoops())
    throw Error(QT_INVALID_ARGUMENT,
                "a model with a loop cannot run on a stream that is being "
                "captured, since the host decides when the loop ends");
  if (isCapturing && size > arenaSize)
    throw Error(QT_INVALID_ARGUMENT,
                "the arena cannot grow while the stream is being captured; run "
                "the model once on such inputs before the capture");
  if (size > arenaSize)
    growArena(size);
  isArenaCaptured |= isCapturing;

  for (const Staged &tensor : staged)
    addresses[tensor.index] += arena.get();
  plan.bind(arena.get(), addresses);
}

template <typename Launch>
void CUDAContext::withStaging(CUstream stream, Launch launch) {
  for (const Staged &tensor : staged)
    if (!tensor.isOutput)
      copy(addresses[tensor.index], tensor.original, tensor.bytes, stream);
  launch();
  for (const Staged &tensor : staged)
    if (tensor.isOutput)
      copy(tensor.original, addresses[tensor.index], tensor.bytes, stream);
}

template <typename Launch>
void CUDAContext::inTurn(CUstream stream, Launch launch) {
  const Driver &driver = getDriver();
  // A handle does not tell streams apart: a new one may reuse it, and one
  // handle stands for the default stream of every thread.
  unsigned long long id = 0;
  check(driver.cuStreamGetId(stream, &id), "use the CUDA stream");
  if (lastStream && lastStream != id)
    check(driver.cuStreamWaitEvent(stream, lastRun.get(), 0),
          "wait for the context's last run");
  lastStream = id;

  // The mark cannot wait for the next run, when this stream may be gone.
  auto markEnd = [&] { return driver.cuEventRecord(lastRun.get(), stream); };
  try {
    withStaging(stream, launch);
  } catch (...) {
    markEnd();
    // What was queued may still be writing to a state that is about to be
    // reset.
    if (usesState())
      driver.cuStreamSynchronize(stream);
    throw;
  }
  check(markEnd(), "record a CUDA event");
}

template <typename Launch>
void CUDAContext::forEachStretch(CUstream stream, Launch launch) {
  FlagReader read = readFlags(stream);
  auto isSet = [&](uint32_t flag) {
    bool value = read(flag, /*bytes=*/1).front() != 0;
    interrupt.askIfDue();
    return value;
  };
  walkStretches(
      model.getVariant(), isSet, [&] { beginOverwriting(sizes, read); },
      launch);
}

void CUDAContext::launchAll(CUstream stream) {
  forEachStretch(stream, [&](uint32_t begin, uint32_t end) {
    plan.replay(begin, end, stream);
  });
}

Context::FlagReader CUDAContext::readFlags(CUstream stream) {
  return [this, stream](uint32_t buffer, size_t bytes) {
    flags.resize(bytes);
    copy(getAddress(flags.data()), plan.getArenaBuffer(buffer), bytes, stream);
    synchronize(stream);
    return std::span<const char>(flags);
  };
}

void CUDAContext::finishRun(CUstream stream) {
  if (pendingFailures)
    pendingFailures->report(stream);
  verifyChecks(sizes, readFlags(stream));
}

void CUDAContext::runChecked(Tensors tensors) {
  DeviceScope scope(device);
  prepare(tensors, Place::Host, /*isCapturing=*/false);
  inTurn(ownStream.get(), [&] { launchAll(ownStream.get()); });
  waitForLastRun();
  finishRun(ownStream.get());
}

void CUDAContext::profileChecked(Tensors tensors, std::span<double> seconds) {
  DeviceScope scope(device);
  prepare(tensors, Place::Host, /*isCapturing=*/false);
  inTurn(ownStream.get(), [&] {
    forEachStretch(ownStream.get(), [&](uint32_t begin, uint32_t end) {
      profileLaunches(device, plan, begin, end, ownStream.get(), seconds);
    });
  });
  waitForLastRun();
  finishRun(ownStream.get());
}

/// A kernel that was given any other address would fault, and after a fault the
/// process can no longer use the device.
static void verifyOnDevice(const char *what, std::span<const qt_tensor> tensors,
                           Device device) {
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (countBytes(tensors[index]) == 0)
      continue;
    unsigned type = 0;
    int ordinal = 0;
    std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    std::array<void *, 2> values{&type, &ordinal};
    check(getDriver().cuPointerGetAttributes(attributes.size(),
                                             attributes.data(), values.data(),
                                             getAddress(tensors[index].data)),
          "find the device of a tensor");
    if (type != CU_MEMORYTYPE_DEVICE)
      throw Error(QT_INVALID_ARGUMENT,
                  "{} {} is not in the memory of a CUDA device", what, index);
    if (ordinal != device.ordinal)
      throw Error(QT_INVALID_ARGUMENT,
                  "{} {} is on CUDA device {}, but the model is on device {}",
                  what, index, ordinal, device.ordinal);
  }
}

void CUDAContext::enqueueChecked(Tensors tensors, void *handle) {
  DeviceScope scope(device);
  verifyOnDevice("input", tensors.inputs, device);
  verifyOnDevice("output", tensors.outputs, device);
  auto stream = static_cast<CUstream>(handle);
  int status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(getDriver().cuStreamIsCapturing(stream, &status),
        "use the CUDA stream");
  bool isCapturing = status != CU_STREAM_CAPTURE_STATUS_NONE;

  prepare(tensors, Place::Device, isCapturing);
  // The caller's graph gets the kernels themselves, and the caller orders its
  // replays.
  if (isCapturing)
    return withStaging(stream, [&] {
      plan.launchEach(stream);
      if (pendingFailures)
        pendingFailures->record(plan, sizes, stream);
    });
  inTurn(stream, [&] { launchAll(stream); });
  // The next use of the state may be on any stream, or on the host.
  if (usesState())
    waitForLastRun();
  finishRun(stream);
}
