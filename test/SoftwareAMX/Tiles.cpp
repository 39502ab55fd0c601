//===- Tiles.cpp - What tile instructions do ------------------------------===//
//
// This follows the pseudo-code and the exception classes of Intel's manual.
//
//===----------------------------------------------------------------------===//

#include "Instruction.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

using namespace software_amx;

namespace {
// The limits of palette 1.
constexpr int kNumTiles = 8, kMostRows = 16, kMostRowBytes = 64;

/// The operand of `ldtilecfg`. Entries beyond the last tile are reserved.
struct Config {
  uint8_t palette;
  /// Where an interrupted load or store resumes.
  uint8_t startRow;
  std::array<uint8_t, 14> reserved;
  std::array<uint16_t, 16> rowBytes;
  std::array<uint8_t, 16> rows;
};

/// Whatever lies outside its shape is zero.
struct Tile {
  int rows, rowBytes;
  std::array<std::array<uint8_t, kMostRowBytes>, kMostRows> data;
};

class TileUnit {
public:
  void configure(const Config &config);
  void release() { *this = {}; }
  void zero(int number);
  /// Loads or stores a tile.
  void move(const Instruction &instruction);
  void dot(const Instruction &instruction);

private:
  Tile &getTile(int number);
  /// Returns a tile whose rows must be whole words.
  Tile &getTileOfWords(int number);

  bool isConfigured;
  int startRow;
  std::array<Tile, kNumTiles> tiles;
};
} // namespace

static void require(bool condition, const char *fault) {
  if (condition)
    return;
  std::fprintf(stderr, "AMX fault: %s\n", fault);
  std::abort();
}

void TileUnit::configure(const Config &config) {
  require(config.palette <= 1, "the palette is unknown");
  release();
  if (config.palette == 0)
    return;
  require(config.reserved == decltype(config.reserved){},
          "a reserved byte is set");
  for (int number = 0; number < std::ssize(config.rows); ++number) {
    int rows = config.rows[number], rowBytes = config.rowBytes[number];
    if (number >= kNumTiles) {
      require(rows == 0 && rowBytes == 0, "a reserved byte is set");
      continue;
    }
    require(rows <= kMostRows && rowBytes <= kMostRowBytes,
            "a tile is too large");
    require((rows == 0) == (rowBytes == 0),
            "a tile has only rows or only columns");
    tiles[number].rows = rows;
    tiles[number].rowBytes = rowBytes;
  }
  isConfigured = true;
  startRow = config.startRow;
}

Tile &TileUnit::getTile(int number) {
  require(isConfigured, "this thread has no configuration");
  require(number < kNumTiles && tiles[number].rows != 0,
          "the configuration lacks a tile");
  return tiles[number];
}

Tile &TileUnit::getTileOfWords(int number) {
  Tile &tile = getTile(number);
  require(tile.rowBytes % 4 == 0, "a row is not a multiple of four bytes");
  return tile;
}

void TileUnit::zero(int number) {
  getTile(number).data = {};
  startRow = 0;
}

void TileUnit::move(const Instruction &instruction) {
  Tile &tile = getTileOfWords(instruction.tile);
  require(startRow < tile.rows, "the start row is beyond a tile");
  for (int row = startRow; row < tile.rows; ++row) {
    auto *memory = reinterpret_cast<uint8_t *>(instruction.address +
                                               row * instruction.stride);
    if (instruction.op == Instruction::Op::Load)
      std::copy_n(memory, tile.rowBytes, tile.data[row].data());
    else
      std::copy_n(tile.data[row].data(), tile.rowBytes, memory);
  }
  startRow = 0;
}

void TileUnit::dot(const Instruction &instruction) {
  Tile &sums = getTileOfWords(instruction.tile);
  const Tile &left = getTileOfWords(instruction.left);
  const Tile &right = getTileOfWords(instruction.right);
  require(&sums != &left && &sums != &right && &left != &right,
          "a dot has the same tile twice");
  require(sums.rows == left.rows && sums.rowBytes == right.rowBytes &&
              left.rowBytes == 4 * right.rows,
          "the shapes of a dot do not match");

  // Each word of `right` has four consecutive factors of one column. Columns
  // beyond the shape add zeros, and unsigned sums wrap as the hardware's do.
  constexpr int kColumns = kMostRowBytes / 4;
  std::array<std::array<int16_t, kColumns>, kMostRowBytes> factors;
  for (int depth = 0; depth < left.rowBytes; ++depth)
    for (int column = 0; column < kColumns; ++column)
      factors[depth][column] =
          static_cast<int8_t>(right.data[depth / 4][4 * column + depth % 4]);
  for (int row = 0; row < sums.rows; ++row) {
    std::array<uint32_t, kColumns> words;
    std::memcpy(words.data(), sums.data[row].data(), sizeof(words));
    for (int depth = 0; depth < left.rowBytes; ++depth)
      for (int column = 0; column < kColumns; ++column)
        words[column] += left.data[row][depth] * factors[depth][column];
    std::memcpy(sums.data[row].data(), words.data(), sizeof(words));
  }
  startRow = 0;
}

void software_amx::execute(const Instruction &instruction) {
  static thread_local TileUnit unit;
  switch (instruction.op) {
  case Instruction::Op::Configure: {
    Config config;
    std::memcpy(&config, reinterpret_cast<const void *>(instruction.address),
                sizeof(config));
    return unit.configure(config);
  }
  case Instruction::Op::Release:
    return unit.release();
  case Instruction::Op::Zero:
    return unit.zero(instruction.tile);
  case Instruction::Op::Load:
  case Instruction::Op::Store:
    return unit.move(instruction);
  case Instruction::Op::Dot:
    return unit.dot(instruction);
  }
}
