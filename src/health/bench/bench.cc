#include "health/bench/bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "core/names.h"
#include "core/units.h"
#include "health/document/save.h"
#include "health/query/session.h"
#include "health/query/sql_file.h"

namespace caravan::health::bench {
namespace {

using namespace std::chrono_literals;
using query::Session;
using Status = Outcome::Status;

constexpr std::string_view kEnding = ".sql";

struct Task {
  std::string name;
  std::string sql;
  std::string fault;  // Why it cannot be run.
};

/// A task for each statement of a file; or, if one is no query, a single faulty one.
void AddTasks(const storage::Entry& file, std::vector<Task>& tasks, Job& job) {
  std::string name = file.name();
  if (ToLower(name).ends_with(kEnding)) name.resize(name.size() - kEnding.size());
  try {
    const std::vector<std::string> statements = query::ReadStatements(file, job);
    if (const auto other = std::ranges::find_if_not(statements, query::StartsAsQuery);
        other != statements.end()) {
      throw Error(fmt::format("only queries are run, and {} has a statement that starts with {}",
                              file.name(), Excerpt(query::FirstWord(*other))));
    }
    for (size_t i = 0; i < statements.size(); ++i) {
      tasks.push_back(
          {statements.size() == 1 ? name : fmt::format("{}#{}", name, i + 1), statements[i]});
    }
  } catch (const Error& error) {
    job.ThrowIfCancelled();
    tasks.push_back({.name = name, .fault = error.what()});
  }
}

std::vector<Task> ReadTasks(const std::string& path, Job& job) {
  const storage::Entry named = storage::Inspect(path, job.stop_token());
  if (named.shape == storage::Shape::kNothing) throw Error("there is no file or folder " + path);
  std::vector<Task> tasks;
  if (named.shape != storage::Shape::kFolder) {
    AddTasks(named, tasks, job);
    return tasks;
  }
  for (const storage::Entry& file : storage::Children(path, job.stop_token()).entries) {
    if (ToLower(file.path).ends_with(kEnding)) AddTasks(file, tasks, job);
  }
  if (tasks.empty()) throw Error(fmt::format("the folder {} holds no .sql files", path));
  return tasks;
}

/// By the user's name for it, else its kind, else its database, else its place in the list.
void NameDatabases(std::vector<Report::Database>& databases) {
  const std::vector<Report::Database> given = databases;
  const auto database_of = [](const Report::Database& each) {
    return each.label.substr(each.label.rfind('/') + 1);
  };
  for (size_t i = 0; i < given.size(); ++i) {
    const Report::Database& each = given[i];
    if (!each.name.empty() && std::ranges::count(given, each.name, &Report::Database::name) == 1) {
      continue;
    }
    databases[i].name = each.kind;
    if (std::ranges::count(given, each.kind, &Report::Database::kind) == 1) continue;
    const std::string database = database_of(each);
    const bool tells = !database.empty() && std::ranges::count(given, database, database_of) == 1;
    databases[i].name = tells ? database : fmt::format("{}-{}", each.kind, i + 1);
  }
}

/// One query on one database.
class Trial {
 public:
  Trial(const Task& task, Session& session, Outcome& outcome, Job& job)
      : task_(task), session_(session), outcome_(outcome), job_(job) {}

  void RunOnce() {
    if (!outcome_.is_done()) return;
    try {
      if (!task_.fault.empty()) throw Error(task_.fault);
      if (!rows_) outcome_.plan = session_.Explain(task_.sql, "COSTS");
      query::Answer answer = session_.Run(task_.sql);
      outcome_.runs.push_back(answer.seconds);
      outcome_.rows = answer.rows.count();
      varies_ = varies_ || (rows_ && rows_->Difference("", answer.rows, ""));
      if (!rows_) rows_ = std::move(answer.rows);
    } catch (const Error& error) {
      job_.ThrowIfCancelled();
      Fail(error);
    }
    session_.End();
  }

  [[nodiscard]] const query::Rows* rows() const { return outcome_.is_done() ? &*rows_ : nullptr; }
  [[nodiscard]] bool varies() const { return varies_; }

