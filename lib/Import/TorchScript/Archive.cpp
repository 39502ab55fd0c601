//===- Archive.cpp - Have LibTorch load an archive ------------------------===//

#include "Archive.h"

#include "Reader.h"
#include "qtensor/Import/TorchScript.h"

#include "llvm/Support/CRC.h"
#include "llvm/Support/DataExtractor.h"

#include <caffe2/serialize/in_memory_adapter.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/library.h>

using namespace mlir;
using namespace mlir::qtensor;
using namespace mlir::qtensor::aten;

namespace jit = torch::jit;
namespace serialize = caffe2::serialize;

static std::shared_ptr<serialize::ReadAdapterInterface> adapt(StringRef bytes) {
  return std::make_shared<serialize::MemoryReadAdapter>(bytes.data(),
                                                        bytes.size());
}

/// Returns the CRC-32 of each file that the directory of a zip archive lists.
/// The offsets are those in PKWARE's APPNOTE.TXT, 4.3.12 to 4.3.16.
static std::vector<std::pair<StringRef, uint32_t>>
readChecksums(StringRef archive) {
  llvm::DataExtractor bytes(archive, /*IsLittleEndian=*/true,
                            /*AddressSize=*/8);
  auto read = [&](uint64_t offset, uint32_t size) {
    return bytes.getUnsigned(&offset, size);
  };
  constexpr uint64_t kEndSize = 22, kLocatorSize = 20, kEntrySize = 46;
  uint64_t end = archive.drop_back(kEndSize - 4).rfind("PK\5\6");
  uint64_t entry = read(end + 16, 4);
  if (archive.substr(end - kLocatorSize).starts_with("PK\6\7"))
    entry = read(read(end - kLocatorSize + 8, 8) + 48, 8);

  std::vector<std::pair<StringRef, uint32_t>> checksums;
  while (archive.substr(entry).starts_with("PK\1\2")) {
    StringRef name = archive.substr(entry + kEntrySize, read(entry + 28, 2));
    checksums.emplace_back(name, read(entry + 16, 4));
    entry +=
        kEntrySize + name.size() + read(entry + 30, 2) + read(entry + 32, 2);
  }
  return checksums;
}

/// PyTorch writes checksums, but does not verify them.
static LogicalResult verifyChecksums(serialize::PyTorchStreamReader &reader,
                                     StringRef archive, Location loc) {
  std::vector<std::pair<StringRef, uint32_t>> checksums =
      readChecksums(archive);
  if (checksums.empty())
    return emitError(loc, "this file is damaged: its directory is missing");
  for (auto [path, expected] : checksums) {
    // A writer that was told to compute no checksums leaves zeros.
    if (expected == 0)
      continue;
    auto [data, size] = reader.getRecord(path.split('/').second.str());
    if (llvm::crc32({static_cast<const uint8_t *>(data.get()), size}) !=
        expected)
      return emitError(loc)
             << "this file is damaged: the checksum of " << path << " is wrong";
  }
  return success();
}

/// PyTorch escapes a byte above 127, as in a module's name, as if it were
/// negative: each octal digit lies as far below '0' as it should above. It then
/// cannot read its own file. The right escapes are as long, so the offsets of
/// source lines still hold.
static std::string mendEscapes(StringRef code) {
  std::string mended;
  while (!code.empty()) {
    bool isEscape = code.front() == '\\';
    StringRef digits = code.substr(1, 3);
    if (isEscape && digits.size() == 3 && digits != "000" &&
        llvm::all_of(digits, [](char c) { return '0' - 8 < c && c <= '0'; })) {
      int byte = 256 + (digits[0] - '0') * 64 + (digits[1] - '0') * 8 +
                 (digits[2] - '0');
      mended += '\\';
      for (int shift : {6, 3, 0})
        mended += static_cast<char>('0' + (byte >> shift & 7));
      code = code.substr(4);
    } else {
      mended += code.take_front(1 + isEscape);
      code = code.substr(1 + isEscape);
    }
  }
  return mended;
}

