//===- SoftwareAMX.h - AMX for a CPU that lacks it --------------*- C++ -*-===//

#ifndef QTENSOR_TEST_SOFTWAREAMX_SOFTWAREAMX_H
#define QTENSOR_TEST_SOFTWAREAMX_SOFTWAREAMX_H

namespace software_amx {

/// Lets all threads of this process run tile instructions, or sets `errno` and
/// returns false. A CPU that has AMX runs them itself. On any other, a handler
/// of SIGILL interprets them, and aborts wherever hardware would fault.
bool enable();

} // namespace software_amx

#endif // QTENSOR_TEST_SOFTWAREAMX_SOFTWAREAMX_H
