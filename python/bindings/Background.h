//===- Background.h - Work that Ctrl-C need not wait for --------*- C++ -*-===//

#ifndef QTENSOR_PYTHON_BINDINGS_BACKGROUND_H
#define QTENSOR_PYTHON_BINDINGS_BACKGROUND_H

#include <functional>

namespace qtensor_python {

/// Runs `work` without the GIL, and returns true. If a signal handler raises an
/// exception first, this leaves that set and returns false at once.
///
/// One of LLVM's passes can take minutes, and nothing stops it. So the work has
/// a thread of its own, where it then goes on until it ends. It must own all
/// that it uses, and not touch Python.
bool runInterruptibly(std::function<void()> work);

} // namespace qtensor_python

#endif // QTENSOR_PYTHON_BINDINGS_BACKGROUND_H
