#include "files/read/csv_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "files/read/csv_sniffer.h"
#include "files/read/dates.h"
#include "files/read/numbers.h"

namespace caravan::files {
namespace {

constexpr size_t kSampleRows = 200;
constexpr size_t kMaxTitleRows = 30;
constexpr size_t kSniffedBytes = 256 << 10;

/// A record that has more than delimiters.
struct Row {
  std::vector<std::string_view> fields;
  std::string_view text;
  int64_t line = 0;
  size_t end = 0;     // The offset of the next record.
  size_t filled = 0;  // How many fields are not blank.
  size_t reach = 0;   // How many there are up to the last of those.
  bool well_formed = true;
  bool after_gap = false;
};

/// The first rows of a file, as one dialect reads them.
class Head {
 public:
  Head(const Chunk& sample, Dialect dialect) : dialect_(std::move(dialect)) {
    CsvTokenizer tokenizer(sample, dialect_, unescaped_);
    std::map<size_t, size_t> widths;
    bool after_gap = false;
    for (Record record; rows_.size() < kSampleRows && tokenizer.Next(record);) {
      // The sample may end inside quotes.
      if (record.fault == Record::Fault::kUnclosedQuote && !rows_.empty()) break;
      Row row{{record.fields.begin(), record.fields.end()},
              record.text,
              record.line,
              tokenizer.offset()};
      for (size_t i = 0; i < row.fields.size(); ++i) {
        if (Trim(row.fields[i]).empty()) continue;
        ++row.filled;
        row.reach = i + 1;
      }
      row.well_formed = record.fault == Record::Fault::kNone;
      row.after_gap = std::exchange(after_gap, row.filled == 0 && row.well_formed);
      if (after_gap) continue;
      if (++widths[row.fields.size()] >= widths[width_]) width_ = row.fields.size();
      rows_.push_back(std::move(row));
    }
  }

  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] std::span<const Row> rows() const { return rows_; }
  /// That of most rows.
  [[nodiscard]] size_t width() const { return width_; }

  [[nodiscard]] bool is_regular() const {
    return std::ranges::all_of(
        rows_, [&](const Row& row) { return row.well_formed && row.fields.size() == width_; });
  }

