//===- Parser.cpp - From PTX text to instructions -------------------------===//
//
// It reads what LLVM prints, and leaves the checking of types to `ptxas`.
//
//===----------------------------------------------------------------------===//

#include "Fault.h"
#include "Kernel.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

namespace qtensor::softgpu {

static const Operations &getOperations() {
  static const Operations operations = [] {
    Operations result;
    for (auto add : {addArithmetic, addControl, addConversions, addTensorCores,
                     addTransfers})
      add(result);
    return result;
  }();
  return operations;
}

namespace {

class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) { advance(); }
  std::vector<Kernel> parse(int capability, int driverVersion);

private:
  struct Value {
    Slot slot;
    bool isWide = false;
  };

  void advance();
  std::string_view take();
  bool consume(std::string_view expected);
  void expect(std::string_view expected);
  [[noreturn]] void refuse(const char *problem, std::string_view subject) const;
  uint64_t parseNumber();

  void parseVersion(int driverVersion);
  void parseTarget(int capability);
  void parseSignature();
  void parseBody();
  void parseRegisters();
  void parseInstruction(std::string_view opcode, Instruction instruction);
  Value parseValue();
  Value allocate(bool isWide);
  Value getImmediate(uint64_t value);

  std::string_view rest, token;
  /// The lines of `token` and of the one before it.
  uint32_t line = 1, lastLine = 1;
  /// That of PTX, times ten.
  int version = 0;
  std::string_view sharedArray;

  Kernel kernel;
  std::unordered_map<std::string_view, Value> values;
  /// Whether the registers of a declaration such as `%r<9>` have 64 bits.
  std::unordered_map<std::string_view, bool> families;
  std::unordered_map<std::string_view, uint32_t> labels;
  std::vector<std::pair<uint32_t, std::string_view>> branches;
};

} // namespace

void Parser::advance() {
  lastLine = line;
  while (!rest.empty()) {
    if (rest.starts_with("//")) {
      rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
    } else if (std::isspace(uint8_t(rest[0]))) {
      line += rest[0] == '\n';
      rest.remove_prefix(1);
    } else {
      break;
    }
  }
  size_t size = 0;
  while (size < rest.size()) {
    char c = rest[size];
    if (std::isalnum(uint8_t(c)) || c == '.' || c == '%' || c == '_' ||
        c == '$')
      ++size;
    else if (rest.substr(size).starts_with("::"))
      size += 2;
    else
      break;
  }
  token = rest.substr(0, std::max<size_t>(size, 1));
  rest.remove_prefix(token.size());
}

std::string_view Parser::take() {
  std::string_view taken = token;
  if (taken.empty())
    refuse("nothing is left of", "the module");
  advance();
  return taken;
}

bool Parser::consume(std::string_view expected) {
  if (token != expected)
    return false;
  advance();
  return true;
}

void Parser::expect(std::string_view expected) {
  if (take() != expected)
    refuse("expected", expected);
}

void Parser::refuse(const char *problem, std::string_view subject) const {
  fail(InvalidPTX, "%s%sPTX line %u: %s '%.*s'", kernel.name.c_str(),
       kernel.name.empty() ? "" : ", ", lastLine, problem, int(subject.size()),
       subject.data());
}

/// Returns the bits of an integer, or of a float in hexadecimal.
uint64_t Parser::parseNumber() {
  bool isNegative = consume("-");
  std::string_view word = take(), digits = word;
  bool isHex = word.starts_with("0x") || word.starts_with("0f") ||
               word.starts_with("0d");
  digits.remove_prefix(isHex ? 2 : 0);
  digits.remove_suffix(digits.ends_with('U'));
  uint64_t value;
  const char *end = digits.data() + digits.size();
  auto result = std::from_chars(digits.data(), end, value, isHex ? 16 : 10);
  if (result.ec != std::errc() || result.ptr != end)
    refuse("expected a number, not", word);
  return isNegative ? -value : value;
}

