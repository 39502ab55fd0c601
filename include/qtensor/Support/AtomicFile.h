//===- AtomicFile.h - Replace a file whole, or not at all -------*- C++ -*-===//
//
// qt-run needs this without LLVM. And `llvm::writeToOutput` renames its
// temporary file even if the disk was too full to hold it.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_SUPPORT_ATOMICFILE_H
#define QTENSOR_SUPPORT_ATOMICFILE_H

#include <cstdio>
#include <filesystem>
#include <random>
#include <unistd.h>

namespace qtfile {

/// Writes `contents` with `fopen`'s `mode`, and waits until the disk has them.
inline std::error_code write(const std::filesystem::path &path,
                             const char *mode, std::string_view contents) {
  std::FILE *file = std::fopen(path.c_str(), mode);
  // A pipe or a terminal cannot be synchronized, and says so with EINVAL.
  bool isWritten = file &&
                   std::fwrite(contents.data(), 1, contents.size(), file) ==
                       contents.size() &&
                   std::fflush(file) == 0 &&
                   (fsync(fileno(file)) == 0 || errno == EINVAL);
  std::error_code error(isWritten ? 0 : errno, std::generic_category());
  if (file)
    std::fclose(file);
  return error;
}

/// After a failure or a kill, a file that was at `path` is as it was.
inline std::error_code writeAtomically(const std::filesystem::path &path,
                                       std::string_view contents) {
  namespace fs = std::filesystem;
  std::error_code error, ignored;
  fs::file_status old = fs::status(path, ignored);
  if (fs::is_other(old))
    return write(path, "w", contents);
  fs::path destination = fs::weakly_canonical(path, error);
  if (error)
    return error;
  fs::path partial =
      destination.parent_path() /
      ("." + std::to_string(std::random_device()()) + ".partial");
  error = write(partial, "wx", contents);
  if (!error && fs::exists(old))
    fs::permissions(partial, old.permissions(), ignored);
  if (!error)
    fs::rename(partial, destination, error);
  if (error && error != std::errc::file_exists)
    fs::remove(partial, ignored);
  return error;
}

} // namespace qtfile

#endif // QTENSOR_SUPPORT_ATOMICFILE_H
