#include "files/write/encoding.h"

#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>

#include <set>

#include "core/error.h"
#include "files/arrow_schema.h"
#include "files/write/ipc.h"
#include "files/write/parquet.h"
#include "files/write/text.h"
#include "files/write/typed.h"

namespace caravan::files {
namespace {

void RequireUniqueNames(const Table& table) {
  std::set<std::string_view> seen;
  for (const Column& column : table.columns) {
    if (seen.insert(column.name).second) continue;
    throw Error(fmt::format("two columns are called {}", Excerpt(column.name)),
                "give one of them another name with AS");
  }
}

std::shared_ptr<arrow::Schema> FileSchema(const Table& table, const Table* whole) {
  auto schema = WithoutDictionaries(*ToArrowSchema(table));
  if (whole == nullptr) return schema;
  const auto bytes = Unwrap(arrow::ipc::SerializeSchema(*ToArrowSchema(*whole)));
  auto metadata = schema->metadata()->Copy();
  metadata->Append(kPartitionSchema, arrow::util::base64_encode(std::string_view(*bytes)));
  return schema->WithMetadata(metadata);
}

}  // namespace

std::unique_ptr<Encoding> MakeEncoding(const Table& table, const Target& target,
                                       const Table* whole) {
  if (table.columns.empty()) {
    throw Error(fmt::format("{} has no columns to write",
                            table.name.name.empty() ? "the source" : table.name.label()),
                "leave it out with --exclude");
  }
  const Format format = target.kind.format;
  if (format == Format::kCsv || format == Format::kTsv) return MakeCsvEncoding(table, target);
  RequireUniqueNames(table);
  if (format == Format::kJsonLines) return MakeJsonLinesEncoding(table, target);
  if (format == Format::kArrow) return MakeIpcEncoding(FileSchema(table, whole), target);
  return MakeParquetEncoding(FileSchema(table, whole), target.compression);
}

}  // namespace caravan::files
