#include "archive/ddl.h"

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "archive/layout.h"
#include "delta/log.h"

namespace caravan::archive {
namespace {

std::string Quote(std::string_view text, char mark) {
  std::string quoted(1, mark);
  for (const char c : text) {
    if (c == mark || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + mark;
}

std::string TypeName(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::BOOL:
      return "Bool";
    case arrow::Type::INT32:
      return "Int32";
    case arrow::Type::INT64:
      return "Int64";
    case arrow::Type::DOUBLE:
      return "Float64";
    case arrow::Type::DATE32:
      return "Date32";
    case arrow::Type::TIMESTAMP:
      return "DateTime64(6, 'UTC')";
    case arrow::Type::DECIMAL128: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(type);
      return fmt::format("Decimal({}, {})", decimal.precision(), decimal.scale());
    }
    default:
      return "String";
  }
}

std::string Engine(const storage::Folder& folder) {
  const std::string glob = delta::Locate(folder, std::string(kClosedFolder) + "*/*.parquet");
  if (!folder.is_remote()) {
    return fmt::format("ENGINE = File('Parquet', {})",
                       Quote(std::filesystem::absolute(glob).string(), '\''));
  }
  if (glob.starts_with("s3://"))
    return fmt::format("ENGINE = S3({}, 'Parquet')", Quote(glob, '\''));
  // ClickHouse speaks to the NameNode's RPC port, which WebHDFS does not tell.
  const std::string rest = glob.substr(glob.find("://") + 3);
  const std::string authority = rest.substr(0, rest.find('/'));
  const std::string hosts = authority.substr(authority.rfind('@') + 1);
  const std::string url =
      fmt::format("hdfs://{}:8020{}", hosts.substr(0, hosts.find_first_of(":,")),
                  rest.substr(authority.size()));
  return fmt::format(
      "-- 8020 is the NameNode's usual RPC port; fs.defaultFS has yours.\nENGINE = HDFS({}, "
      "'Parquet')",
      Quote(url, '\''));
}

}  // namespace

std::string ClickHouseDdl(const Archive& archive) {
  std::vector<std::string> columns;
  const auto schema = archive.schema();
  for (const auto& field : schema->fields()) {
    columns.push_back(
        fmt::format("    {} Nullable({})", Quote(field->name(), '`'), TypeName(*field->type())));
  }
  return fmt::format("CREATE TABLE {}\n(\n{}\n)\n{};\n", Quote(archive.settings().topic, '`'),
                     fmt::join(columns, ",\n"), Engine(archive.folder()));
}

}  // namespace caravan::archive
