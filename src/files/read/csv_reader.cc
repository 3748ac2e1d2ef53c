#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "files/read/csv_layout.h"
#include "files/read/file_reader.h"
#include "files/read/guess.h"
#include "files/read/numbers.h"
#include "files/read/text_rows.h"

namespace caravan::files {
namespace {

using Sample = std::vector<std::vector<pg::Cell>>;  // By column.

bool AllEmpty(std::span<const pg::Cell> fields) {
  return std::ranges::all_of(fields, [](pg::Cell field) { return field.empty(); });
}

bool HasItsFields(const Record& record, const CsvLayout& layout) {
  const size_t count = layout.names.size();
  return record.width == count || (record.width > count && record.width <= layout.width &&
                                   AllEmpty(record.fields.subspan(count)));
}

/// Whether a row starts as a spreadsheet's line of sums does.
bool IsTotal(const Record& record) {
  const auto first = std::ranges::find_if_not(record.fields, &pg::Cell::empty);
  if (first == record.fields.end()) return false;
  const std::string word = ToLower(Trim(*first));
  return word == "total" || word == "totals" || word == "grand total" || word == "sum";
}

/// Whether the first row has only words, and some are above numbers, as a row of units has.
bool IsUnits(std::span<const pg::Cell> first, std::span<const pg::Cell> second) {
  int above_values = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    above_values += static_cast<int>(!first[i].empty() && IsValue(second[i]));
  }
  return above_values > 1 && std::ranges::none_of(first, IsValue);
}

/// The decimal marks that some cells have beyond doubt.
struct Marks {
  bool point = false;
  bool comma = false;

  void Add(std::span<const pg::Cell> cells) {
    constexpr size_t kEnough = 200;
    for (const pg::Cell cell : cells.first(std::min(cells.size(), kEnough))) {
      const auto mark = MarkShownBy(Trim(cell));
      if (mark && cell.find(*mark) != std::string_view::npos) (mark == '.' ? point : comma) = true;
    }
  }

  void Teach(Habits& habits) const {
    if (habits.mark_is_given || (!point && !comma)) return;
    habits.mark_is_shown = point != comma;
    habits.decimal_mark = point == comma ? std::nullopt : std::optional(point ? '.' : ',');
  }
};

/// Turns chunks of one file into batches, on any thread.
struct CsvParser {
  std::string place;
  Reading& reading;
  CsvLayout layout;
  std::vector<size_t> positions;
  std::vector<TextColumn> columns;
  bool skips_empty_rows = false;  // Those of nothing but delimiters.

  void Parse(std::span<const Chunk> chunks, const BatchHandler& handle) const {
    TextRows rows(columns, place, reading, handle);
    pg::Cells unescaped;
    for (const Chunk& chunk : chunks) {
      reading.job.ThrowIfCancelled();
      const bool is_utf8 = IsUtf8(chunk.text);
      CsvTokenizer tokenizer(chunk, layout.dialect, unescaped);
      for (Record record; tokenizer.Next(record);) {
        if (!is_utf8 && !IsUtf8(record.text)) {
          if (record.fault != Record::Fault::kNone) RequireClearEnd(record, rows);
          rows.Reject(NotUtf8(place, record.line, record.text));
        } else if (Admit(record, rows)) {
          rows.Add(record.line, record.text, [&](size_t i) { return record.fields[positions[i]]; });
        }
      }
      rows.Flush();
      unescaped.Clear();
    }
  }

  /// After a quote that has swallowed a line break, nobody can tell how many rows are affected.
  void RequireClearEnd(const Record& record, TextRows& rows) const {
    const bool unclosed = record.fault == Record::Fault::kUnclosedQuote;
    const int64_t breaks = CountLineBreaks(record.text);
    if (!unclosed && breaks == 0) return;
    rows.Flush();
    throw Error(fmt::format("{}, line {}: {}: {}", place, record.line,
                            unclosed ? "a quote is never closed"
                                     : fmt::format("a stray quote runs on to line {}",
                                                   record.line + breaks),
                            Excerpt(record.text)),
                unclosed ? "the file may be cut short; inside quotes, a quote is written twice"
                         : "inside quotes, a quote is written twice");
  }

  /// Whether the record is a row. If not, it is skipped or set aside.
  bool Admit(const Record& record, TextRows& rows) const {
    if (record.fault != Record::Fault::kNone) {
      RequireClearEnd(record, rows);
      rows.Reject(record.line, record.text, "text follows a closing quote: " + Excerpt(record.text),
                  "inside quotes, a quote is written twice");
      return false;
    }
    const bool fits = HasItsFields(record, layout);
    if (record.is_blank()) return fits && layout.width == 1;
    if (record.text.size() < record.width) {
      const bool is_row = fits && !skips_empty_rows;
      reading.job.Note(fmt::format("{}: lines of nothing but delimiters are {}", place,
                                   is_row ? "read as rows without values" : "left out"));
      return is_row;
    }
    if (!fits) {
      rows.Reject(
          record.line, record.text,
          fmt::format("expected {} field{}, found {}: {}", layout.names.size(),
                      layout.names.size() == 1 ? "" : "s", record.width, Excerpt(record.text)),
          fmt::format("fields are taken to be parted by {}; if not, give --delimiter",
                      Excerpt({&layout.dialect.delimiter, 1})));
    }
    return fits;
  }
};

class CsvReader final : public FileReader {
 public:
  CsvReader(const InputFile& file, Reading& reading)
      : stream_(file, reading),
        parser_(std::make_shared<CsvParser>(file.entry.label(), reading,
                                            ReadLayout(stream_, file, reading))),
        cut_(
            [dialect = parser_->layout.dialect](auto text) { return WholeRecords(text, dialect); }),
        head_(stream_.Sample(cut_)),
        habits_(HabitsFrom(reading.options)) {
    const CsvLayout& layout = parser_->layout;
    TakeSample();
    habits_.standard =
        !layout.delimiter_is_sniffed && !layout.from_spreadsheet && layout.dialect.delimiter != ';';
    if (!layout.delimiter_is_sniffed || habits_.mark_is_given) return;
    // Semicolons are themselves a sign of decimal commas.
    if (layout.dialect.delimiter == ';') habits_.decimal_mark.reset();
    Marks marks;
    for (const auto& cells : sample_) marks.Add(cells);
    marks.Teach(habits_);
  }

