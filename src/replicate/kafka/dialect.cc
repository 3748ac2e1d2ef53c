#include "replicate/kafka/dialect.h"

#include <arrow/util/base64.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>

#include "core/error.h"
#include "pg/hex.h"
#include "pg/render.h"

namespace caravan::replicate {
namespace {

std::string Hex(std::string_view bytes) {
  std::string hex(2 * bytes.size(), 0);
  pg::WriteHex(bytes, hex.data());
  return hex;
}

/// As Java's UUID.nameUUIDFromBytes(): version 3, with no namespace.
std::string NameUuid(std::string_view name) {
  std::string bytes(16, 0);
  EVP_Digest(name.data(), name.size(), reinterpret_cast<unsigned char*>(bytes.data()), nullptr,
             EVP_md5(), nullptr);
  bytes[6] = static_cast<char>((bytes[6] & 0x0f) | 0x30);
  bytes[8] = static_cast<char>((bytes[8] & 0x3f) | 0x80);
  std::string text = Hex(bytes);
  for (const size_t at : {8, 13, 18, 23}) text.insert(at, 1, '-');
  return text;
}

std::string OneOf(const std::string& name, const std::string& value,
                  const std::vector<std::string>& choices) {
  if (std::ranges::find(choices, value) != choices.end()) return value;
  throw Error(ErrorKind::kUsage,
              fmt::format("--setting {} takes {}", name, fmt::join(choices, ", ")));
}

void Set(Dialect& dialect, const std::string& name, const std::string& value) {
  const auto code = dialect.codes.find(name.substr(name.rfind('.') + 1));
  if (code != dialect.codes.end()) {
    code->second = value;
  } else if (name == "decimal.handling.mode") {
    dialect.decimals = OneOf(name, value, {"precise", "string", "double"});
  } else if (name == "time.precision.mode") {
    dialect.times = OneOf(name, value,
                          {"adaptive", "adaptive_time_microseconds", "connect", "isostring",
                           "microseconds", "nanoseconds"});
  } else if (name == "binary.handling.mode") {
    dialect.binaries = OneOf(name, value, {"bytes", "base64", "hex"});
  } else if (name == "unavailable.value.placeholder") {
    dialect.placeholder = value;
    if (value.starts_with("hex:")) {
      dialect.placeholder.resize((value.size() - 4) / 2);
      if (!pg::ReadHex(value.substr(4), dialect.placeholder.data())) dialect.placeholder.clear();
    }
    if (dialect.placeholder.empty()) {
      throw Error(ErrorKind::kUsage, "--setting " + name + " takes some text, or hex:DIGITS");
    }
  } else {
    throw Error(ErrorKind::kUsage, "--setting does not know " + Excerpt(name),
                "it takes decimal.handling.mode, time.precision.mode, binary.handling.mode, "
                "unavailable.value.placeholder, insertOpKey, updateOpKey, deleteOpKey and "
                "truncateOpKey");
  }
}

}  // namespace

Dialect Dialect::From(const KafkaOptions& options) {
  Dialect dialect{.format = options.format, .accepted = options.accepted};
  for (const std::string& setting : options.settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) throw Error(ErrorKind::kUsage, "--setting takes NAME=VALUE");
    Set(dialect, setting.substr(0, equals), setting.substr(equals + 1));
  }
  std::set<std::string> distinct;
  for (const auto& [name, code] : dialect.codes) {
    if (!distinct.insert(code).second) {
      throw Error(ErrorKind::kUsage, "--setting gives two operations the code " + Excerpt(code));
    }
  }
  std::string quoted;
  pg::AppendJsonString(dialect.placeholder, quoted);
  dialect.placeholder_hstore = fmt::format("{{{0}:{0}}}", quoted);
  dialect.placeholder_base64 = arrow::util::base64_encode(dialect.placeholder);
  dialect.placeholder_hex = Hex(dialect.placeholder);
  dialect.placeholder_uuid = NameUuid(dialect.placeholder);
  return dialect;
}

}  // namespace caravan::replicate
