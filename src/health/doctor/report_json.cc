#include <nlohmann/json.hpp>

#include "health/doctor/doctor.h"

namespace caravan::health::doctor {

std::string ToJson(const Report& report) {
  using Json = nlohmann::ordered_json;
  Json document;
  document["database"] = report.database;
  document["server"] = report.server;
  document["time"] = FormatTime(report.time);
  document["seconds"] = report.seconds;
  for (const Severity severity : {Severity::kCritical, Severity::kWarning, Severity::kInfo}) {
    document["counts"][Name(severity)] = report.count(severity);
  }
  Json& findings = document["findings"] = Json::array();
  for (const Finding& finding : report.findings) {
    Json& entry = findings.emplace_back();
    entry["check"] = finding.check;
    entry["object"] = finding.object;
    entry["severity"] = Name(finding.severity);
    entry["evidence"] = finding.evidence;
    entry["fix"] = finding.fix;
  }
  for (const Outcome& outcome : report.checks) {
    Json& entry = document["checks"].emplace_back();
    entry["check"] = outcome.check;
    entry["status"] = Name(outcome.status);
    if (!outcome.reason.empty()) entry["reason"] = outcome.reason;
    entry["seconds"] = outcome.seconds;
  }
  return document.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace caravan::health::doctor
