#include "files/read/csv_head.h"

#include <map>
#include <utility>

#include "files/read/guess.h"
#include "files/read/numbers.h"

namespace caravan::files {
namespace {

constexpr size_t kSampleRows = 200;
constexpr size_t kMaxTitleRows = 30;

/// Whether `rows[0]` has a word where the next row has a number or a date.
bool HeadsValues(std::span<const Row> rows) {
  for (const Row& row : rows.subspan(1, std::min<size_t>(rows.size() - 1, 10))) {
    for (size_t i = 0; i < std::min(rows[0].reach, row.reach); ++i) {
      const std::string_view name = rows[0].fields[i];
      if (!Trim(name).empty() && !IsValue(name) && IsValue(row.fields[i])) return true;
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

}  // namespace

Head::Head(const Chunk& sample, Dialect dialect) : dialect_(std::move(dialect)) {
  CsvTokenizer tokenizer(sample, dialect_, unescaped_);
  std::map<size_t, size_t> widths;
  bool after_gap = false;
  for (Record record; rows_.size() < kSampleRows && tokenizer.Next(record);) {
    // The sample may end inside quotes.
    if (record.fault == Record::Fault::kUnclosedQuote && !rows_.empty()) break;
    Row row{
        {record.fields.begin(), record.fields.end()}, record.text, record.line, tokenizer.offset()};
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

bool NamesColumnsOf(const Table& target, const Row& row) {
  return std::ranges::all_of(row.fields, [&](std::string_view field) {
    return Trim(field).empty() || target.Find(field);
  });
}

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

bool LacksHeader(std::span<const Row> rows, const ReadOptions& options) {
  const auto fields = std::span(rows[0].fields).first(rows[0].reach);
  if (!IsValue(fields[0]) && HeadsValues(rows)) return false;
  if (options.target && NamesColumnsOf(*options.target, rows[0])) return false;
  if (std::ranges::find_first_of(fields, options.selection.columns) != fields.end()) return false;
  const auto values = std::ranges::find_if(
      fields, [](auto field) { return IsValue(field) && !IsNonFinite(field); });
  const auto breaks_count = [](std::string_view a, std::string_view b) {
    return b != std::to_string(std::strtoull(std::string(a).c_str(), nullptr, 10) + 1);
  };
  const bool counts_up = fields.end() - values > 1 && (*values == "0" || values->size() == 4) &&
                         std::adjacent_find(values, fields.end(), breaks_count) == fields.end();
  if (values == fields.end() || counts_up) return false;
  // Dates may head columns of numbers.
  const size_t column = values - fields.begin();
  const bool heads_number =
      rows.size() > 1 && column < rows[1].reach && ShapeOf(rows[1].fields[column]);
  return !heads_number || RespellNumber(Trim(*values), '.') || RespellNumber(Trim(*values), ',');
}

}  // namespace caravan::files
