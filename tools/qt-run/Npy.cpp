//===- Npy.cpp - Read and write NumPy's .npy files ------------------------===//

#include "Npy.h"

#include "qtensor/Support/AtomicFile.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <format>
#include <fstream>
#include <iterator>
#include <regex>
#include <sstream>
#include <utility>

using namespace qtensor;
using namespace std::string_view_literals;

constexpr std::string_view kMagic = "\x93NUMPY"sv;
/// NumPy refuses longer headers too.
constexpr size_t kMaxHeaderSize = 10'000;
constexpr std::string_view kFloat64 = "f8";

/// The header's code for each `qt_dtype`, less the mark of its byte order.
constexpr std::array<std::string_view, QT_BOOL + 1> kTypeCodes{
    "f4", "u1", "i1", "i2", "i4", "i8", "b1"};

static size_t countBytes(size_t width, const std::vector<int64_t> &shape) {
  size_t count = width;
  for (int64_t size : shape)
    if (__builtin_mul_overflow(count, size, &count))
      throw std::runtime_error("an array has too many elements");
  return count;
}

Array::Array(qt_dtype dtype, std::vector<int64_t> sizes)
    : dtype(dtype), shape(std::move(sizes)),
      bytes(countBytes(qt_dtype_size(dtype), shape)) {}

/// Splits `file` into the header's text and the data.
static std::pair<std::string, std::string_view>
splitNpy(std::string_view file) {
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  if (!file.starts_with(kMagic) || file.size() < kLengthOffset + 4)
    throw std::runtime_error("it is not a .npy file");
  int version = file[kMagic.size()];
  if (version < 1 || version > 3)
    throw std::runtime_error(
        std::format("its version is {}, and not 1, 2 or 3", version));
  size_t lengthBytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[kLengthOffset], lengthBytes);
  file.remove_prefix(kLengthOffset + lengthBytes);
  if (length > std::min(file.size(), kMaxHeaderSize))
    throw std::runtime_error("its header is truncated or too long");
  return {std::string(file.substr(0, length)), file.substr(length)};
}

static std::string findField(const std::string &header, const char *pattern) {
  std::smatch match;
  if (!std::regex_search(header, match, std::regex(pattern)))
    throw std::runtime_error("its header does not describe a plain array");
  return match[1];
}

static qt_dtype parseDtype(std::string_view code) {
  if (code == kFloat64)
    return QT_FLOAT32;
  std::string names;
  for (size_t index = 0; index < kTypeCodes.size(); ++index) {
    auto dtype = static_cast<qt_dtype>(index);
    if (code == kTypeCodes[index])
      return dtype;
    names += std::format("{}{}", index ? ", " : "", qt_dtype_name(dtype));
  }
  throw std::runtime_error(
      std::format("its dtype is '{}', but must be one of "
                  "{}, or float64; convert it with astype()",
                  code, names));
}

/// Returns the column-major position of the element at row-major `position`.
static size_t toFortranOrder(size_t position,
                             const std::vector<int64_t> &shape) {
  size_t result = 0;
  // Taking the digits from the last reverses the order of the axes.
  for (size_t axis = shape.size(); axis-- > 0;) {
    result = result * shape[axis] + position % shape[axis];
    position /= shape[axis];
  }
  return result;
}

Array qtensor::parseNpy(std::string_view file) {
  auto [header, data] = splitNpy(file);
  std::string code = findField(header, R"('descr':\s*'[<>|=]?([^']*)')");
  qt_dtype dtype = parseDtype(code);
  size_t width = code == kFloat64 ? sizeof(double) : qt_dtype_size(dtype);
  bool isBigEndian = findField(header, R"('descr':\s*'(.))") == ">";
  bool isFortran =
      findField(header, R"('fortran_order':\s*(True|False))") == "True";
  std::string sizes = findField(header, R"('shape':\s*\(([\d,\s]*)\))");
  std::ranges::replace(sizes, ',', ' ');
  std::istringstream sizeStream(sizes);
  std::vector<int64_t> shape(std::istream_iterator<int64_t>(sizeStream), {});
  if (!sizeStream.eof() || data.size() < countBytes(width, shape))
    throw std::runtime_error("it is truncated");
  // NumPy too reads only the first of several arrays in one file.
  data = data.substr(0, countBytes(width, shape));

  Array array(dtype, shape);
  size_t kept = qt_dtype_size(dtype);
  for (size_t position = 0; position < data.size() / width; ++position) {
    size_t source = isFortran ? toFortranOrder(position, shape) : position;
    std::array<char, sizeof(double)> element{};
    data.copy(element.data(), width, source * width);
    if (isBigEndian)
      std::reverse(element.begin(), element.begin() + width);
    if (code == kFloat64) {
      auto rounded = static_cast<float>(std::bit_cast<double>(element));
      std::memcpy(element.data(), &rounded, sizeof(rounded));
    }
    std::copy_n(element.begin(), kept, &array.bytes[position * kept]);
  }
  return array;
}

Array qtensor::readNpy(const std::string &path) {
  try {
    std::ifstream file(path, std::ios::binary);
    if (!file)
      throw std::runtime_error(std::strerror(errno));
    return parseNpy(std::string(std::istreambuf_iterator<char>(file), {}));
  } catch (const std::runtime_error &error) {
    throw std::runtime_error(
        std::format("cannot read '{}': {}", path, error.what()));
  }
}

void qtensor::writeNpy(const std::string &path, const Array &array) {
  std::string header =
      std::format("{{'descr': '<{}', 'fortran_order': False, 'shape': (",
                  kTypeCodes[array.dtype]);
  for (int64_t size : array.shape)
    header += std::format("{}, ", size);
  header += ")}";
  // The data starts at a multiple of 64, after a newline.
  constexpr size_t kPrefixSize = kMagic.size() + 4, kAlignment = 64;
  header.append(kAlignment - 1 - (kPrefixSize + header.size()) % kAlignment,
                ' ');
  header += '\n';

  std::ostringstream file;
  file << kMagic << "\x01\x00"sv << static_cast<char>(header.size() % 256)
       << static_cast<char>(header.size() / 256) << header
       << std::string_view(array.bytes.data(), array.bytes.size());
  if (std::error_code error = qtfile::writeAtomically(path, file.view()))
    throw std::runtime_error(
        std::format("cannot write '{}': {}", path, error.message()));
}
