#include "pg/conninfo.h"

#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <memory>
#include <ranges>

#include "core/error.h"
#include "core/names.h"
#include "pg/hex.h"
#include "pg/url.h"

namespace caravan::pg {
namespace {

constexpr std::string_view kJdbc = "jdbc:postgresql:";

/// The driver's name for each, and libpq's.
constexpr auto kProperties = std::to_array<std::pair<const char*, const char*>>({
    {"user", "user"},
    {"password", "password"},
    {"options", "options"},
    {"service", "service"},
    {"sslmode", "sslmode"},
    {"sslcert", "sslcert"},
    {"sslkey", "sslkey"},
    {"sslpassword", "sslpassword"},
    {"sslrootcert", "sslrootcert"},
    {"sslnegotiation", "sslnegotiation"},
    {"gssencmode", "gssencmode"},
    {"channelbinding", "channel_binding"},
    {"kerberosservername", "krbsrvname"},
    {"applicationname", "application_name"},
    {"connecttimeout", "connect_timeout"},
});

std::string Escape(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (c == '\\' || special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

/// As Java's URLDecoder does it, with a plus for a space.
std::string Decode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    decoded += text[i] == '+' ? ' ' : text[i];
    if (text[i] != '%') continue;
    if (i + 2 >= text.size() || !ReadHex(text.substr(i + 1, 2), &decoded.back())) {
      throw Error(ErrorKind::kUsage, "the JDBC URL has a bare %", "write %25 for it");
    }
    i += 2;
  }
  return decoded;
}

ConnectionOptions ParseJdbc(std::string_view rest) {
  const std::string_view place = rest.substr(0, rest.find('?'));
  ConnectionOptions options =
      ParseConnection((place.starts_with("//") ? "postgresql:" : "postgresql://localhost/") +
                      std::string(place == "/" ? "" : place));
  std::map<std::string, std::string> properties;
  for (const auto part :
       std::views::split(rest.substr(std::min(place.size() + 1, rest.size())), '&')) {
    const std::string_view property(part.begin(), part.end());
    const std::string_view name = property.substr(0, property.find('='));
    properties[ToLower(name)] = Decode(property.substr(std::min(name.size() + 1, property.size())));
  }
  TakeJdbcProperties(properties, options);  // The others tune the driver itself.
  return options;
}

}  // namespace

ConnectionOptions ParseConnection(const std::string& url) {
  if (url.starts_with(kJdbc)) return ParseJdbc(std::string_view(url).substr(kJdbc.size()));
  if (url.starts_with("jdbc:")) {
    throw Error(ErrorKind::kUsage, "the URL is for another JDBC driver than PostgreSQL's",
                "write jdbc:postgresql://host:port/database");
  }
  DescribeUrl(url);  // Refuses a malformed one.
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  ConnectionOptions options;
  for (const auto* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) options[option->keyword] = option->val;
  }
  return options;
}

void TakeJdbcProperties(std::map<std::string, std::string>& properties,
                        ConnectionOptions& options) {
  const auto factory = properties.extract("sslfactory");
  if (const auto ssl = properties.extract("ssl");
      ssl && ToLower(ssl.mapped()) != "false" && !options.contains("sslmode")) {
    const bool unchecked = factory && factory.mapped().ends_with(".NonValidatingFactory");
    options["sslmode"] = unchecked ? "require" : "verify-full";
  }
  for (const auto& [property, keyword] : kProperties) {
    if (const auto given = properties.extract(property)) options[keyword] = given.mapped();
  }
  if (const auto schema = properties.extract("currentschema")) {
    options["options"] += " -c search_path=" + Escape(schema.mapped(), " ");
  }
  if (const auto type = properties.extract("targetservertype")) {
    const std::string wanted = ToLower(type.mapped());
    if (wanted == "primary" || wanted == "master") options["target_session_attrs"] = "primary";
    if (wanted == "secondary" || wanted == "slave") options["target_session_attrs"] = "standby";
    if (wanted == "prefersecondary") options["target_session_attrs"] = "prefer-standby";
  }
}

std::string SpellConnection(const ConnectionOptions& options) {
  std::string spelled;
  for (const auto& [keyword, value] : options) {
    spelled += keyword + "='" + Escape(value, "'") + "' ";
  }
  return spelled;
}

}  // namespace caravan::pg
