#include "pg/url.h"

#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>

#include "core/error.h"
#include "core/names.h"

namespace caravan::pg {

bool IsDatabaseUrl(std::string_view place) {
  constexpr std::array kStarts = {"postgresql://", "postgres://"};
  constexpr std::array kKeywords = {"host=", "dbname=", "service=", "user="};
  const auto starts = [&](const char* prefix) { return place.starts_with(prefix); };
  // `host=a/part-0.parquet` is a path into a partitioned folder.
  const bool path =
      place.find('/') != std::string_view::npos && place.find(' ') == std::string_view::npos;
  return std::ranges::any_of(kStarts, starts) || (!path && std::ranges::any_of(kKeywords, starts));
}

bool MayHoldPassword(std::string_view text) {
  constexpr auto kNone = std::string_view::npos;
  const size_t scheme = text.find(":/");
  const size_t at = text.rfind('@');
  return text.find("password=") != kNone ||
         (scheme != kNone && at != kNone && text.find(':', scheme + 1) < at);
}

std::string DescribeUrl(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  std::map<std::string_view, std::string_view> parts;
  for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr;
       ++option) {
    if (option->val != nullptr) parts[option->keyword] = option->val;
  }
  // A password with a bare @ or / spills into these parts, which libpq's own messages would show.
  constexpr auto kNone = std::string_view::npos;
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
