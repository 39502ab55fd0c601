//===- ReportTable.cpp - A report as a short table ------------------------===//

#include "qtensor/Compiler/Report.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <map>

using namespace mlir;
using namespace mlir::qtensor;

static constexpr size_t kPageWidth = 100;
static constexpr size_t kGap = 2;
static constexpr size_t kMaxLines = 24;

//===----------------------------------------------------------------------===//
// Text
//===----------------------------------------------------------------------===//

static bool continuesCharacter(char byte) { return (byte & 0xC0) == 0x80; }

static size_t getWidth(StringRef text) {
  return text.size() - llvm::count_if(text, continuesCharacter);
}

/// Drops characters from `text`. The end of a module's path says the most, and
/// its start tells an encoder from a decoder.
static std::string shorten(StringRef text, size_t width) {
  if (getWidth(text) <= width)
    return text.str();
  StringRef dots = "...";
  size_t front = width / 5, back = width - front - dots.size();
  while (front > 0 && continuesCharacter(text[front]))
    --front;
  return (text.take_front(front) + dots +
          text.take_back(back).drop_while(continuesCharacter))
      .str();
}

/// Breaks `text` into lines at its spaces.
static std::string wrap(StringRef text) {
  std::string lines;
  while (text.size() > kPageWidth) {
    StringRef line = text.take_front(kPageWidth + 1).rsplit(' ').first;
    lines += line.str() + "\n";
    text = text.drop_front(line.size()).ltrim();
  }
  return lines + text.str() + "\n";
}

/// Returns text such as "1.5 MB", for the unit "B".
static std::string formatAmount(double amount, StringRef unit = "") {
  if (amount == 0)
    return "-";
  if (amount < 1000)
    return StringRef(llvm::formatv("{0:F0} {1}", amount, unit).str())
        .rtrim()
        .str();
  StringRef prefixes = "kMGTPE";
  for (amount /= 1000; amount >= 999.95 && prefixes.size() > 1; amount /= 1000)
    prefixes = prefixes.drop_front();
  return llvm::formatv("{0:F1} {1}{2}", amount, prefixes.take_front(), unit);
}

//===----------------------------------------------------------------------===//
// Lines
//===----------------------------------------------------------------------===//

namespace {
/// One or more rows, added up. It has the text that they all share.
struct Line {
  void add(const Line &other);
  bool isFloatLayer() const { return row.hasWeights && !row.isInteger; }

  ReportRow row;
  double seconds = 0;
  double limit = 0;
  size_t count = 0;
};
} // namespace

void Line::add(const Line &other) {
  if (count == 0) {
    *this = other;
    return;
  }
  for (std::string ReportRow::*text :
       {&ReportRow::ops, &ReportRow::bits, &ReportRow::briefEps})
    if (row.*text != other.row.*text)
      row.*text = "various";
  row.weightBytes += other.row.weightBytes;
  row.multiplies += other.row.multiplies;
  row.integerMultiplies += other.row.integerMultiplies;
  seconds += other.seconds;
  limit += other.limit;
  count += other.count;
}

/// Returns a line that has only `label` and the amounts of `lines`.
static Line addUp(std::string label, ArrayRef<Line> lines) {
  Line sum;
  for (const Line &line : lines)
    sum.add(line);
  ReportRow &row = sum.row;
  row.module = std::move(label);
  row.ops = row.precision = row.bits = row.briefEps = "";
  row.reason = row.slowReason = "";
  return sum;
}

/// Turns "layers.3.fc1" into "layers.*.fc1".
static std::string getPattern(StringRef module) {
  SmallVector<StringRef> parts;
  for (StringRef part : llvm::split(module, '.'))
    parts.push_back(llvm::all_of(part, llvm::isDigit) ? "*" : part);
  return module.empty() ? "" : llvm::join(parts, ".");
}