 private:
  Dialect dialect_;
  pg::Cells unescaped_;
  std::vector<Row> rows_;
  size_t width_ = 0;
};

bool IsValue(std::string_view field) {
  field = Trim(field);
  return RespellNumber(field, '.') || RespellNumber(field, ',') ||
         RespellDate(field, DateOrder::kUnknown) || IsAmbiguousDate(field);
}

bool NamesColumnsOf(const Table& target, const Row& row) {
  return std::ranges::all_of(row.fields, [&](std::string_view field) {
    return Trim(field).empty() || target.Find(field);
  });
}

/// Whether `rows[0]` has a word where the next row has a number or a date.
bool HeadsValues(std::span<const Row> rows) {
  for (const Row& row : rows.subspan(1, std::min<size_t>(rows.size() - 1, 10))) {
    for (size_t i = 0; i < std::min(rows[0].reach, row.reach); ++i) {
      if (!IsValue(rows[0].fields[i]) && IsValue(row.fields[i])) return true;
    }
  }
  return false;
}

/// A lone name such as a database gives a column; a title has capitals or spaces.
bool IsIdentifier(std::string_view text) {
  return text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_?") == std::string_view::npos;
}

/// Whether the rows above a full one are a title, and it is the header.
bool IsTitled(std::span<const Row> above, std::span<const Row> table, bool usual_delimiter) {
  const Row& header = table[0];
  if (IsValue(header.fields[0]) || IsIdentifier(above[0].text)) return false;
  const bool lone_cells =
      std::ranges::all_of(above, [](const Row& row) { return row.filled == 1; });
  if (lone_cells && HeadsValues(table)) return true;
  if (std::ranges::any_of(header.fields, IsValue)) return false;
  if (header.after_gap || (HeadsValues(table) && above[0].filled * 2 <= header.filled)) return true;
  // With another delimiter, this may be one column whose values hold that character.
  return lone_cells && (usual_delimiter || above[0].text.find(' ') != std::string_view::npos);
}

/// Which row is the header. It is the first, unless a later one is plainly it: to take data for a
/// title would lose rows.
size_t FindHeader(const Head& head, const std::optional<Table>& target, char usual_delimiter) {
  const auto rows = head.rows();
  size_t reach = 0;
  for (const Row& row : rows) {
    if (row.fields.size() == head.width()) reach = std::max(reach, row.reach);
  }
  const size_t candidates = std::min<size_t>(
      std::ranges::find(rows, false, &Row::well_formed) - rows.begin(), kMaxTitleRows);
  for (size_t i = 0; target && i < candidates; ++i) {
    if (NamesColumnsOf(*target, rows[i]) && (i == 0 || rows[i].reach >= reach)) return i;
  }
  for (size_t i = 0; i < candidates; ++i) {
    const Row& row = rows[i];
    // One name may be missing, as that of an index is.
    const bool is_full = row.reach >= reach && row.filled + 1 >= reach && row.filled > 1;
    if (!is_full || (row.fields.size() != head.width() && row.reach != reach)) continue;
    const bool is_usual = head.dialect().delimiter == usual_delimiter;
    return i > 0 && IsTitled(rows.first(i), rows.subspan(i), is_usual) ? i : 0;
  }
  return 0;
}

Dialect FindDialect(const Chunk& sample, char usual_delimiter, const ReadOptions& options,
                    const std::stop_token& stop) {
  const auto given = options.csv.delimiter;
  const Head plain(sample, {given.value_or(usual_delimiter)});
  if (plain.rows().empty()) return plain.dialect();
  // What is RFC 4180 is read as such, whatever else a sniffer might see in its text.
  const Row& first = plain.rows().front();
  const bool has_rival = std::ranges::any_of(std::string_view(",;|\t"), [&](char c) {
    return c != plain.dialect().delimiter && first.text.find(c) != std::string_view::npos;
  });
  const bool is_settled = given || (!has_rival && plain.width() > 1) ||
                          (options.target && NamesColumnsOf(*options.target, first));
  if (plain.is_regular() && is_settled) return plain.dialect();

  const size_t start = WholeRecords(sample.text.substr(0, kSniffedBytes), plain.dialect());
  const auto sniffed = Sniff(sample.text.substr(0, start > 0 ? start : kSniffedBytes), given, stop);
  if (!sniffed) return plain.dialect();
  const Head with_usual_quotes(sample, {sniffed->delimiter});
  const Head as_sniffed(sample, *sniffed);
  const Head& head =
      as_sniffed.is_regular() && !with_usual_quotes.is_regular() ? as_sniffed : with_usual_quotes;
  if (head.rows().empty()) return plain.dialect();
  const size_t header = options.csv.header ? FindHeader(head, options.target, usual_delimiter) : 0;
  return head.rows()[header].fields.size() > 1 ? head.dialect() : plain.dialect();
}

/// Whether every field but the first follows a space, as in `id, name`.
bool IsPadded(std::span<const Row> rows, char delimiter) {
  const auto is_padded = [&](const Row& row) {
    for (size_t i = 1; i < row.reach; ++i) {
      const auto field = row.fields[i];
      const bool is_bare = !field.empty() && field.data() > row.text.data() &&
                           field.data() < row.text.data() + row.text.size() &&
                           *(field.data() - 1) == delimiter;
      if (is_bare && field[0] != ' ') return false;
    }
    return true;
  };
  return rows[0].text.find(std::string{delimiter, ' '}) != std::string_view::npos &&
         rows[0].text.find('"') == std::string_view::npos && std::ranges::all_of(rows, is_padded);
}

std::string NumberedName(size_t index) { return fmt::format("column{}", index + 1); }

std::vector<std::string> NamesIn(const Row& header, size_t count, char quote) {
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view field = header.fields[i];
    const bool quoted =
        header.text.find(fmt::format("{0}{1}{0}", quote, field)) != std::string::npos;
    names.emplace_back(quoted ? field : Trim(field));
    if (Trim(field).empty()) names.back() = NumberedName(i);
  }
  return names;
}

