//===- Trap.cpp - Catch the instructions that the CPU refuses -------------===//

#include "Instruction.h"
#include "SoftwareAMX.h"

#include <asm/prctl.h>
#include <csignal>
#include <sys/syscall.h>
#include <unistd.h>

using namespace software_amx;

static struct sigaction previousAction;

/// The signal comes from the thread's own instruction, and never from within
/// the C library, so this may call anything.
static void interpret(int, siginfo_t *, void *context) {
  mcontext_t &thread = static_cast<ucontext_t *>(context)->uc_mcontext;
  std::optional<Instruction> instruction = decode(thread);
  // An unknown one runs again, and then meets the handler from before.
  if (!instruction)
    sigaction(SIGILL, &previousAction, nullptr);
  // A signal costs more than an instruction, so one serves a whole run of them.
  for (; instruction; instruction = decode(thread)) {
    execute(*instruction);
    thread.gregs[REG_RIP] = reinterpret_cast<greg_t>(instruction->end);
  }
}

bool software_amx::enable() {
  constexpr long kTileData = 18;
  uint64_t supported = 0;
  syscall(SYS_arch_prctl, ARCH_GET_XCOMP_SUPP, &supported);
  if ((supported >> kTileData & 1) != 0)
    return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, kTileData) == 0;

  struct sigaction action = {}, replaced;
  action.sa_sigaction = interpret;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGILL, &action, &replaced) != 0)
    return false;
  if (replaced.sa_sigaction != interpret)
    previousAction = replaced;
  return true;
}