/// Joins the modules that repeat from block to block, and were compiled alike.
static std::vector<Line> joinRepeats(ArrayRef<Line> lines) {
  using Key = std::tuple<std::string, std::string, std::string, std::string>;
  llvm::MapVector<Key, Line, std::map<Key, unsigned>> groups;
  for (const Line &line : lines)
    groups[{getPattern(line.row.module), line.row.precision, line.row.reason,
            line.row.slowReason}]
        .add(line);
  std::vector<Line> joined;
  for (auto &[key, line] : groups) {
    if (line.count > 1)
      line.row.module = llvm::formatv("{0} ({1})", get<0>(key), line.count);
    joined.push_back(line);
  }
  return joined;
}

/// Keeps the float or slow layers and the lines with the largest shares of
/// `total`, in their order, and adds up the others.
static std::vector<Line> keepLargest(ArrayRef<Line> lines, const Line &total) {
  auto getShare = [](double part, double whole) {
    return whole > 0 ? part / whole : 0;
  };
  auto getRank = [&](size_t index) {
    const Line &line = lines[index];
    return std::pair(
        line.isFloatLayer() || !line.row.slowReason.empty(),
        std::max({getShare(line.seconds, total.seconds),
                  getShare(line.row.multiplies, total.row.multiplies),
                  getShare(static_cast<double>(line.row.weightBytes),
                           static_cast<double>(total.row.weightBytes))}));
  };
  auto order = llvm::to_vector(llvm::seq(lines.size()));
  llvm::stable_sort(
      order, [&](size_t a, size_t b) { return getRank(a) > getRank(b); });
  ArrayRef<size_t> largest = ArrayRef(order).take_front(kMaxLines - 1);

  std::vector<Line> kept, others;
  for (auto [index, line] : llvm::enumerate(lines))
    (llvm::is_contained(largest, index) ? kept : others).push_back(line);
  Line &rest = kept.emplace_back(addUp("", others));
  rest.row.module = llvm::formatv("{0} other modules", rest.count);
  return kept;
}

//===----------------------------------------------------------------------===//
// Columns
//===----------------------------------------------------------------------===//

namespace {
struct Column {
  size_t getWidth() const {
    return *llvm::max_element(llvm::map_to_vector(cells, ::getWidth));
  }

  /// The first is the title.
  std::vector<std::string> cells;
  bool isNumeric = false;
};
} // namespace

static size_t getTableWidth(ArrayRef<Column> columns) {
  size_t width = kGap * (columns.size() - 1);
  for (const Column &column : columns)
    width += column.getWidth();
  return width;
}

/// Drops the columns of details, and then shortens the names, until all fits.
static void fitToPage(std::vector<Column> &columns) {
  for (StringRef title : {"ops", "bits", "eps"})
    if (getTableWidth(columns) > kPageWidth)
      llvm::erase_if(columns, [&](const Column &column) {
        return column.cells.front() == title;
      });
  constexpr size_t kMinNameWidth = 12;
  size_t taken = getTableWidth(ArrayRef(columns).drop_front()) + kGap;
  size_t room = kPageWidth - std::min(taken, kPageWidth - kMinNameWidth);
  for (std::string &name : columns.front().cells)
    name = shorten(name, room);
}

static std::string formatColumns(ArrayRef<Column> columns) {
  std::vector<std::string> lines(columns.front().cells.size());
  for (const Column &column : columns) {
    size_t width = column.getWidth();
    for (auto [line, cell] : llvm::zip_equal(lines, column.cells)) {
      std::string padding(width - getWidth(cell), ' ');
      line += column.isNumeric ? padding + cell : cell + padding;
      line.append(kGap, ' ');
    }
  }
  std::string table;
  for (StringRef line : lines)
    table += line.rtrim().str() + "\n";
  return table;
}

static std::string formatName(const Line &line) {
  // A name may hold anything, such as a terminal's control codes.
  std::string name = line.row.module;
  std::ranges::replace_if(
      name, [](char c) { return llvm::isASCII(c) && !llvm::isPrint(c); }, '?');
  return name.empty() ? "(model)" : name;
}

/// Several kinds of product are shown by the types of their sums.
static std::string formatPrecision(const Line &line) {
  StringRef precision = line.row.precision;
  if (!precision.contains(','))
    return precision.str();
  SetVector<StringRef> sums;
  for (StringRef product : llvm::split(precision, ", "))
    sums.insert(product.rsplit(' ').second);
  return "sums in " + llvm::join(sums, ", ");
}

