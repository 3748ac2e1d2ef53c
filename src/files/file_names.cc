#include "files/file_names.h"

#include <arrow/util/uri.h>
#include <fmt/chrono.h>
#include <fmt/format.h>

#include <chrono>
#include <iterator>
#include <utility>

namespace caravan::files {
namespace {

constexpr std::string_view kNullPartition = "__HIVE_DEFAULT_PARTITION__";

bool IsUnreserved(unsigned char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
         c == '_' || c == '.' || c >= 0x80;
}

bool IsNoSeparator(unsigned char c) { return c != '/' && c != '%'; }

/// Most readers skip such names.
bool WouldBeHidden(std::string_view name) { return name.starts_with('.') || name.starts_with('_'); }

void AppendEncoded(std::string_view text, bool (*keep)(unsigned char), bool encode_first,
                   std::string& out) {
  for (const char c : text) {
    if (!std::exchange(encode_first, false) && keep(c)) {
      out += c;
    } else {
      fmt::format_to(std::back_inserter(out), "%{:02X}", static_cast<unsigned char>(c));
    }
  }
}

}  // namespace

std::string TableFileName(const TableName& table) {
  const std::string label = table.label();
  std::string name;
  AppendEncoded(label, IsNoSeparator, WouldBeHidden(label), name);
  return name;
}

TableName ParseTableFileName(std::string_view name) {
  return TableName::Parse(arrow::util::UriUnescape(name));
}

std::string PartitionPrefix(std::string_view column) {
  std::string prefix;
  AppendEncoded(column, IsUnreserved, WouldBeHidden(column), prefix);
  return prefix + '=';
}

void AppendPartitionValue(pg::Cell value, std::string& out) {
  if (pg::IsNull(value)) {
    out += kNullPartition;
    return;
  }
  const bool looks_null =
      value == kNullPartition || (value.size() == 4 && ToLower(value) == "null");
  AppendEncoded(value, IsUnreserved, looks_null, out);
}

std::optional<Partition> ParsePartition(std::string_view folder) {
  const size_t equals = folder.find('=');
  if (equals == 0 || equals == std::string_view::npos) return std::nullopt;
  Partition partition{arrow::util::UriUnescape(folder.substr(0, equals))};
  const std::string_view value = folder.substr(equals + 1);
  if (value != kNullPartition) partition.value = arrow::util::UriUnescape(value);
  return partition;
}

std::string UniquePartPrefix() {
  const auto now = std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
  std::string time = fmt::format("{:%Y%m%dT%H%M%S}", now);
  std::erase(time, '.');
  return fmt::format("part-{}-{}-", time, RandomId().substr(0, 8));
}

}  // namespace caravan::files