 private:
  void Fail(const Error& error) {
    const auto* const refusal = dynamic_cast<const pg::ServerError*>(&error);
    outcome_.status =
        dynamic_cast<const query::TimedOut*>(&error) ? Status::kTimedOut : Status::kFailed;
    outcome_.error = error.what() + Clause(" ({})", error.hint());
    if (refusal != nullptr) outcome_.state = refusal->state();
    if (outcome_.status == Status::kFailed && !outcome_.plan.empty()) AwaitRecovery();
  }

  /// A query may have crashed its server, which should not fail those that follow.
  void AwaitRecovery() {
    for (int attempt = 0; attempt < 30; ++attempt) {
      try {
        session_.Ask("SELECT 1");
        return;
      } catch (const Error&) {
        job_.Sleep(1s);
      }
    }
  }

  const Task& task_;
  Session& session_;
  Outcome& outcome_;
  Job& job_;
  std::optional<query::Rows> rows_;
  bool varies_ = false;
};

void Compare(std::span<const Trial> trials, std::span<const Report::Database> databases,
             Query& query) {
  const size_t first = std::ranges::find_if(trials, &Trial::rows) - trials.begin();
  for (size_t i = first + 1; i < trials.size(); ++i) {
    if (trials[i].rows() == nullptr) continue;
    const auto difference = trials[first].rows()->Difference(databases[first].name,
                                                             *trials[i].rows(), databases[i].name);
    query.rounded =
        !difference && (query.rounded || !trials[first].rows()->IsExactly(*trials[i].rows()));
    if (!difference) continue;
    const bool varies = std::ranges::any_of(trials, &Trial::varies);
    query.difference = *difference + (varies ? "; its rows also vary from run to run" : "");
    return;
  }
}

void SavePlans(const Query& query, const Report& report, const std::string& folder) {
  for (size_t i = 0; i < query.outcomes.size(); ++i) {
    if (query.outcomes[i].plan.empty()) continue;
    std::string name = report.databases[i].name;
    std::ranges::replace_if(name, [](char c) { return c == '/' || c == '.'; }, '_');
    document::Save(query.outcomes[i].plan, fmt::format("{}/{}/{}.txt", folder, name, query.name));
  }
}

}  // namespace

double Outcome::seconds() const {
  std::vector<double> sorted = runs;
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

std::string_view Name(Status status) {
  return status == Status::kDone ? "ok" : (status == Status::kFailed ? "failed" : "timeout");
}

int64_t Query::answers() const { return std::ranges::count_if(outcomes, &Outcome::is_done); }

bool Report::has_problems() const {
  return std::ranges::any_of(queries, [](const Query& query) {
    return query.answers() < std::ssize(query.outcomes) || !query.difference.empty();
  });
}

Report Run(const Options& options, Job& job) {
  const std::vector<Task> tasks = ReadTasks(options.queries, job);
  Report report{.runs = options.runs};
  std::deque<Session> sessions;
  for (const Options::Database& database : options.databases) {
    const Session& session = sessions.emplace_back(database.url, options.bounds, job.stop_token());
    report.databases.push_back(
        {database.name, session.label(), std::string(warehouse::Name(session.kind()))});
    report.timeout = session.timeout_seconds();
  }
  NameDatabases(report.databases);

  for (const Task& task : tasks) {
    job.Log(fmt::format("{} ({} of {})", task.name, report.queries.size() + 1, tasks.size()));
    Query& query = report.queries.emplace_back(task.name, std::vector<Outcome>(sessions.size()));
    std::vector<Trial> trials;
    trials.reserve(sessions.size());
    for (size_t i = 0; i < sessions.size(); ++i) {
      trials.emplace_back(task, sessions[i], query.outcomes[i], job);
    }
    // The databases take turns, and none always goes first.
    for (int run = 0; run < options.runs; ++run) {
      for (size_t i = 0; i < trials.size(); ++i) {
        trials[(report.queries.size() + run + i) % trials.size()].RunOnce();
      }
    }
    Compare(trials, report.databases, query);
    if (!options.plans.empty()) SavePlans(query, report, options.plans);
  }
  return report;
}

}  // namespace caravan::health::bench