Parser::Value Parser::allocate(bool isWide) {
  Value value = {kernel.numRows, isWide};
  kernel.numRows += isWide ? 2 : 1;
  return value;
}

Parser::Value Parser::getImmediate(uint64_t value) {
  auto [place, isNew] = kernel.immediates.try_emplace(value);
  if (isNew)
    place->second = allocate(/*isWide=*/true).slot;
  return {place->second};
}

Parser::Value Parser::parseValue() {
  if (token == "-" || (!token.empty() && std::isdigit(uint8_t(token[0]))))
    return getImmediate(parseNumber());
  std::string_view name = take();
  if (auto known = values.find(name); known != values.end())
    return known->second;
  if (name == sharedArray)
    return getImmediate(kSharedBase);
  auto family =
      families.find(name.substr(0, name.find_last_not_of("0123456789") + 1));
  if (family == families.end())
    refuse("unknown name", name);
  return values[name] = allocate(family->second);
}

void Parser::parseRegisters() {
  bool isWide = take().ends_with("64");
  do {
    std::string_view name = take();
    if (consume("<")) {
      families[name] = isWide;
      parseNumber();
      expect(">");
    } else {
      values[name] = allocate(isWide);
    }
  } while (consume(","));
  expect(";");
}

/// Drops the modifiers that say only how to cache, or repeat the default.
static std::string dropHints(std::string_view opcode) {
  std::string result(opcode);
  if (opcode.find("::") == opcode.npos)
    return result;
  for (std::string_view hint :
       {"::cta", ".L1::no_allocate", ".L2::64B", ".L2::128B", ".L2::256B"})
    if (size_t place = result.find(hint); place != result.npos)
      result.erase(place, hint.size());
  return result;
}

/// `instruction` has its guard and its line already.
void Parser::parseInstruction(std::string_view opcode,
                              Instruction instruction) {
  std::string name = dropHints(opcode);
  if (name.starts_with("mov.") && token == "{")
    name += ".unpack";
  else if (name.starts_with("mov.") &&
           rest.substr(0, rest.find(';')).find('{') != rest.npos)
    name += ".pack";
  auto known = getOperations().find(name);
  if (known == getOperations().end())
    refuse("unknown or inexact instruction", opcode);
  const Operation &operation = known->second;

  if (operation.kind == Kind::Branch)
    branches.emplace_back(kernel.instructions.size(), take());
  std::vector<Value> operands;
  while (!consume(";")) {
    if (consume("[")) {
      operands.push_back(parseValue());
      operands.push_back(getImmediate(consume("+") ? parseNumber() : 0));
      expect("]");
    } else if (!consume(",") && !consume("{") && !consume("}")) {
      operands.push_back(parseValue());
    }
  }
  // Without a source size, a `cp.async` reads all that it writes.
  if (name.starts_with("cp.async.c") && operands.size() == 5)
    operands.push_back(operands.back());
  if (operands.size() != operation.numOperands)
    refuse("unsupported operands for", opcode);

  auto append = [&](const Operation &operation, std::vector<Slot> slots) {
    Instruction &added = kernel.instructions.emplace_back(instruction);
    added.run = operation.run;
    added.operands = std::move(slots);
    added.variant = operation.variant;
    added.kind = operation.kind;
  };
  std::vector<Slot> slots(operands.size());
  std::ranges::transform(operands, slots.begin(), &Value::slot);
  append(operation, std::move(slots));
  for (unsigned i = 0; i < operation.numNarrowResults; ++i)
    if (operands[i].isWide)
      append(getOperations().at(operation.isSigned ? "cvt.s64.s32"
                                                   : "cvt.u64.u32"),
             {operands[i].slot, operands[i].slot});
}

