//===- Arithmetic.cpp - Integer and float instructions --------------------===//

#include "Lanewise.h"

#include <algorithm>
#include <cmath>

namespace qtensor::softgpu {

using U32 = uint32_t;
using U64 = uint64_t;

/// Gives `operation` to `name` with each of `suffixes`.
static void add(Operations &operations, std::string_view name,
                std::span<const std::string> suffixes, Operation operation) {
  for (const std::string &suffix : suffixes)
    operations[std::string(name) + suffix] = operation;
}

/// Bit 0 of the variant says to use the carry, and bit 1 to set it.
template <typename T, bool Subtracts>
static void addWithCarry(Warp &warp, const Instruction &instruction) {
  bool reads = instruction.variant & 1, writes = instruction.variant & 2;
  warp.forEachActive([&](unsigned lane) {
    unsigned __int128 a = getLane<T>(warp.get(instruction, 1), lane),
                      b = getLane<T>(warp.get(instruction, 2), lane);
    U32 &carry = warp.rows[Carry].lanes[lane];
    b += reads & carry;
    auto result = Subtracts ? a - b : a + b;
    setLane(warp.rows + instruction.operands[0], lane, T(result));
    if (writes)
      carry = result >> 8 * sizeof(T) & 1;
  });
}

/// Adds those whose low bits depend only on the operands' low bits, so that one
/// handler serves both signs and all narrower types.
template <typename T>
static void addWrapping(Operations &operations,
                        const std::vector<std::string> &types) {
  auto define = [&](const char *name, Operation operation) {
    add(operations, name, types, operation);
  };
  define("add", lanewise([](T a, T b) { return a + b; }));
  define("sub", lanewise([](T a, T b) { return a - b; }));
  define("mul.lo", lanewise([](T a, T b) { return a * b; }));
  define("mad.lo", lanewise([](T a, T b, T c) { return a * b + c; }));
  define("neg", lanewise([](T a) { return -a; }));
  define("and", lanewise([](T a, T b) { return a & b; }));
  define("or", lanewise([](T a, T b) { return a | b; }));
  define("xor", lanewise([](T a, T b) { return a ^ b; }));
  define("not", lanewise([](T a) { return ~a; }));
  define("shl",
         lanewise([](T a, U32 n) { return n < 8 * sizeof(T) ? a << n : 0; }));
  for (auto [name, variant] : {std::pair{"c", 1u}, {".cc", 2u}, {"c.cc", 3u}}) {
    add(operations, std::string("add") + name, types,
        {addWithCarry<T, false>, 3, Kind::Plain, variant});
    add(operations, std::string("sub") + name, types,
        {addWithCarry<T, true>, 3, Kind::Plain, variant});
  }

  Operation move = lanewise([](T a) { return a; });
  move.kind = sizeof(T) == 4 ? Kind::Move : Kind::Plain;
  Operation select = lanewise([](T a, T b, U32 p) { return p & 1 ? a : b; });
  define("mov", move);
  define("selp", select);
  operations["mov" + getSuffix<T>('f')] = move;
  operations["selp" + getSuffix<T>('f')] = select;

  std::string bits = getSuffix<T>('b');
  operations["popc" + bits] = lanewise([](T a) { return std::popcount(a); });
  operations["clz" + bits] = lanewise([](T a) { return std::countl_zero(a); });
  operations["bfi" + bits] =
      lanewise([](T a, T b, uint8_t start, uint8_t length) {
        T ones = length < 8 * sizeof(T) ? (T(1) << length) - 1 : ~T(0);
        return start < 8 * sizeof(T)
                   ? (b & ~(ones << start)) | (a & ones) << start
                   : b;
      });
}

/// A comparison's variant is the set of relations for which it holds.
template <typename T>
static void addComparisons(Operations &operations) {
  enum : U32 { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
  auto define = [&](const std::string &name, U32 relations) {
    operations["setp." + name + getSuffix<T>()] = lanewise(
        [](Variant holds, T a, T b) -> U32 {
          U32 relation = a < b    ? Less
                         : a == b ? Equal
                         : a > b  ? Greater
                                  : Unordered;
          return (holds.value & relation) != 0;
        },
        relations);
  };
  U32 relations = 0;
  for (std::string name : {"lt", "eq", "le", "gt", "ne", "ge"}) {
    define(name, ++relations);
    if (std::is_floating_point_v<T>)
      define(name + "u", relations | Unordered);
  }
  if (std::is_floating_point_v<T>) {
    define("num", Less | Equal | Greater);
    define("nan", Unordered);
  }
}

/// Adds those that depend on the width and the sign. `Wide` is twice as wide.
template <typename T, typename Wide>
static void addIntegers(Operations &operations) {
  constexpr U32 kBits = 8 * sizeof(T);
  constexpr bool kIsSigned = std::is_signed_v<T>;
  using Bits = std::make_unsigned_t<T>;
  std::string type = getSuffix<T>();
  addComparisons<T>(operations);
  operations["min" + type] = lanewise([](T a, T b) { return a < b ? a : b; });
  operations["max" + type] = lanewise([](T a, T b) { return a > b ? a : b; });
  operations["mul.hi" + type] =
      lanewise([](T a, T b) -> T { return Wide(a) * b >> kBits; });
  operations["shr" + type] = lanewise([](T a, U32 n) -> T {
    return n < kBits ? a >> n : kIsSigned ? a >> (kBits - 1) : 0;
  });
  // What a division by zero gives is unspecified, but it does not trap.
  operations["div" + type] = lanewise([](T a, T b) -> T {
    return b == 0 ? -1 : kIsSigned && b == T(-1) ? -Bits(a) : a / b;
  });
  operations["rem" + type] = lanewise([](T a, T b) -> T {
    return b == 0 ? -1 : kIsSigned && b == T(-1) ? 0 : a % b;
  });
  if constexpr (kBits < 64) {
    operations["mul.wide" + type] =
        lanewise([](T a, T b) { return Wide(a) * b; });
    operations["mad.wide" + type] = lanewise(
        [](T a, T b, std::make_unsigned_t<Wide> c) { return Wide(a) * b + c; });
  }
  if constexpr (kBits > 16)
    operations["bfe" + type] =
        lanewise([](T a, uint8_t start, uint8_t length) -> T {
          if (length == 0 || (!kIsSigned && start >= kBits))
            return 0;
          U32 first = std::min<U32>(start, kBits - 1);
          U32 end = std::min<U32>(start + length, 8 * sizeof(T));
          return T(Bits(a) << (kBits - end)) >> (kBits - end + first);
        });
  if constexpr (kIsSigned)
    operations["abs" + type] =
        lanewise([](T a) -> T { return a < 0 ? -Bits(a) : a; });
  else
    for (std::string name : {"shr", "setp.eq", "setp.ne"})
      operations[name + getSuffix<T>('b')] = operations[name + type];
}

template <typename T>
static void addPairs(Operations &operations) {
  std::string type = getSuffix<T>() + "x2";
  auto define = [&]<typename Function>(const char *name, Function) {
    operations[name + type] = lanewise([](U32 a, U32 b) {
      return U32(uint16_t(Function()(a, b))) | U32(Function()(a >> 16, b >> 16))
                                                   << 16;
    });
  };
  define("add", [](T a, T b) { return a + b; });
  define("min", [](T a, T b) { return a < b ? a : b; });
  define("max", [](T a, T b) { return a > b ? a : b; });
}

template <typename A, typename B>
static Operation getDotProduct() {
  return lanewise([](U32 a, U32 b, U32 sum) {
    for (unsigned shift = 0; shift < 32; shift += 8)
      sum += A(a >> shift) * B(b >> shift);
    return sum;
  });
}

static void addBitShuffles(Operations &operations) {
  operations["prmt.b32"] = lanewise([](U32 a, U32 b, U32 selectors) {
    U32 result = 0;
    for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
      U32 byte = (selectors & 4 ? b : a) >> 8 * (selectors & 3) & 0xFF;
      result |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
  });
  operations["lop3.b32"] = lanewise([](U32 a, U32 b, U32 c, U32 table) {
    U32 result = 0;
    for (unsigned i = 0; i < 8; ++i)
      result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) &
                (i & 1 ? c : ~c);
    return result;
  });
  for (U32 wraps : {0, 1}) {
    std::string mode = wraps ? ".wrap.b32" : ".clamp.b32";
    operations["shf.l" + mode] = lanewise(
        [](Variant wraps, U32 a, U32 b, U32 n) -> U32 {
          return (U64(b) << 32 | a)
                     << (wraps.value ? n % 32 : std::min(n, 32u)) >>
                 32;
        },
        wraps);
    operations["shf.r" + mode] = lanewise(
        [](Variant wraps, U32 a, U32 b, U32 n) -> U32 {
          return (U64(b) << 32 | a) >>
                 (wraps.value ? n % 32 : std::min(n, 32u));
        },
        wraps);
  }

  // The parser gives these names to a `mov` with braces.
  operations["mov.b32.pack"] =
      lanewise([](uint16_t a, U32 b) { return b << 16 | a; });
  operations["mov.b64.pack"] =
      lanewise([](U32 a, U32 b) { return U64(b) << 32 | a; });
  operations["mov.b32.unpack"] = {
      [](Warp &warp, const Instruction &instruction) {
        Row row = *warp.get(instruction, 2);
        warp.set(instruction.operands[0], row);
        for (U32 &value : row.lanes)
          value >>= 16;
        warp.set(instruction.operands[1], row);
      },
      3};
  operations["mov.b64.unpack"] = {
      [](Warp &warp, const Instruction &instruction) {
        for (unsigned i = 0; i < 2; ++i)
          warp.set(instruction.operands[i], warp.get(instruction, 2)[i]);
      },
      3};
}

/// `min` or `max`, for which -0 is less than +0. The variant says whether one
/// NaN makes the result NaN, or is ignored.
template <typename T, bool IsMax>
static T getExtreme(Variant keepsNaN, T a, T b) {
  if (a != a || b != b)
    return canonicalize(keepsNaN.value ? a + b : a != a ? b : a);
  return (a == b ? std::signbit(a) : a < b) == IsMax ? b : a;
}

/// An `add`, `sub` or `mul` without ".rn" is left out, since it may be fused.
template <typename T>
static void addFloats(Operations &operations) {
  auto define = [&](const char *name, Operation operation) {
    operations[name + getSuffix<T>()] = operation;
  };
  addComparisons<T>(operations);
  define("add.rn", lanewise([](T a, T b) { return canonicalize(a + b); }));
  define("sub.rn", lanewise([](T a, T b) { return canonicalize(a - b); }));
  define("mul.rn", lanewise([](T a, T b) { return canonicalize(a * b); }));
  define("div.rn", lanewise([](T a, T b) { return canonicalize(a / b); }));
  define("rcp.rn", lanewise([](T a) { return canonicalize(1 / a); }));
  define("fma.rn", lanewise([](T a, T b, T c) {
           return canonicalize(std::fma(a, b, c));
         }));
  define("sqrt.rn", lanewise([](T a) { return canonicalize(std::sqrt(a)); }));
  define("abs", lanewise([](T a) { return canonicalize(std::abs(a)); }));
  define("neg", lanewise([](T a) { return canonicalize(-a); }));
  define("copysign", lanewise([](T a, T b) { return std::copysign(b, a); }));
  auto min = [](Variant v, T a, T b) { return getExtreme<T, false>(v, a, b); };
  auto max = [](Variant v, T a, T b) { return getExtreme<T, true>(v, a, b); };
  define("min", lanewise(min));
  define("max", lanewise(max));
  if (sizeof(T) == 4) {
    define("min.NaN", lanewise(min, true));
    define("max.NaN", lanewise(max, true));
  }
}

void addArithmetic(Operations &operations) {
  addWrapping<U32>(operations,
                   {".pred", ".b16", ".u16", ".s16", ".b32", ".u32", ".s32"});
  addWrapping<U64>(operations, {".b64", ".u64", ".s64"});
  operations["cvta.global.u64"] = operations["cvta.to.global.u64"] =
      operations["mov.u64"];
  addIntegers<int16_t, int32_t>(operations);
  addIntegers<uint16_t, U32>(operations);
  addIntegers<int32_t, int64_t>(operations);
  addIntegers<U32, U64>(operations);
  addIntegers<int64_t, __int128>(operations);
  addIntegers<U64, unsigned __int128>(operations);
  addPairs<int16_t>(operations);
  addPairs<uint16_t>(operations);
  operations["dp4a.u32.u32"] = getDotProduct<uint8_t, uint8_t>();
  operations["dp4a.u32.s32"] = getDotProduct<uint8_t, int8_t>();
  operations["dp4a.s32.u32"] = getDotProduct<int8_t, uint8_t>();
  operations["dp4a.s32.s32"] = getDotProduct<int8_t, int8_t>();
  addBitShuffles(operations);
  addFloats<float>(operations);
  addFloats<double>(operations);
}

} // namespace qtensor::softgpu
