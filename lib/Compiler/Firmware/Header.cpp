//===- Header.cpp - What firmware tells its callers -----------------------===//

#include "Header.h"

#include "qtensor/Codegen/FirmwareTarget.h"
#include "qtensor/Support/CSyntax.h"

#include <format>

using namespace mlir;
using namespace mlir::qtensor;

SmallVector<int64_t> FirmwareInterface::placeTestOutputs(size_t entry) const {
  SmallVector<int64_t> offsets{footprint.arena};
  for (const Coding &output : entries[entry].outputs)
    offsets.push_back(static_cast<int64_t>(
        llvm::alignTo(offsets.back() + getCodingBytes(output),
                      FirmwareTarget::kArenaAlignment)));
  return offsets;
}

/// Returns a literal that a macro can expand to anywhere.
template <typename Number>
static std::string spellLiteral(Number value) {
  return value < 0 ? std::format("({})", value) : std::format("{}", value);
}

template <typename Range>
static std::string spellList(const Range &numbers) {
  std::string text;
  for (auto [index, number] : llvm::enumerate(numbers))
    text += std::format("{}{}",
                        index == 0  ? ""
                        : index % 4 ? ", "
                                    : ", \\\n  ",
                        number);
  // C has no empty list, so a single number has one axis.
  return "{" + (text.empty() ? "1" : text) + "}";
}

/// Prints the type and the macros of a tensor, and returns its parameter.
static std::string printTensor(raw_ostream &os, const std::string &prefix,
                               const std::string &name, const Coding &coding) {
  auto define = [&](StringRef suffix, const std::string &value) {
    os << "#define " << StringRef(prefix + name).upper() << '_' << suffix << ' '
       << value << '\n';
  };
  if (!coding.label.empty())
    os << "/* " << escapeForCComment(coding.label) << " */\n";
  os << "typedef " << getCTypeName(coding.dtype) << ' ' << prefix << name
     << "_t;\n";
  define("SHAPE", spellList(coding.shape));
  define("COUNT", std::to_string(ShapedType::getNumElements(coding.shape)));
  NDArray both = coding.step + coding.zeroPoint;
  if (both.size() == 1) {
    define("STEP", std::format("{:#}", coding.step.getValues().front()));
    // Adding zero drops the sign of a zero.
    define("ZERO_POINT",
           spellLiteral(coding.zeroPoint.getValues().front() + 0.0));
  } else {
    os << "/* Each channel has its own. These are arrays of CHANNEL_SHAPE. "
          "*/\n";
    define("CHANNEL_SHAPE", spellList(both.getShape()));
    define("STEPS",
           spellList(coding.step.broadcastTo(both.getShape()).getValues()));
    define(
        "ZERO_POINTS",
        spellList(coding.zeroPoint.broadcastTo(both.getShape()).getValues()));
  }
  define("MIN", spellLiteral(coding.low));
  define("MAX", spellLiteral(coding.high));
  os << '\n';
  return prefix + name + "_t *" + name;
}

static void printEntry(raw_ostream &os, const FirmwareInterface &interface,
                       size_t index) {
  const EntryCodings &entry = interface.entries[index];
  std::string prefix =
      (index == 0 ? interface.name : interface.getFunctionName(index)) + "_";
  std::string parameters = "void *arena";
  for (auto [number, input] : llvm::enumerate(entry.inputs))
    parameters +=
        ",\n    const " +
        printTensor(os, prefix, std::format("input{}", number), input);
  for (auto [number, output] : llvm::enumerate(entry.outputs))
    parameters +=
        ",\n    " +
        printTensor(os, prefix, std::format("output{}", number), output);
  os << "/* Returns 0, or the number of a check that has failed. */\nint32_t "
     << interface.getFunctionName(index) << "(\n    " << parameters << ");\n\n";
}

std::string qtensor::writeHeader(const FirmwareInterface &interface) {
  const Footprint &footprint = interface.footprint;
  int64_t testBytes = 0;
  for (size_t entry : llvm::seq(interface.entries.size()))
    testBytes = std::max(testBytes, interface.placeTestOutputs(entry).back());
  std::string text = std::format(
      R"(/* Written by qtensor for {2}.
 *
 * Tensors are dense and row-major, and must not overlap each other or the
 * arena. A code stands for STEP * (code - ZERO_POINT). The code of a value is
 * value / STEP + ZERO_POINT, rounded to the nearest, and clamped to MIN and MAX.
 */

#ifndef QTENSOR_MODEL_{0}_H
#define QTENSOR_MODEL_{0}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {1}_ARENA_BYTES {3}
#define {1}_ARENA_ALIGNMENT {4}
/* So many bytes at the start of the arena must be kept between calls. */
#define {1}_STATE_BYTES {5}
#define {1}_STACK_BYTES {6}
#define {1}_SELF_TEST_BYTES {7}

/* Gives the state its first value. Call it before the first run. */
void {0}_reset(void *arena);

/* Is in {0}_test.c, and takes SELF_TEST_BYTES that are aligned like an arena.
 * Returns 0, or 1 plus the index of the first output that is wrong. */
int32_t {0}_self_test(void *memory);

)",
      interface.name, StringRef(interface.name).upper(), interface.target.str(),
      footprint.arena, FirmwareTarget::kArenaAlignment, footprint.state,
      footprint.stack, testBytes);
  llvm::raw_string_ostream os(text);
  for (size_t entry : llvm::seq(interface.entries.size()))
    printEntry(os, interface, entry);
  for (auto [index, message] : llvm::enumerate(interface.checks))
    os << "/* Check " << index + 1 << ": " << escapeForCComment(message)
       << " */\n";
  os << "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
  return text;
}
