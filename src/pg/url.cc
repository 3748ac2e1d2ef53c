#include "pg/url.h"

#include <libpq-fe.h>

#include <map>
#include <memory>

#include "core/error.h"
#include "core/names.h"

namespace caravan::pg {

namespace {

constexpr auto kNone = std::string_view::npos;

/// Null if libpq cannot read it.
auto ParseOptions(const std::string& url) {
  return std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
}

}  // namespace

bool IsDatabaseUrl(std::string_view place) {
  if (place.starts_with("postgresql://") || place.starts_with("postgres://")) return true;
  // `host=a/part-0.parquet` is a path into a partitioned folder.
  const bool is_path = place.find('/') != kNone && place.find(' ') == kNone;
  return !is_path && place.find('=') != kNone && ParseOptions(std::string(place)) != nullptr;
}

bool MayHoldPassword(std::string_view text) {
  std::string squeezed = ToLower(text);
  std::erase(squeezed, ' ');
  const size_t scheme = text.find(":/");
  const size_t at = text.rfind('@');
  return squeezed.find("password=") != kNone || squeezed.find("pwd=") != kNone ||
         (at != kNone && text.find(':', scheme < at ? scheme + 1 : 0) < at);
}

std::string DescribeUrl(const std::string& url) {
  const auto options = ParseOptions(url);
  std::map<std::string_view, std::string_view> parts;
  for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr;
       ++option) {
    if (option->val != nullptr) parts[option->keyword] = option->val;
  }
  // A password with a bare @ or / spills into these parts, which libpq's own messages would show.
  const bool bare_at = url.substr(0, url.find('?')).find('@') != kNone;
  const bool spilled = parts["host"].find('@', 1) != kNone ||
                       parts["port"].find_first_not_of("0123456789,") != kNone ||
                       (bare_at && parts["dbname"].find('@') != kNone);
  if (!options || spilled) {
    throw Error(ErrorKind::kUsage, "the database URL is malformed, or has an unknown option",
                "write postgresql://user:password@host:port/database, with %40 for @, %2F for / "
                "and %25 for % inside a part");
  }
  return "postgresql://" + Clause("{}@", parts["user"]) + Clause("{}", parts["host"]) +
         Clause(":{}", parts["port"]) + Clause("/{}", parts["dbname"]) +
         Clause("?service={}", parts["service"]);
}

}  // namespace caravan::pg
