#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/clock.h"
#include "core/job.h"

namespace caravan::health::guard {

/// From the mildest.
enum class Action : std::uint8_t { kLog, kMove, kCancel, kTerminate };

/// `log`, `move`, `cancel` or `terminate`
std::string_view Name(Action action);

/// Lists of names, in which `*` stands for any text and `?` for one character.
struct Selector {
  std::vector<std::string> roles;
  std::vector<std::string> databases;
  std::vector<std::string> applications;
  std::vector<std::string> groups;  // Resource groups or queues, and roles that have members.
};

/// One of the things that a rule can limit: see conditions.h.
struct Condition;

struct Rule {
  struct Limit {
    const Condition* condition = nullptr;
    int64_t amount = 0;  // Bytes, microseconds or a count.
  };

  std::string name;
  std::vector<Limit> limits;  // A session breaks the rule when it is over all of them.
  Selector only;              // It must be in each list that is not empty,
  Selector exempt;            // and in none of these, which include the whole file's.
  Action action = Action::kLog;
  std::string move_to;
};

/// Reads a TOML file. Throws Error(kUsage), naming the line, for anything that it does not know.
std::vector<Rule> ReadRules(const std::string& path);

/// What was done about one session that broke a rule.
struct Event {
  enum class Outcome : std::uint8_t {
    kReported,  // The action is kLog, or there was no `apply`.
    kDone,
    kGone,    // The query had ended by then, and nothing was done.
    kFailed,  // The server refused, or the query went on: see `error`.
  };

  Time time;
  std::string rule;
  Action action = Action::kLog;
  std::string move_to;
  Outcome outcome = Outcome::kReported;
  std::string reason;  // `has run for 2m05s, over the limit of 2m00s`
  std::string error;

  int pid = 0;
  std::string node;  // The Citus worker that the client is connected to, if any.
  std::string role;
  std::string database;
  std::string application;
  std::string client;
  std::string query;  // Its start, with ? for each value.
};

/// `reported`, `done`, `gone` or `failed`
std::string_view Name(Event::Outcome outcome);
/// One line for people, without the time.
std::string Describe(const Event& event);
/// One line of JSON.
std::string ToJson(const Event& event);

struct Options {
  std::string url;
  std::vector<Rule> rules;
  bool apply = false;
  std::chrono::microseconds every = std::chrono::seconds(5);
  bool once = false;   // Look once, and return.
  std::string record;  // A file to which each event is appended as a line of JSON.
};

/// Watches until `job` is cancelled, and then returns. Calls `report` on this thread, once for
/// each rule and query, and again if the action fails. Throws if at the start it cannot connect, or
/// the rules ask for what this server or role cannot do. Later failures go to Job::Log(), and it
/// connects again. With `once`, what it could not see goes to Job::Note().
void Watch(const Options& options, Job& job, const std::function<void(const Event&)>& report);

}  // namespace caravan::health::guard
