//===- ModelFile.h - The checked bytes of a .qtm file -----------*- C++ -*-===//

#ifndef QTENSOR_LIB_RUNTIME_MODELFILE_H
#define QTENSOR_LIB_RUNTIME_MODELFILE_H

#include "MappedFile.h"
#include "Memory.h"
#include "Verifier.h"

namespace qtensor::runtime {

class ModelFile {
public:
  /// Maps the file if it is large and that is safe, and otherwise reads it.
  explicit ModelFile(const char *path);
  /// Copies `contents`.
  explicit ModelFile(std::string_view contents);

  std::string_view getBytes() const {
    verifyIntact();
    return mapped ? mapped->view() : own.view();
  }
  /// Returns the first entry.
  const qtm::Program &getRoot() const { return *sections.program; }
  std::string_view getData() const { return sections.data; }

  /// Throws if the file was overwritten, and the weights could not be saved.
  void verifyIntact() const;

private:
  std::unique_ptr<MappedFile> mapped;
  /// The whole file, or the header and the program of one that is mapped.
  Memory own;
  Sections sections;
};

} // namespace qtensor::runtime

#endif // QTENSOR_LIB_RUNTIME_MODELFILE_H
