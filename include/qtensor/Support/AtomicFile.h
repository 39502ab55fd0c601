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

/// Follows links, but for those that stand for an open file, as /dev/stdout
/// does.
inline std::filesystem::path followLinks(std::filesystem::path path) {
  namespace fs = std::filesystem;
  constexpr int kMaxLinks = 40;
  std::error_code ignored;
  for (int count = 0; count < kMaxLinks && fs::is_symlink(path, ignored);
       ++count) {
    if (fs::canonical(path.parent_path(), ignored)
            .native()
            .starts_with("/proc/"))
      break;
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return path;
}

/// Whether `path` is a stream or a device, which a write does not replace.
inline bool isStream(const std::filesystem::path &path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  fs::file_status status = fs::symlink_status(followLinks(path), ignored);
  return fs::exists(status) && !fs::is_regular_file(status);
}

/// Whether two paths lead to one regular file, which need not exist yet.
inline bool isSameFile(const std::filesystem::path &first,
                       const std::filesystem::path &second) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (fs::exists(first, ignored))
    return fs::is_regular_file(first, ignored) &&
           fs::equivalent(first, second, ignored);
  fs::path left = fs::absolute(followLinks(first), ignored);
  fs::path right = fs::absolute(followLinks(second), ignored);
  return left.filename() == right.filename() &&
         fs::equivalent(left.parent_path(), right.parent_path(), ignored);
}

/// After a failure or a kill, a file that was at `path` is as it was. A stream
/// or a device is written to, and not replaced.
inline std::error_code writeAtomically(const std::filesystem::path &path,
                                       std::string_view contents) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  fs::path destination = followLinks(path);
  if (isStream(path))
    return write(destination, "a", contents);
  fs::file_status old = fs::symlink_status(destination, ignored);
  fs::path partial =
      destination.parent_path() /
      ("." + std::to_string(std::random_device()()) + ".partial");
  std::error_code error = write(partial, "wx", "");
  if (error)
    return error;
  // No one who could not read the old file may read this one meanwhile.
  if (fs::exists(old))
    fs::permissions(partial, old.permissions() | fs::perms::owner_write,
                    ignored);
  error = write(partial, "w", contents);
  if (!error)
    fs::rename(partial, destination, error);
  if (error)
    fs::remove(partial, ignored);
  return error;
}

} // namespace qtfile

#endif // QTENSOR_SUPPORT_ATOMICFILE_H
