//===- Link.cpp - Link CPU kernels ----------------------------------------===//

#include "Link.h"

#include "qtensor/Support/AtomicFile.h"

#include "lld/Common/Driver.h"
#include "mlir/Support/LLVM.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace mlir;

/// Like other compilers, this passes over a `TMPDIR` that cannot be written to.
static std::error_code createTemporaryFile(StringRef suffix,
                                           SmallVectorImpl<char> &path) {
  std::error_code error =
      llvm::sys::fs::createTemporaryFile("qtensor", suffix, path);
  for (const char *folder : {"/tmp", "/var/tmp", "/dev/shm"})
    if (error)
      error = llvm::sys::fs::createUniqueFile(
          Twine(folder) + "/qtensor-%%%%%%." + suffix, path);
  return error;
}

/// lld works on files, so this goes through two temporary ones.
llvm::Expected<std::string> qtensor::linkSharedLibrary(StringRef object) {
  SmallString<128> objectPath, libraryPath;
  std::error_code error = createTemporaryFile("o", objectPath);
  llvm::FileRemover removeObject(objectPath);
  if (!error)
    error = createTemporaryFile("so", libraryPath);
  llvm::FileRemover removeLibrary(libraryPath);
  if (error)
    return llvm::createStringError("cannot create a temporary file; set TMPDIR "
                                   "to a folder that can be written to: " +
                                   error.message());
  if (std::error_code failure =
          qtfile::writeAtomically(objectPath.c_str(), object))
    return llvm::createFileError(objectPath, failure);

  // lld keeps global state.
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  std::string messages;
  llvm::raw_string_ostream os(messages);
  if (lld::lldMain({"ld.lld", "-shared", "--no-undefined", "--strip-all",
                    "--threads=1", objectPath.c_str(), "-o",
                    libraryPath.c_str()},
                   os, os, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0)
    return llvm::createStringError(messages);
  auto library = llvm::MemoryBuffer::getFile(libraryPath);
  if (!library)
    return llvm::errorCodeToError(library.getError());
  return (*library)->getBuffer().str();
}
