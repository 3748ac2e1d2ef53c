#include "health/doctor/doctor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "core/seconds.h"
#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/observe/lookout.h"

namespace caravan::health::doctor {
namespace {

using Clock = std::chrono::steady_clock;

void RequireValid(const Options& options) {
  const auto names = AllChecks() | std::views::transform(&Check::name);
  for (const auto* list : {&options.only, &options.skipped}) {
    for (const std::string& name : *list) {
      if (std::ranges::count(names, name) > 0) continue;
      throw Error(ErrorKind::kUsage, "there is no check called " + Excerpt(name),
                  fmt::format("the checks are {}", fmt::join(names, ", ")));
    }
  }
  if (options.timeout.count() <= 0) throw Error(ErrorKind::kUsage, "the timeout cannot be 0");
}

/// The URL of a session on Greenplum's coordinator that leaves the segments out.
std::string InUtilityMode(const std::string& url) {
  if (url.find("://") == std::string::npos) return url + " options='-c gp_session_role=utility'";
  return url + (url.find('?') == std::string::npos ? '?' : '&') +
         "options=-c%20gp_session_role%3Dutility";
}

std::string DescribeServer(Server& server) {
  const char* sql = "SELECT 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1)";
  if (server.is_greenplum()) {
    sql = R"(SELECT coalesce(substring(version(), '\((\D+ [\d.]+)'), 'Greenplum'))";
  } else if (server.is_citus()) {
    sql = R"(SELECT 'Citus ' || current_setting('citus.version') || ' on PostgreSQL '
                    || split_part(current_setting('server_version'), ' ', 1))";
  }
  return server.connection.Query(sql)[0].Text(0);
}

/// Why a check failed, and what to do about it.
Gap Explain(const Error& error) {
  const auto* const refusal = dynamic_cast<const pg::ServerError*>(&error);
  const std::string state = refusal != nullptr ? refusal->state() : "";
  if (state == "55P03") return {"it would have waited for a lock", "Look again once that is free."};
  if (state == "57014" || dynamic_cast<const Silence*>(&error) != nullptr) {
    return {"it ran out of time", "Give a longer --timeout, or look again when the load is less."};
  }
  return {error.what(), state == "42501" ? "Connect as a role that may see this."
                                         : "See to the cause, and look again."};
}

class Doctor {
 public:
  Doctor(const Options& options, Job& job) : options_(options), job_(job) {}

  Report Examine() && {
    const Clock::time_point start = Clock::now();
    report_.time = Now();
    const Kind kind = Connect();
    std::vector<const Check*> chosen;
    for (const Check& check : AllChecks()) {
      const auto is_in = [&](const auto& names) {
        return std::ranges::count(names, check.name) > 0;
      };
      if (check.IsFor(kind) && !is_in(options_.skipped) &&
          (options_.only.empty() || is_in(options_.only))) {
        chosen.push_back(&check);
      }
    }
    if (chosen.empty()) {
      throw Error(ErrorKind::kUsage, fmt::format("none of those checks is for {}", Name(kind)));
    }
    job_.progress().total += std::ssize(chosen);
    for (const Check* check : chosen) {
      Run(*check);
      ++job_.progress().done;
    }
    report_.findings.insert(report_.findings.end(), unchecked_.begin(), unchecked_.end());
    std::ranges::stable_sort(report_.findings, std::greater(), &Finding::severity);
    report_.seconds = SecondsSince(start);
    return std::move(report_);
  }

 private:
  Kind Connect() {
    try {
      return Open(options_.url);
    } catch (const pg::ServerError& error) {
      if (!ConnectAlone(error)) throw;
    } catch (const Silence& error) {
      if (!ConnectAlone(error)) throw;
    }
    return Kind::kGreenplum;
  }

  /// Without one of its segments, Greenplum lets a client in but refuses its first SET.
  bool ConnectAlone(const Error& cause) {
    records_.outage = cause.what();
    try {
      return Open(InUtilityMode(options_.url)) == Kind::kGreenplum;
    } catch (const Error&) {
      job_.ThrowIfCancelled();
      return false;
    }
  }

  Kind Open(const std::string& url) {
    Kind kind{};
    lookout_.emplace(url, options_.timeout, job_).Connect();
    lookout_->Run([&](Server& server, Job&) {
      kind = server.kind;
      report_.database = server.label;
      report_.server = DescribeServer(server);
    });
    return kind;
  }

  void Run(const Check& check) {
    const Clock::time_point start = Clock::now();
    Outcome outcome{std::string(check.name), std::string(check.title)};
    std::optional<Exam> exam;
    Gaps gaps;
    try {
      if (check.needs_segments && !records_.outage.empty()) throw Error("it needs every segment");
      Reconnect();
      lookout_->Run([&](Server& server, Job& part) {
        check.run(exam.emplace(Exam{server, options_, part, records_}));
      });
      gaps = exam->gaps;
      if (!gaps.empty()) outcome.status = Outcome::Status::kPartial;
    } catch (const Error& error) {
      job_.ThrowIfCancelled();
      gaps = {Explain(error)};
      outcome.status = Outcome::Status::kFailed;
    }
    if (exam) Collect(outcome.check, *exam);
    for (auto gap = gaps.begin(); gap != gaps.end(); ++gap) {
      if (std::find(gaps.begin(), gap, *gap) != gap) continue;
      outcome.reason += (outcome.reason.empty() ? "" : "; ") + gap->reason;
      const bool failed = outcome.status == Outcome::Status::kFailed;
      unchecked_.push_back({"not-checked", outcome.check, WarningIf(failed),
                            (failed ? "Could not run: " : "Incomplete: ") + gap->reason,
                            gap->remedy});
    }
    outcome.seconds = SecondsSince(start);
    report_.checks.push_back(std::move(outcome));
  }

  /// Once the server is lost, the remaining checks do not each wait for it.
  void Reconnect() {
    if (lost_) std::rethrow_exception(lost_);
    try {
      lookout_->Connect();
    } catch (const Error&) {
      lost_ = std::current_exception();
      throw;
    }
  }

  void Collect(const std::string& check, Exam& exam) {
    std::ranges::stable_sort(exam.findings, std::greater(), &Finding::weight);
    for (Finding& finding : exam.findings) {
      report_.findings.emplace_back(std::move(finding)).check = check;
    }
    for (Measure& measure : exam.measures) {
      report_.measures.emplace_back(std::move(measure)).check = check;
    }
  }

  const Options& options_;
  Job& job_;
  std::optional<Lookout> lookout_;
  std::exception_ptr lost_;
  Records records_;
  Report report_;
  std::vector<Finding> unchecked_;
};

}  // namespace

std::string_view Name(Severity severity) {
  return std::array{"info", "warning", "critical"}.at(static_cast<size_t>(severity));
}

std::string_view Name(Outcome::Status status) {
  return std::array{"done", "partial", "failed"}.at(static_cast<size_t>(status));
}

int64_t Report::count(Severity severity) const {
  return std::ranges::count(findings, severity, &Finding::severity);
}

bool Report::has_problems() const { return count(Severity::kInfo) < std::ssize(findings); }

Report Examine(const Options& options, Job& job) {
  RequireValid(options);
  return Doctor(options, job).Examine();
}

}  // namespace caravan::health::doctor
