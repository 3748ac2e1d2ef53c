// An input's first line names the types, and the values or rows follow. What is read must come back
// the same from being written.

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "core/error.h"
#include "core/names.h"
#include "files/read/text_stream.h"
#include "fuzz/target.h"
#include "pg/copy_format.h"
#include "pg/render.h"

namespace caravan::fuzz {
namespace {

using pg::CopyFormat;
using Texts = std::vector<std::optional<std::string>>;

// Each is a type and its values.
constexpr std::string_view kSamples[] = {
    "boolean\nt\noff",
    "smallint\n-32768\n+3.0",
    "integer\n2147483647\n3e2",
    "bigint\n-9223372036854775808",
    "real\n1.5e-3\nNaN",
    "double precision\n0.10000000000000001\n-Infinity",
    "numeric(15,2)\n-1234567890123.45\n1e3\nNaN",
    "numeric(38,20)\n123456789012345678.12345678901234567891",
    "numeric\n0.00012\n-12345678901234567890123.5e-7\nInfinity",
    "numeric(5,-2)\n1234500",
    "date\n2026-02-28\n0044-03-15 BC\n5874897-12-31\ninfinity",
    "time(3)\n04:05:06.789\n24:00:00",
    "timestamp\n2026-01-31T04:05:06.000001\n294276-12-31 23:59:59",
    "timestamptz\n2026-01-31 04:05:06+05:30\n-infinity",
    "varchar(4)\né\t\\",
    "char(2)\nab  ",
    "bytea\n\\x00ff\na\\000\\\\",
    "jsonb\n{\"a\": [1]}",
    "uuid\n{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}",
    "interval(2)\n1 day 02:03:04.50",
    "integer[]\n{1,NULL}\n{}",
    "date[]\n{2026-01-31}\n{{2026-01-31},{infinity}}\n[0:1]={2000-01-01,NULL}",
    "text[]\n{\"a \\\" b\", c\\,d ,\"NULL\"}",
};

Texts TextsOf(const arrow::Array& array) {
  Require(array.Validate().ok(), "an array is well formed");
  pg::Cells cells;
  pg::ToText(array, cells);
  Texts texts(cells.size());
  for (size_t row = 0; row < cells.size(); ++row) {
    if (!pg::IsNull(cells[row])) texts[row] = cells[row];
  }
  return texts;
}

std::vector<pg::Type> TakeTypes(std::string_view& input) {
  const auto names = Split(TakeUntil(input, "\n"), "\t");
  if (names.empty()) throw Error("there are no types");
  return {names.begin(), names.end()};
}

/// Such as a uuid in capitals, which has another spelling once it has been binary.
bool MayBeRespelled(const pg::Type& type) {
  return type.arrow_type()->id() == arrow::Type::STRING && type.family() != pg::Family::kText;
}

void RequireRoundTrip(const std::vector<pg::Type>& types, const Batch& batch, CopyFormat format) {
  std::string rows(pg::CopyEncoder(types).Encode(batch, format));
  Batch again;
  try {
    again = pg::CopyDecoder(types, format).Decode(rows);
  } catch (const Error& error) {
    Require(false, fmt::format("what was written can be read: {}", error.what()));
  }
  for (size_t i = 0; i < types.size(); ++i) {
    Require(TextsOf(*again.columns[i]) == TextsOf(*batch.columns[i]) ||
                (format == CopyFormat::kBinary && MayBeRespelled(types[i])),
            "values come back as they went");
  }
}

void RequireRoundTrips(const std::vector<pg::Type>& types, const Batch& batch) {
  RequireRoundTrip(types, batch, CopyFormat::kText);
  RequireRoundTrip(types, batch, pg::CopyEncoder(types).FormatFor(batch));
}

void ParseValues(std::string_view input) {
  if (!files::IsUtf8(input)) return;
  const pg::Type type(TakeUntil(input, "\n"));
  const pg::Parsed parsed = type.FromText(Split(input, "\n"));
  Require(!parsed.misfits.empty() || type.Holds(*parsed.array), "a type holds what it has read");
  RequireRoundTrips({type}, {parsed.array->length(), {parsed.array}});
}

void ParseCopy(CopyFormat format, std::string_view input) {
  const auto types = TakeTypes(input);
  if (format == CopyFormat::kBinary && pg::BestFormat(types) != format) return;
  std::vector<char> rows(input.begin(), input.end());
  const Batch batch = pg::CopyDecoder(types, format).Decode(rows);
  for (const auto& column : batch.columns) {
    Require(std::ssize(TextsOf(*column)) == batch.rows, "each column has all rows");
  }
  // Binary values are the server's to judge, and so may be such as it would not take back.
  if (format == CopyFormat::kText) RequireRoundTrips(types, batch);
}

/// Each sample twice side by side, with a NULL.
std::vector<std::string> CopySeeds(CopyFormat format) {
  std::vector<std::string> seeds;
  for (std::string_view sample : kSamples) {
    const pg::Type type(TakeUntil(sample, "\n"));
    std::vector<pg::Cell> cells = Split(sample, "\n");
    cells.push_back(pg::kNull);
    if (format == CopyFormat::kBinary) {
      if (!type.has_binary()) continue;
      for (const int64_t row : type.FromText(cells).misfits) cells[row] = pg::kNull;
    }
    const auto array = type.FromText(cells).array;
    pg::CopyEncoder encoder({type, type});
    seeds.push_back(fmt::format("{0}\t{0}\n{1}", type.name(),
                                encoder.Encode({array->length(), {array, array}}, format)));
  }
  return seeds;
}

}  // namespace

Target Values() { return {"values", ParseValues, {std::begin(kSamples), std::end(kSamples)}}; }

Target CopyText() {
  return {"copy_text", std::bind_front(ParseCopy, CopyFormat::kText), CopySeeds(CopyFormat::kText)};
}

Target CopyBinary() {
  return {"copy_binary", std::bind_front(ParseCopy, CopyFormat::kBinary),
          CopySeeds(CopyFormat::kBinary)};
}

}  // namespace caravan::fuzz
