//===- GuardedContext.cpp - Catch kernels that stray ----------------------===//

#include "CPU/CPUContext.h"
#include "Dtype.h"
#include "Error.h"

#include <algorithm>
#include <list>
#include <sys/mman.h>
#include <unistd.h>

using namespace qtensor;
using namespace qtensor::runtime;

namespace {
/// A buffer between two inaccessible regions, as near to one as is allowed.
class GuardedBuffer {
public:
  /// A kernel may read `overread` bytes beyond the buffer.
  GuardedBuffer(size_t size, size_t alignment, size_t overread, bool guardsEnd)
      : filler(guardsEnd ? '\xA5' : '\x3C') {
    size_t needed = qtm::alignUp(size, alignment) + overread;
    size_t accessible = qtm::alignUp(needed, getpagesize());
    void *start = mmap(nullptr, accessible + 2 * kGuardSize, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
      throw std::bad_alloc();
    pages = {static_cast<char *>(start) + kGuardSize, accessible};
    protect(PROT_READ | PROT_WRITE);
    std::ranges::fill(pages, filler);
    bytes = pages.subspan(guardsEnd ? accessible - needed : 0, size);
  }
  GuardedBuffer(const GuardedBuffer &) = delete;
  ~GuardedBuffer() {
    munmap(pages.data() - kGuardSize, pages.size() + 2 * kGuardSize);
  }

  std::span<char> getBytes() const { return bytes; }

  /// Copies `contents` in, and makes them read-only.
  void freeze(const void *contents) {
    std::copy_n(static_cast<const char *>(contents), bytes.size(),
                bytes.data());
    protect(PROT_READ);
  }

  /// Whether nothing has been written around the buffer.
  bool isIntact() const {
    auto isFiller = [&](char byte) { return byte == filler; };
    return std::all_of(pages.data(), bytes.data(), isFiller) &&
           std::all_of(std::to_address(bytes.end()),
                       std::to_address(pages.end()), isFiller);
  }

private:
  /// Address space is free, and a wrong stride goes further than one page.
  static constexpr size_t kGuardSize = 1 << 20;

  void protect(int access) {
    if (mprotect(pages.data(), pages.size(), access) != 0)
      throw std::bad_alloc();
  }

  char filler;
  std::span<char> pages, bytes;
};

/// Runs a model twice, with each buffer on pages of its own: once right after a
/// page that cannot be touched, and once right before one. So a kernel that
/// leaves a buffer faults. Memory starts with other bytes each time, which
/// shows up a result that depends on what was never written.
class GuardedContext final : public CPUContext {
public:
  using CPUContext::CPUContext;

private:
  void runFrames(const Launcher &launcher) override;
  void placeGuarded(Frame &frame, bool guardsEnds,
                    std::list<GuardedBuffer> &buffers) const;
  /// Returns the memory of each of the caller's states.
  std::vector<std::span<char>> getStates() const;
  /// Returns the bytes of each output of each frame, and then of each state.
  std::vector<std::string> runGuarded(const Launcher &launcher,
                                      bool guardsEnds);
};
} // namespace

std::vector<std::span<char>> GuardedContext::getStates() const {
  std::vector<std::span<char>> states;
  if (usesState())
    for (const StateLayout &layout : model.getPackage().getStates())
      states.emplace_back(state->getAddress(states.size()),
                          layout.end - layout.offset);
  return states;
}

void GuardedContext::placeGuarded(Frame &frame, bool guardsEnds,
                                  std::list<GuardedBuffer> &buffers) const {
  auto add = [&](qtm::Space space, size_t size,
                 size_t alignment) -> GuardedBuffer & {
    size_t overread = space == qtm::Space::Arena || space == qtm::Space::State
                          ? qtm::kArenaOverread
                          : 0;
    buffers.emplace_back(size, alignment, overread, guardsEnds);
    frame.getAddresses(space).push_back(buffers.back().getBytes().data());
    return buffers.back();
  };
  for (qtm::Space space : qtm::EnumValuesSpace())
    frame.getAddresses(space).clear();
  for (const qt_tensor &input : frame.getTensors().inputs)
    add(qtm::Space::Input, countBytes(input), getDtypeInfo(input.dtype).size)
        .freeze(input.data);
  for (const qt_tensor &output : frame.getTensors().outputs)
    add(qtm::Space::Output, countBytes(output),
        getDtypeInfo(output.dtype).size);
  for (const qtm::Extent *constant : *model.getVariant().constants())
    add(qtm::Space::Constant, constant->size(), qtm::kAlignment)
        .freeze(model.getData(*constant).data());
  for (const qtm::ArenaBuffer *buffer : *model.getVariant().arena())
    add(qtm::Space::Arena, frame.getSizes().evaluate(*buffer->bytes()),
        qtm::kAlignment);
  for (std::span<char> own : getStates()) {
    std::ranges::copy(
        own,
        add(qtm::Space::State, own.size(), qtm::kAlignment).getBytes().data());
  }
  frame.listArguments(model.getVariant());
}

std::vector<std::string> GuardedContext::runGuarded(const Launcher &launcher,
                                                    bool guardsEnds) {
  std::list<GuardedBuffer> buffers;
  for (Frame *frame : frames)
    placeGuarded(*frame, guardsEnds, buffers);
  runSchedule(launcher);
  if (!std::ranges::all_of(buffers, &GuardedBuffer::isIntact))
    throw Error(QT_BAD_MODEL, "a kernel wrote outside its buffers");
  std::vector<std::string> outputs;
  for (Frame *frame : frames) {
    auto address = frame->getAddresses(qtm::Space::Output).begin();
    for (const qt_tensor &output : frame->getTensors().outputs)
      outputs.emplace_back(*address++, countBytes(output));
  }
  for (size_t index = 0; std::span<char> own : getStates())
    outputs.emplace_back(
        frames.front()->getAddresses(qtm::Space::State)[index++], own.size());
  return outputs;
}

void GuardedContext::runFrames(const Launcher &launcher) {
  std::vector<std::string> outputs = runGuarded(launcher, /*guardsEnds=*/false);
  if (outputs != runGuarded(launcher, /*guardsEnds=*/true))
    throw Error(QT_BAD_MODEL,
                "a result depends on memory that no kernel has written");
  auto bytes = outputs.begin();
  for (const Frame *frame : frames)
    for (const qt_tensor &output : frame->getTensors().outputs)
      std::ranges::copy(*bytes++, static_cast<char *>(output.data));
  for (std::span<char> own : getStates())
    std::ranges::copy(*bytes++, own.data());
}

std::unique_ptr<Context>
runtime::createCPUContext(const Model &model, PerProcess<ThreadPool> *pool) {
  return std::make_unique<GuardedContext>(model, pool);
}
