//===- OlderLibstdcxx.cpp - Run on the libstdc++ of GCC 11 ----------------===//
//
// The compiler's binaries use the system's libstdc++, and manylinux_2_34
// promises only that of GCC 11. This defines what they need from later ones.
//
//===----------------------------------------------------------------------===//

#include <version>

#ifdef __GLIBCXX__

// GCC 16 moved the core of `std::format` from its header to the library.
#if _GLIBCXX_RELEASE == 16
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE 0
#include <format>

template std::__format::_Sink_iter<char>
std::__format::__do_vformat_to<char, 1>(_Sink_iter<char>, string_view,
                                        format_context &);
#endif

#include <condition_variable>
#include <mutex>
#include <pthread.h>

// GCC 12 gave `condition_variable::wait` a new symbol version.
void waitForCondition(std::condition_variable *condition,
                      std::unique_lock<std::mutex> &lock) //
    asm("_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");

void waitForCondition(std::condition_variable *condition,
                      std::unique_lock<std::mutex> &lock) {
  pthread_cond_wait(condition->native_handle(), lock.mutex()->native_handle());
}

#endif