void Parser::parseSignature() {
  kernel.name = take();
  kernel.numRows = FirstParameter;
  values = {{"%tid.x", {ThreadIndex}},
            {"%laneid", {LaneIndex}},
            {"%ctaid.x", {BlockIndex}},
            {"%ntid.x", {BlockSize}},
            {"%nctaid.x", {GridSize}}};
  expect("(");
  while (!consume(")")) {
    expect(".param");
    if (std::string_view type = take(); !type.ends_with("64"))
      refuse("unsupported type of parameter", type);
    while (token.starts_with('.'))
      if (take() == ".align")
        parseNumber();
    values[take()] = allocate(/*isWide=*/true);
    ++kernel.numParameters;
    consume(",");
  }
  if (kernel.numParameters * sizeof(uint64_t) > (version < 81 ? 4352 : 32764))
    refuse("too much parameter space in", kernel.name);
  values["_"] = allocate(/*isWide=*/true);

  while (!consume("{")) {
    std::string_view directive = take();
    uint64_t product = parseNumber();
    while (consume(","))
      product *= parseNumber();
    if (directive == ".maxntid")
      kernel.maxThreads = std::min<uint64_t>(kernel.maxThreads, product);
    else if (directive == ".reqntid")
      kernel.requiredThreads = product;
    else if (directive != ".minnctapersm" && directive != ".maxnreg")
      refuse("unknown directive", directive);
  }
}

void Parser::parseBody() {
  families.clear();
  labels.clear();
  branches.clear();
  for (unsigned depth = 1; depth > 0;) {
    Instruction instruction = {};
    instruction.line = line;
    if (consume("@")) {
      instruction.isGuarded = true;
      instruction.isGuardNegated = consume("!");
      instruction.guard = parseValue().slot;
    }
    std::string_view word = take();
    if (word == "{" || word == "}")
      depth += word == "{" ? 1 : -1;
    else if (word == ".reg")
      parseRegisters();
    else if (word == ".pragma")
      while (take() != ";")
        continue;
    else if (consume(":"))
      labels[word] = kernel.instructions.size();
    else
      parseInstruction(word, std::move(instruction));
  }
  // The end of the body is a `ret`, and the spare row keeps a 64-bit access to
  // the last register in bounds.
  kernel.instructions.push_back(
      {getOperations().at("ret").run, {}, 0, lastLine, Kind::Plain});
  ++kernel.numRows;
  for (auto [index, label] : branches) {
    if (!labels.contains(label))
      refuse("unknown label", label);
    kernel.instructions[index].variant = labels[label];
  }
}

void Parser::parseVersion(int driverVersion) {
  std::string_view text = take();
  if (text.size() != 3 || text[1] != '.')
    refuse("expected a version, not", text);
  int major = text[0] - '0', minor = text[2] - '0';
  version = 10 * major + minor;
  // PTX 8.4 came with CUDA 12.4, and so on.
  if (1000 * (major + 4) + 10 * minor > driverVersion)
    fail(UnsupportedPTXVersion, "unsupported .version %d.%d", major, minor);
}

void Parser::parseTarget(int capability) {
  std::string_view target = take();
  int needed = 0;
  if (target.starts_with("sm_"))
    std::from_chars(target.data() + 3, target.data() + target.size(), needed);
  if (!needed || capability < needed ||
      (target.ends_with('a') && capability != needed))
    refuse("the device cannot run", target);
}

std::vector<Kernel> Parser::parse(int capability, int driverVersion) {
  std::vector<Kernel> kernels;
  expect(".version");
  parseVersion(driverVersion);
  expect(".target");
  parseTarget(capability);
  expect(".address_size");
  expect("64");
  while (!token.empty()) {
    std::string_view directive = take();
    if (directive == ".extern" && consume(".shared")) {
      expect(".align");
      parseNumber();
      expect(".b8");
      sharedArray = take();
      for (const char *expected : {"[", "]", ";"})
        expect(expected);
    } else if (directive == ".entry") {
      parseSignature();
      parseBody();
      kernels.push_back(std::exchange(kernel, {}));
    } else if (directive != ".visible") {
      refuse("unknown directive", directive);
    }
  }
  return kernels;
}

std::vector<Kernel> parseModule(std::string_view ptx, int capability,
                                int driverVersion) {
  return Parser(ptx).parse(capability, driverVersion);
}

} // namespace qtensor::softgpu
