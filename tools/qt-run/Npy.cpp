//===- Npy.cpp - Read and write NumPy's .npy files ------------------------===//

#include "Npy.h"

#include <algorithm>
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

static int64_t countElements(const std::vector<int64_t> &shape) {
  int64_t count = 1;
  for (int64_t size : shape)
    if (__builtin_mul_overflow(count, size, &count))
      throw std::runtime_error("an array has too many elements");
  return count;
}

Array::Array(std::vector<int64_t> sizes)
    : shape(std::move(sizes)), values(countElements(shape)) {}

/// Splits `file` into the header's text and the data.
static std::pair<std::string, std::string_view>
splitNpy(std::string_view file) {
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  if (!file.starts_with(kMagic) || file.size() < kLengthOffset + 4)
    throw std::runtime_error("it is not a .npy file");
  size_t lengthBytes = file[kMagic.size()] == 1 ? 2 : 4;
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

static Array parseNpy(std::string_view file) {
  auto [header, data] = splitNpy(file);
  std::string dtype = findField(header, R"('descr':\s*'([^']*)')");
  if (dtype != "<f4" && dtype != ">f4")
    throw std::runtime_error(std::format(
        "it must hold float32, but its dtype is '{}'; convert it with "
        "astype('float32')",
        dtype));
  bool isFortran = findField(header, R"('fortran_order':\s*(\w+))") == "True";
  std::string sizes = findField(header, R"('shape':\s*\(([\d,\s]*)\))");
  std::ranges::replace(sizes, ',', ' ');
  std::istringstream sizeStream(sizes);
  std::vector<int64_t> shape(std::istream_iterator<int64_t>(sizeStream), {});
  if (!sizeStream.eof() || data.size() % sizeof(float) != 0 ||
      std::cmp_not_equal(data.size() / sizeof(float), countElements(shape)))
    throw std::runtime_error("it is truncated, or longer than its shape says");

  Array array(shape);
  for (size_t flat = 0; flat < array.values.size(); ++flat) {
    size_t source = isFortran ? 0 : flat;
    // Taking the digits of `flat` from the last reverses the order of the axes.
    for (size_t rest = flat, axis = shape.size(); isFortran && axis-- > 0;) {
      source = source * shape[axis] + rest % shape[axis];
      rest /= shape[axis];
    }
    uint32_t bits = 0;
    std::memcpy(&bits, &data[source * sizeof(float)], sizeof(float));
    array.values[flat] =
        std::bit_cast<float>(dtype == ">f4" ? __builtin_bswap32(bits) : bits);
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
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
  for (int64_t size : array.shape)
    header += std::format("{}, ", size);
  header += ")}";
  // The data starts at a multiple of 64, after a newline.
  constexpr size_t kPrefixSize = kMagic.size() + 4, kAlignment = 64;
  header.append(kAlignment - 1 - (kPrefixSize + header.size()) % kAlignment,
                ' ');
  header += '\n';

  std::ofstream file(path, std::ios::binary);
  file << kMagic << "\x01\x00"sv << static_cast<char>(header.size() % 256)
       << static_cast<char>(header.size() / 256) << header
       << std::string_view(reinterpret_cast<const char *>(array.values.data()),
                           array.values.size() * sizeof(float));
  if (!file.flush())
    throw std::runtime_error(
        std::format("cannot write '{}': {}", path, std::strerror(errno)));
}