/// For a file without a header, whose rows have `width` fields and values in the first `reach`.
std::vector<std::string> NamesFor(size_t reach, size_t width, const ReadOptions& options,
                                  const std::string& file) {
  std::vector<std::string> names;
  if (!options.target) {
    while (names.size() < width) names.push_back(NumberedName(names.size()));
    return names;
  }
  for (const Column& column : options.target->columns) {
    if (!column.generated) names.push_back(column.name);
  }
  for (const auto& choice : {options.target->column_names(), names, options.selection.columns}) {
    if (choice.size() == width) return choice;
  }
  if (names.size() + 1 == width && reach < width) return names;  // Each line ends in a delimiter.
  throw Error(fmt::format("{} has {} fields in a row, but {} has {} columns", file, width,
                          options.target->name.label(), names.size()),
              "name the file's columns, in order, with --columns");
}

}  // namespace

CsvLayout ReadLayout(TextStream& stream, const InputFile& file, Reading& reading) {
  const ReadOptions& options = reading.options;
  const std::string label = file.entry.label();
  const char usual_delimiter = file.kind.format == Format::kTsv ? '\t' : ',';
  const Chunk sample = stream.Sample(WholeLines);
  const size_t first_line = sample.text.find_first_of("\r\n");
  if (const auto text = sample.text.substr(0, first_line);
      text.find('\0') != std::string::npos || (options.csv.header && !IsUtf8(text))) {
    const BadRow row = NotUtf8(label, 1, {});
    throw Error(Describe(row), row.hint);
  }

  CsvLayout layout{FindDialect(sample, usual_delimiter, options, reading.job.stop_token())};
  Dialect& dialect = layout.dialect;
  layout.delimiter_is_sniffed =
      dialect.delimiter != options.csv.delimiter.value_or(usual_delimiter);
  const Chunk records = stream.Sample([&](auto text) { return WholeRecords(text, dialect); });
  const Head head(records, dialect);
  if (head.rows().empty()) {
    // Without a header, these are rows of NULLs.
    if (!options.csv.header && !sample.text.empty()) {
      layout.width = std::ranges::count(sample.text.substr(0, first_line), dialect.delimiter) + 1;
      layout.names = NamesFor(0, layout.width, options, label);
    }
    return layout;
  }
  const size_t title = options.csv.header ? FindHeader(head, options.target, usual_delimiter) : 0;
  const auto rows = head.rows().subspan(title);
  layout.from_spreadsheet = stream.had_byte_order_mark() || title > 0 ||
                            records.text[rows[0].end - 1] == '\r' ||
                            records.text.substr(0, rows[0].end).ends_with("\r\n");
  dialect.null = options.csv.null.value_or("");
  size_t reach = 0;
  for (const Row& row : rows) reach = std::max(reach, row.reach);
  if (!options.csv.header) {
    layout.width = head.width();
    layout.names = NamesFor(reach, layout.width, options, label);
    CheckColumnNames(layout.names, label);
    return layout;
  }

  const Row& header = rows[0];
  if (!IsUtf8(header.text)) {
    const BadRow row = NotUtf8(label, header.line, {});
    throw Error(Describe(row), row.hint);
  }
  if (!header.well_formed) {
    throw Error(fmt::format("{}, line {}: a quote in the header is stray or never closed", label,
                            header.line));
  }
  // Columns at the end that have neither a name nor values come from delimiters that end lines.
  layout.names = NamesIn(header, std::min(reach, header.fields.size()), dialect.quote);
  CheckColumnNames(layout.names, label);
  layout.width = std::max(header.fields.size(), reach <= header.fields.size() ? head.width() : 0);
  layout.quotes_sparingly = !header.text.starts_with(dialect.quote);
  dialect.padded = IsPadded(rows, dialect.delimiter);
  if (title > 0) {
    reading.job.Note(fmt::format("{}: the header is on line {}; left out the title above it, {}",
                                 label, header.line, Excerpt(head.rows()[0].text)));
  }
  stream.Skip(header.end);
  return layout;
}

}  // namespace caravan::files
