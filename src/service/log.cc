#include "service/log.h"

#include <nlohmann/json.hpp>

#include "core/clock.h"

namespace caravan::service {

void Log::Info(std::string_view message, const Fields& fields) const {
  Write("info", message, fields);
}

void Log::Warn(std::string_view message, const Fields& fields) const {
  Write("warning", message, fields);
}

void Log::Fail(std::string_view message, const Fields& fields) const {
  Write("error", message, fields);
}

void Log::Write(std::string_view level, std::string_view message, const Fields& fields) const {
  using Json = nlohmann::ordered_json;
  Json line = {{"time", FormatTime(Now())}, {"level", level}, {"message", message}};
  for (const auto& [name, value] : fields) {
    if (value == Value(std::string())) continue;
    std::visit([&](const auto& held) { line[std::string(name)] = held; }, value);
  }
  write_(line.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace caravan::service