/// Returns the table, and under it each reason once.
static std::string formatLines(ArrayRef<Line> lines, bool hasTimes,
                               bool hasLimits) {
  std::vector<Column> columns;
  auto addText = [&](StringRef title, auto getCell) {
    std::vector<std::string> &cells = columns.emplace_back().cells;
    cells.push_back(title.str());
    llvm::append_range(cells, llvm::map_range(lines, getCell));
  };
  auto addNumbers = [&](StringRef title, auto getCell) {
    addText(title, getCell);
    columns.back().isNumeric = true;
  };
  auto addTimes = [&](StringRef title, double Line::*time) {
    addNumbers(title, [&](const Line &line) {
      return llvm::formatv("{0:F3}", line.*time * 1000).str();
    });
  };

  addText("module", formatName);
  addText("ops", [](const Line &line) { return line.row.ops; });
  addText("precision", formatPrecision);
  addText("bits", [](const Line &line) { return line.row.bits; });
  addText("eps", [](const Line &line) { return line.row.briefEps; });
  addNumbers("weights", [](const Line &line) {
    return formatAmount(static_cast<double>(line.row.weightBytes), "B");
  });
  addNumbers("multiplies", [](const Line &line) {
    return formatAmount(line.row.multiplies);
  });
  if (hasTimes)
    addTimes("ms", &Line::seconds);
  if (hasLimits)
    addTimes("limit", &Line::limit);

  // Each reason has the mark of its note.
  std::string notes;
  size_t numNotes = 0;
  auto addReasons = [&](StringRef title, std::string ReportRow::*field,
                        StringRef opening) {
    DenseMap<StringRef, std::string> marks;
    for (const Line &line : lines) {
      const std::string &reason = line.row.*field;
      if (reason.empty() || marks.contains(reason))
        continue;
      marks[reason] = llvm::formatv("[{0}]", ++numNotes);
      notes += wrap(
          llvm::formatv("{0} {1} because {2}.", marks[reason], opening, reason)
              .str());
    }
    if (!marks.empty())
      addText(title,
              [&](const Line &line) { return marks.lookup(line.row.*field); });
  };
  addReasons("float", &ReportRow::reason, "In float");
  addReasons("slow", &ReportRow::slowReason, "On no matrix instruction");

  fitToPage(columns);
  return formatColumns(columns) + "\n" + notes;
}

static std::string summarize(ArrayRef<ReportRow> rows, const ReportRow &total) {
  auto layers = llvm::make_filter_range(
      rows, [](const ReportRow &row) { return row.hasWeights; });
  std::string text;
  if (total.multiplies > 0) {
    // Rounding down keeps 100% for a model that has no float product at all.
    double share = total.integerMultiplies / total.multiplies;
    text = llvm::formatv(
        "In integers: {0} of {1} modules with weights, and {2:F1}% of the "
        "multiplies.\n",
        llvm::count_if(layers, std::mem_fn(&ReportRow::isInteger)),
        llvm::range_size(layers), std::floor(share * 1000) / 10);
  }
  if (llvm::any_of(rows, std::mem_fn(&ReportRow::isCountedAtBounds)))
    text += "Multiplies are counted with each dynamic size at its bound.\n";
  if (llvm::any_of(rows, std::mem_fn(&ReportRow::couplesRows)))
    text += "A step that is chosen at run time couples the rows of a batch.\n";
  return text;
}

std::string qtensor::formatReport(ArrayRef<ReportRow> rows,
                                  ArrayRef<double> seconds,
                                  ArrayRef<double> limits) {
  std::vector<Line> lines;
  for (auto [index, row] : llvm::enumerate(rows))
    lines.push_back({row, seconds.empty() ? 0 : seconds[index],
                     limits.empty() ? 0 : limits[index], /*count=*/1});
  Line total = addUp("total", lines);
  if (lines.size() > kMaxLines)
    lines = joinRepeats(lines);
  if (lines.size() > kMaxLines)
    lines = keepLargest(lines, total);
  lines.push_back(total);
  return formatLines(lines, !seconds.empty(), !limits.empty()) +
         summarize(rows, total.row);
}