  Table Describe() override {
    Table table;
    for (size_t i = 0; i < sample_.size(); ++i) {
      const std::string& name = parser_->layout.names[i];
      table.columns.push_back(is_text_[i] ? pg::Type("text").MakeColumn(name)
                                          : GuessColumn(name, sample_[i], habits_));
    }
    return table;
  }

  void Start(const ReadPlan& plan) override {
    CsvParser& parser = *parser_;
    if (parser.layout.names.empty()) return;
    parser.positions = plan.Locate(parser.layout.names, parser.place);
    // Now that the types are known, 1,5 in a column of numbers counts in any file.
    Marks marks;
    for (size_t i = 0; i < sample_.size(); ++i) {
      const Column& column = plan.stored.columns[plan.stored.Require(parser.layout.names[i])];
      if (IsNumber(pg::Type(column.base_type).family())) marks.Add(sample_[i]);
    }
    marks.Teach(habits_);
    for (size_t i = 0; i < plan.wanted.size(); ++i) {
      parser.columns.push_back(PlanColumn(plan, plan.wanted[i], sample_[parser.positions[i]],
                                          habits_, parser.reading.job));
    }
    // To a database such a line is a row of NULLs, and to a spreadsheet it is no row.
    const auto& target = parser.reading.options.target;
    const auto forbids_null = [&](const std::string& name) {
      const auto column = target ? target->Find(name) : std::nullopt;
      return column && target->columns[*column].not_null;
    };
    parser.skips_empty_rows =
        parser.layout.from_spreadsheet || std::ranges::any_of(parser.layout.names, forbids_null);
    sample_ = {};
    head_ = {};
  }

  std::optional<Slice> NextSlice() override {
    if (parser_->layout.names.empty()) return std::nullopt;
    return stream_.NextSlice(cut_, std::bind_front(&CsvParser::Parse, parser_));
  }

 private:
  /// Units, a total and a repeated header have no say in the types. So they stop the copy, as they
  /// would with an existing table, and do not turn numbers into text.
  void TakeSample() {
    const CsvLayout& layout = parser_->layout;
    const size_t width = layout.names.size();
    std::vector<pg::Cell> cells;  // Row after row.
    int64_t total_line = 0;
    CsvTokenizer tokenizer(head_, layout.dialect, unescaped_);
    for (Record record; width > 0 && tokenizer.Next(record);) {
      if (record.fault != Record::Fault::kNone || !HasItsFields(record, layout)) continue;
      const auto fields = record.fields.first(width);
      if (!IsUtf8(record.text) || std::ranges::all_of(fields, pg::IsNull)) continue;
      if (width > 1 && std::ranges::equal(fields, layout.names)) continue;
      cells.insert(cells.end(), fields.begin(), fields.end());
      total_line = stream_.has_ended() && width > 1 && IsTotal(record) ? record.line : 0;
    }
    if (std::ranges::count(cells, R"(\N)") > 0 && !parser_->reading.options.csv.null) {
      parser_->reading.job.Note(fmt::format(
          R"({}: \N and escapes such as \t are read as text; if \N means NULL, give --null '\N')",
          parser_->place));
    }
    std::span<const pg::Cell> rows = cells;
    if (rows.size() > 2 * width) {
      if (total_line > 0) {
        parser_->reading.job.Note(
            fmt::format("{}: line {} may be a total and not a row", parser_->place, total_line));
        rows = rows.first(rows.size() - width);
      }
      if (IsUnits(rows.first(width), rows.subspan(width))) rows = rows.subspan(width);
    }
    sample_.resize(width);
    is_text_.resize(width);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (!rows[i].empty()) {
        sample_[i % width].push_back(rows[i]);
      } else if (!pg::IsNull(rows[i]) && *rows[i].data() == layout.dialect.quote) {
        is_text_[i % width] = layout.quotes_sparingly;
      }
    }
  }

  TextStream stream_;
  std::shared_ptr<CsvParser> parser_;
  Cutter cut_;
  Chunk head_;
  pg::Cells unescaped_;
  Sample sample_;
  std::vector<bool> is_text_;  // The column has an empty string.
  Habits habits_;
};

}  // namespace

std::unique_ptr<FileReader> OpenCsv(const InputFile& file, Reading& reading) {
  return std::make_unique<CsvReader>(file, reading);
}

}  // namespace caravan::files
