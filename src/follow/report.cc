#include "follow/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace caravan::follow {

using Json = nlohmann::json;

std::string Report::Encode() const {
  Json lines = Json::array();
  for (const auto& [id, table] : tables) {
    lines.push_back({{"id", id},
                     {"source", table.source},
                     {"table", table.table},
                     {"condition", NameOf(table.condition)},
                     {"applied", table.applied},
                     {"problem", table.problem}});
  }
  return Json{{"tables", lines}, {"paused", paused}, {"error", error}}.dump(
      -1, ' ', false, Json::error_handler_t::replace);
}

Report Report::Decode(const std::string& json) {
  if (json.empty()) return {};
  const Json document = Json::parse(json);
  Report report{.paused = document.value("paused", ""), .error = document.value("error", "")};
  for (const Json& line : document.value("tables", Json::array())) {
    const auto name = std::ranges::find(kConditionNames, line.value("condition", ""));
    report.tables.push_back(
        {line.value("id", ""),
         {.source = line.value("source", ""),
          .table = line.value("table", ""),
          .condition = name == kConditionNames.end()
                           ? Standing::Condition::kHeld
                           : static_cast<Standing::Condition>(name - kConditionNames.begin()),
          .applied = line.value("applied", store::Version{0}),
          .problem = line.value("problem", "")}});
  }
  return report;
}

}  // namespace caravan::follow
