#include "kafka/access.h"

#include <fmt/format.h>

#include <fstream>

#include "core/names.h"
#include "kafka/handle.h"

namespace caravan::kafka {

Access Access::Read(const std::string& url, const std::string& config) {
  Access access{Address::Parse(url)};
  if (config.empty()) return access;
  std::ifstream file(config);
  const Owned<rd_kafka_conf_t, rd_kafka_conf_destroy> trial(rd_kafka_conf_new());
  int number = 0;
  for (std::string text; std::getline(file, text);) {
    ++number;
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    const std::string_view line = Trim(text);
    if (line.empty() || line.starts_with('#')) continue;
    const size_t equals = line.find('=');
    const std::string name(Trim(line.substr(0, equals)));
    const std::string value(Trim(line.substr(equals + 1)));
    // Neither the line nor the library's words about it are repeated, as either may be a secret.
    const auto verdict =
        equals == std::string_view::npos
            ? RD_KAFKA_CONF_UNKNOWN
            : rd_kafka_conf_set(trial.get(), name.c_str(), value.c_str(), nullptr, 0);
    if (verdict != RD_KAFKA_CONF_OK) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("{}, line {}: {}", config, number,
                              verdict == RD_KAFKA_CONF_UNKNOWN
                                  ? "this is not NAME=VALUE for a property of librdkafka"
                                  : "librdkafka does not take that value for " + name),
                  "librdkafka's CONFIGURATION.md lists them; some differ from Java's");
    }
    access.properties[name] = value;
  }
  if (!file.eof()) throw Error(ErrorKind::kUsage, "cannot read " + config);
  return access;
}

}  // namespace caravan::kafka
