#include "files/read/csv_layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "files/read/csv_head.h"
#include "files/read/csv_sniffer.h"

namespace caravan::files {
namespace {

constexpr size_t kSniffedBytes = 256 << 10;

Dialect FindDialect(const Chunk& sample, char usual_delimiter, const std::string& file,
                    Reading& reading) {
  const ReadOptions& options = reading.options;
  const auto given = options.csv.delimiter;
  const Head plain(sample, {given.value_or(usual_delimiter)});
  if (plain.rows().empty()) return plain.dialect();
  // What is RFC 4180 is read as such, whatever else a sniffer might see in its text.
  const Row& first = plain.rows().front();
  std::string rivals = ",;|\t";
  std::erase_if(rivals, [&](char c) {
    return c == plain.dialect().delimiter || first.text.find(c) == std::string_view::npos;
  });
  const bool is_settled = given || (rivals.empty() && plain.width() > 1) ||
                          (options.target && NamesColumnsOf(*options.target, first));
  if (plain.is_regular() && is_settled) return plain.dialect();
  for (const char rival : rivals) {
    // The sniffer would break this tie without a word.
    const Head other(sample, {rival});
    if (usual_delimiter == ',' && plain.is_regular() && other.is_regular() && other.width() > 1 &&
        other.width() == plain.width()) {
      throw Error(fmt::format("{} is ambiguous: its fields may be parted by \",\" or by {}", file,
                              Excerpt({&rival, 1})),
                  "say which with --delimiter");
    }
  }
  if (plain.dialect().delimiter == '\t' && !std::ranges::all_of(plain.rows(), &Row::well_formed)) {
    const Head unquoted(sample, {'\t', Dialect::kNoQuote, Dialect::kNoQuote});
    if (unquoted.is_regular() && unquoted.width() > 1) {
      reading.job.Note(fmt::format("{}: its quotes do not enclose fields, so they are text", file));
      return unquoted.dialect();
    }
  }

  const size_t start = WholeRecords(sample.text.substr(0, kSniffedBytes), plain.dialect());
  const auto sniffed = Sniff(sample.text.substr(0, start > 0 ? start : kSniffedBytes), given,
                             reading.job.stop_token());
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

  CsvLayout layout{FindDialect(sample, usual_delimiter, label, reading)};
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
  if (LacksHeader(rows, options)) {
    throw Error(fmt::format("{}, line {}: this looks like a row, not a header: {}", label,
                            header.line, Excerpt(header.text)),
                "give --no-header; if it is the header, list the columns with --columns");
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
