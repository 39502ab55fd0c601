//===- MappedFile.h - A file's pages, safe from writers ---------*- C++ -*-===//
//
// A mapping shows whatever is later written to its file, and faults once that
// is truncated. So it comes with a read lease (fcntl(2)), which holds up any
// writer and signals a thread of ours. That moves a private copy over the
// mapping, at the same address, and only then lets the writer go on.
//
// The lease ends with the last descriptor or mapping that shares it, and is
// never unlocked. So it also covers a forked child, until that has one of its
// own.
//
//===----------------------------------------------------------------------===//

#ifndef QTENSOR_LIB_RUNTIME_MAPPEDFILE_H
#define QTENSOR_LIB_RUNTIME_MAPPEDFILE_H

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <pthread.h>
#include <string_view>

namespace qtensor::runtime {

class MappedFile {
public:
  /// Returns null if Linux gives no lease on the file, or no mapping of it.
  static std::unique_ptr<MappedFile> open(const char *path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view view() const { return {pages, size}; }

  /// Waits if the pages are being copied. Returns false if the model that they
  /// held is gone, and they are zeros.
  bool isIntact() const;

private:
  enum class Status : uint32_t { Shared, Copying, Private, Lost };

  MappedFile() = default;

  /// Opens `path`, and maps it at `pages` unless that is null.
  bool share(const char *path);
  bool startWatcher();
  void stopWatcher();
  void watch();
  /// Puts a copy in the place of the mapping, and so gives up the lease.
  void makePrivate();
  /// A child has the lease of its parent, but no thread to watch it.
  void adoptInChild();

  char *pages = nullptr;
  size_t size = 0;
  uint64_t checksum = 0;
  int descriptor = -1;
  std::atomic<Status> status = Status::Shared;
  std::optional<pthread_t> watcher;
  /// The kernel's number for that thread.
  std::atomic<pid_t> watcherId = 0;
  bool isStopping = false;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_MAPPEDFILE_H
