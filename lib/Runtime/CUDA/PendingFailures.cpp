//===- PendingFailures.cpp - Failed checks in a caller's graph ------------===//

#include "PendingFailures.h"

#include "../Error.h"

#include <algorithm>

using namespace qtensor::runtime;
using namespace qtensor::runtime::cuda;

constexpr unsigned kThreadsPerBlock = 256;

/// Each thread looks at one flag, and sets the mark if that is set.
constexpr const char *kMarkKernel = R"(
.version 7.1
.target sm_80
.address_size 64

.visible .entry mark_failure(
  .param .u64 flags, .param .u64 count, .param .u64 mark)
{
  .reg .pred %p<2>;
  .reg .b16 %rs<1>;
  .reg .b32 %r<3>;
  .reg .b64 %rd<5>;

  ld.param.b64 %rd0, [flags];
  ld.param.b64 %rd1, [count];
  ld.param.b64 %rd2, [mark];
  cvta.to.global.u64 %rd0, %rd0;
  cvta.to.global.u64 %rd2, %rd2;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %r2, %tid.x;
  mul.wide.u32 %rd3, %r0, %r1;
  cvt.u64.u32 %rd4, %r2;
  add.s64 %rd3, %rd3, %rd4;
  setp.ge.u64 %p0, %rd3, %rd1;
  @%p0 bra $L_end;
  add.s64 %rd0, %rd0, %rd3;
  ld.global.b8 %rs0, [%rd0];
  setp.eq.b16 %p1, %rs0, 0;
  @%p1 bra $L_end;
  st.global.b8 [%rd2], %rs0;
$L_end:
  ret;
}
)";

PendingFailures::PendingFailures(const Module &module, CUstream stream)
    : variant(module.getVariant()), marksOnHost(variant.checks()->size()) {
  // None of this is allowed once a capture has begun.
  const Driver &driver = getDriver();
  CUmodule loaded = nullptr;
  check(driver.cuModuleLoadDataEx(&loaded, kMarkKernel, 0, nullptr, nullptr),
        "load the runtime's PTX");
  code = {module.getDevice(), loaded};
  check(driver.cuModuleGetFunction(&kernel, loaded, "mark_failure"),
        "load the runtime's kernel");
  marks = allocate(module.getDevice(), marksOnHost.size(), "the checks");
  clear(stream);
}

void PendingFailures::clear(CUstream stream) {
  std::ranges::fill(marksOnHost, 0);
  copy(marks.get(), getAddress(marksOnHost.data()), marksOnHost.size(), stream);
  synchronize(stream);
}

void PendingFailures::record(const Plan &plan, const RunSizes &sizes,
                             CUstream stream) {
  isInGraph = true;
  CUdeviceptr mark = marks.get();
  for (const qtm::Check *modelCheck : *variant.checks()) {
    CUdeviceptr flags = plan.getArenaBuffer(modelCheck->flags());
    int64_t count =
        sizes.evaluate(*variant.arena()->Get(modelCheck->flags())->bytes());
    std::array<void *, 3> parameters{&flags, &count, &mark};
    CUlaunchConfig config{};
    config.gridDim = {static_cast<unsigned>(count / kThreadsPerBlock + 1), 1,
                      1};
    config.blockDim = {kThreadsPerBlock, 1, 1};
    config.hStream = stream;
    check(getDriver().cuLaunchKernelEx(&config, kernel, parameters.data(),
                                       /*extra=*/nullptr),
          "launch the runtime's kernel");
    ++mark;
  }
}

void PendingFailures::report(CUstream stream) {
  if (!isInGraph)
    return;
  copy(getAddress(marksOnHost.data()), marks.get(), marksOnHost.size(), stream);
  synchronize(stream);
  for (uint32_t index = 0; index < marksOnHost.size(); ++index) {
    if (marksOnHost[index] == 0)
      continue;
    clear(stream);
    throw Error(QT_INVALID_ARGUMENT,
                "an earlier replay of a CUDA graph gave wrong results: {}",
                variant.checks()->Get(index)->message()->string_view());
  }
}
