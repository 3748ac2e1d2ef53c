#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/names.h"
#include "health/document/layout.h"
#include "health/guard/guard.h"
#include "health/observe/nodes.h"

namespace caravan::health::guard {
namespace {

std::string Deed(const Event& event) {
  const std::string to = Clause(" to {}", event.move_to);
  if (event.action == Action::kLog) return "logged";
  switch (event.outcome) {
    case Event::Outcome::kReported:
      return fmt::format("would {}{}", Name(event.action), to);
    case Event::Outcome::kGone:
      return fmt::format("did not {}, as it had moved on", Name(event.action));
    case Event::Outcome::kFailed:
      return fmt::format("could not {}{} ({})", Name(event.action), to, event.error);
    case Event::Outcome::kDone:
      break;
  }
  if (event.action == Action::kMove) return "moved" + to;
  return event.action == Action::kCancel ? "cancelled" : "terminated";
}

}  // namespace

std::string_view Name(Action action) {
  return std::array{"log", "move", "cancel", "terminate"}.at(static_cast<size_t>(action));
}

std::string_view Name(Event::Outcome outcome) {
  return std::array{"reported", "done", "gone", "failed"}.at(static_cast<size_t>(outcome));
}

std::string Describe(const Event& event) {
  return document::OneLine(fmt::format("{}: {}: session {}{} of {} in {} {}: {}", event.rule,
                                       Deed(event), event.pid, On(event.node), event.role,
                                       event.database, event.reason, event.query));
}

std::string ToJson(const Event& event) {
  using Json = nlohmann::ordered_json;
  Json line;
  line["time"] = FormatTime(event.time);
  line["rule"] = event.rule;
  line["action"] = Name(event.action);
  if (!event.move_to.empty()) line["move_to"] = event.move_to;
  line["outcome"] = Name(event.outcome);
  line["reason"] = event.reason;
  if (!event.error.empty()) line["error"] = event.error;
  line["pid"] = event.pid;
  if (!event.node.empty()) line["node"] = event.node;
  line["role"] = event.role;
  line["database"] = event.database;
  line["application"] = event.application;
  line["client"] = event.client;
  line["query"] = event.query;
  return line.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace caravan::health::guard