/// Returns a copy of the archive with its escapes mended, if any need that.
static std::optional<std::string>
mendArchive(serialize::PyTorchStreamReader &reader) {
  auto read = [&](const std::string &name) {
    auto [data, size] = reader.getRecord(name);
    return std::string(static_cast<const char *>(data.get()), size);
  };
  auto isCode = [](StringRef name) { return name.ends_with(".py"); };
  std::vector<std::string> names = reader.getAllRecords();
  if (llvm::none_of(names, [&](const std::string &name) {
        return isCode(name) && mendEscapes(read(name)) != read(name);
      }))
    return std::nullopt;

  std::string archive;
  serialize::PyTorchStreamWriter writer([&](const void *data, size_t size) {
    archive.append(static_cast<const char *>(data), size);
    return size;
  });
  for (const std::string &name : names) {
    std::string record = isCode(name) ? mendEscapes(read(name)) : read(name);
    writer.writeRecord(name, record.data(), record.size());
  }
  writer.writeEndOfFile();
  return archive;
}

std::optional<jit::Module> aten::loadModule(llvm::MemoryBufferRef archive,
                                            Location loc) {
  std::optional<std::string> mended;
  try {
    serialize::PyTorchStreamReader reader(adapt(archive.getBuffer()));
    if (!reader.hasRecord("constants.pkl")) {
      emitError(loc)
          << "this file holds a state dict, a pickled module or an exported "
             "program, not a TorchScript model; build the model, load the "
             "weights into it, trace it, and save it with torch.jit.save";
      return std::nullopt;
    }
    if (failed(verifyChecksums(reader, archive.getBuffer(), loc)))
      return std::nullopt;
    mended = mendArchive(reader);
  } catch (const std::exception &) {
    emitError(loc)
        << "this file is not a whole TorchScript archive: it is "
           "truncated or damaged, or torch.jit.save did not write it";
    return std::nullopt;
  }
  try {
    return jit::load(adapt(mended ? *mended : archive.getBuffer()),
                     c10::Device(c10::kCPU));
  } catch (const std::exception &exception) {
    emitError(loc) << "PyTorch cannot load this model: "
                   << getMessage(exception);
    return std::nullopt;
  }
}

void qtensor::declarePythonOps() {
  static torch::Library library = [] {
    torch::Library ops(torch::Library::FRAGMENT, "quantized_decomposed",
                       std::nullopt, __FILE__, __LINE__);
    ops.def("quantize_per_tensor.tensor(Tensor input, Tensor scale, Tensor "
            "zero_point, int quant_min, int quant_max, ScalarType dtype) -> "
            "Tensor");
    ops.def("quantize_per_channel(Tensor input, Tensor scales, Tensor "
            "zero_points, int axis, int quant_min, int quant_max, ScalarType "
            "dtype) -> Tensor");
    ops.def("dequantize_per_tensor.tensor(Tensor input, Tensor scale, Tensor "
            "zero_point, int quant_min, int quant_max, ScalarType dtype, *, "
            "ScalarType? out_dtype=None) -> Tensor");
    ops.def("dequantize_per_channel(Tensor input, Tensor scales, Tensor? "
            "zero_points, int axis, int quant_min, int quant_max, ScalarType "
            "dtype, *, ScalarType? out_dtype=None) -> Tensor");
    ops.def(
        "quantize_per_tensor(Tensor input, float scale, int zero_point, int "
        "quant_min, int quant_max, ScalarType dtype) -> Tensor");
    ops.def(
        "dequantize_per_tensor(Tensor input, float scale, int zero_point, int "
        "quant_min, int quant_max, ScalarType dtype, *, ScalarType? "
        "out_dtype=None) -> Tensor");
    return ops;
  }();
  static torch::Library markers = [] {
    torch::Library ops(torch::Library::FRAGMENT, "qtensor", std::nullopt,
                       __FILE__, __LINE__);
    ops.def("set_names(Tensor(a) x, str names) -> Tensor(a)");
    ops.def("align(Tensor(a) x, str names, str target) -> Tensor(a)");
    ops.def("regroup(Tensor(a) x, str names, str old, str new, SymInt[] sizes) "
            "-> Tensor(a)");
    ops.def("dot(Tensor lhs, str lhs_names, Tensor rhs, str rhs_names, str "
            "over) -> Tensor");
    ops.def("dim(str name, int id, SymInt size) -> Tensor");
    ops.def("bind(Tensor(a) x, Tensor[] dims, int[] groups) -> Tensor(a)");
    ops.def("order(Tensor(a) x, Tensor[] dims, int[] groups) -> Tensor(a)");
    ops.def("recurrent(str cell, Tensor input, Tensor[] states, Tensor[] "
            "parameters, bool has_biases, int num_layers, bool bidirectional, "
            "bool batch_first) -> Tensor[]");
    ops.def("index(Tensor dim) -> Tensor");
    ops.def("stack_view(Tensor[] tensors, int dim) -> Tensor");
    return ops;
  }();
}
