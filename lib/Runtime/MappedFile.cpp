//===- MappedFile.cpp - A file's pages, safe from writers -----------------===//

#include "MappedFile.h"

#include "qtensor/Runtime/Format.h"

#include <csignal>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <set>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

using namespace qtensor;
using namespace qtensor::runtime;

/// Linux has no other use for this signal. It goes to the watcher alone, which
/// blocks it, so the program's own handlers and masks do not matter.
constexpr int kLeaseSignal = SIGSTKFLT;

/// Guards `openFiles` and their mappings, and is held across a fork.
static std::mutex filesMutex;
/// It is never destroyed, since a model may outlive the static objects.
static std::set<MappedFile *> *openFiles = nullptr;

std::unique_ptr<MappedFile> MappedFile::open(const char *path) {
  static std::once_flag once;
  std::call_once(once, [] {
    openFiles = new std::set<MappedFile *>;
    pthread_atfork([] { filesMutex.lock(); }, [] { filesMutex.unlock(); },
                   [] {
                     for (MappedFile *file : *openFiles)
                       file->adoptInChild();
                     filesMutex.unlock();
                   });
  });
  std::unique_ptr<MappedFile> file(new MappedFile);
  std::unique_lock lock(filesMutex);
  openFiles->insert(file.get());
  if (!file->startWatcher() || !file->share(path))
    return nullptr;
  std::memcpy(&file->checksum, file->pages + offsetof(qtm::Header, checksum),
              sizeof(file->checksum));
  return file;
}

MappedFile::~MappedFile() {
  {
    std::lock_guard lock(filesMutex);
    openFiles->erase(this);
    isStopping = true;
    if (pages)
      munmap(pages, size);
    if (descriptor >= 0)
      close(descriptor);
  }
  stopWatcher();
}

bool MappedFile::share(const char *path) {
  int opened = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (opened < 0)
    return false;
  f_owner_ex owner{F_OWNER_TID, watcherId};
  struct stat info;
  void *mapped = MAP_FAILED;
  if (fcntl(opened, F_SETOWN_EX, &owner) == 0 &&
      fcntl(opened, F_SETSIG, kLeaseSignal) == 0 &&
      fcntl(opened, F_SETLEASE, F_RDLCK) == 0 && fstat(opened, &info) == 0 &&
      std::cmp_greater_equal(info.st_size, sizeof(qtm::Header))) {
    size = pages ? size : info.st_size;
    mapped = mmap(pages, size, PROT_READ, MAP_SHARED | (pages ? MAP_FIXED : 0),
                  opened, 0);
  }
  if (mapped == MAP_FAILED) {
    close(opened);
    return false;
  }
  pages = static_cast<char *>(mapped);
  // This is a hint, and a refusal only costs some TLB misses.
  madvise(pages, size, MADV_HUGEPAGE);
  if (int old = std::exchange(descriptor, opened); old >= 0)
    close(old);
  return true;
}

bool MappedFile::startWatcher() {
  auto run = [](void *self) -> void * {
    static_cast<MappedFile *>(self)->watch();
    return nullptr;
  };
  // The thread inherits this mask, and so takes none of the program's signals.
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  watcherId = 0;
  if (pthread_t thread; pthread_create(&thread, nullptr, run, this) == 0)
    watcher = thread;
  pthread_sigmask(SIG_SETMASK, &old, nullptr);
  if (watcher)
    watcherId.wait(0);
  return watcher.has_value();
}

void MappedFile::stopWatcher() {
  if (!watcher)
    return;
  pthread_kill(*watcher, kLeaseSignal);
  pthread_join(*watcher, nullptr);
}

void MappedFile::watch() {
  watcherId = gettid();
  watcherId.notify_one();
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, kLeaseSignal);
  int received = 0;
  sigwait(&awaited, &received);
  std::lock_guard lock(filesMutex);
  if (!isStopping && pages && status == Status::Shared)
    makePrivate();
}

/// Unlike a copy from the mapping, this cannot fault.
static bool readAll(int descriptor, char *to, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count =
        pread(descriptor, to + done, size - done, static_cast<off_t>(done));
    if (count <= 0)
      return false;
    done += count;
  }
  return true;
}

void MappedFile::makePrivate() {
  status = Status::Copying;
  constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
  void *copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, kAnonymous, -1, 0);
  bool isSaved = false;
  if (copy != MAP_FAILED) {
    madvise(copy, size, MADV_HUGEPAGE);
    // Linux ends the lease of a process that is stopped for too long.
    isSaved =
        readAll(descriptor, static_cast<char *>(copy), size) &&
        qtm::computeChecksum({static_cast<char *>(copy), size}) == checksum &&
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, pages) == pages;
    if (!isSaved)
      munmap(copy, size);
  }
  if (!isSaved)
    mmap(pages, size, PROT_READ, kAnonymous | MAP_FIXED, -1, 0);
  close(std::exchange(descriptor, -1));
  status = isSaved ? Status::Private : Status::Lost;
  status.notify_all();
}

void MappedFile::adoptInChild() {
  watcher.reset();
  if (status != Status::Shared || !pages)
    return;
  std::array<char, 32> path{};
  std::snprintf(path.data(), path.size(), "/proc/self/fd/%d", descriptor);
  // No lease is given while a writer waits.
  if (!startWatcher() || !share(path.data()))
    makePrivate();
}

bool MappedFile::isIntact() const {
  status.wait(Status::Copying);
  return status != Status::Lost;
}
