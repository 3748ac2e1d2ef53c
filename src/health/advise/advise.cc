#include "health/advise/advise.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/names.h"
#include "health/advise/check.h"
#include "health/document/amounts.h"
#include "health/query/lexer.h"
#include "health/query/sql_file.h"

namespace caravan::health::advise {
namespace {

using query::Session;
using query::TimedOut;

constexpr std::array kChecks = {CheckSubqueries, CheckNullKeys, CheckBroadcasts, CheckColocation,
                                CheckEstimates,  CheckSpills,   CheckPartitions};

std::string ReadStatement(const Options& options, Job& job) {
  const storage::Entry file = storage::Inspect(options.file, job.stop_token());
  std::vector<std::string> statements = query::ReadStatements(file, job);
  if (statements.size() > 1) {
    throw Error(ErrorKind::kUsage,
                fmt::format("{} holds {} statements, and advise takes one", file.label(),
                            statements.size()),
                "give settings in PGOPTIONS, as in PGOPTIONS='-c search_path=sales'");
  }
  const std::string word = query::FirstWord(statements.front());
  if (query::Token{.text = word}.IsAnyOf(
          {"explain", "begin", "commit", "set", "do", "call", "copy"})) {
    throw Error(ErrorKind::kUsage, fmt::format("{} starts with {}", file.label(), Excerpt(word)),
                "give the query by itself");
  }
  return std::move(statements.front());
}

class Advisor {
 public:
  Advisor(const Options& options, Job& job)
      : options_(options),
        job_(job),
        sql_(ReadStatement(options, job)),
        session_(options.url, options.bounds, job.stop_token()),
        catalog_(session_),
        inquiry_{sql_, session_.kind(), catalog_, job.stop_token()} {}

  Report Run() {
    const bool is_query = !session_.Describe(sql_).empty() && query::StartsAsQuery(sql_);
    if (!is_query && (options_.analyze || options_.check)) {
      throw Error(ErrorKind::kUsage, "only a query is run, and this statement would write",
                  "leave out --analyze and --check, or give just its SELECT");
    }
    ReadPlan();
    for (const auto check : kChecks) check(inquiry_);
    FindRewrite();
    if (options_.check) Compare();
    return Finish();
  }

 private:
  void Adopt(const std::string& json) {
    session_.End();
    plan_.emplace(json, session_.kind() == Kind::kGreenplum && session_.version() < 120000);
    inquiry_.steps = plan_->steps();
  }

  void ReadPlan() {
    try {
      const std::string form = "VERBOSE, FORMAT JSON";
      Adopt(session_.Explain(sql_, form));
      const char* const buffers = session_.kind() == Kind::kGreenplum ? "" : ", BUFFERS";
      if (options_.analyze) Adopt(session_.Measure(sql_, form + buffers));
    } catch (const TimedOut&) {
      inquiry_.findings.push_back(
          {"timeout", "the query", true,
           fmt::format("The server was still {} it after {}.{}", plan_ ? "running" : "planning",
                       document::Seconds(session_.timeout_seconds()),
                       plan_ ? " The plan here has only estimates." : ""),
           "Mend what else is found, or allow more with --timeout."});
    } catch (const pg::ServerError& error) {
      const bool is_limit =
          error.state() == "0A000" || error.state() == "XX000" || error.state() == "0AM00";
      if (plan_ || !is_limit || session_.kind() == Kind::kPostgres) throw;
      inquiry_.refusal = error.what();
      inquiry_.findings.push_back(
          {"refused", "the query", true,
           fmt::format("{} will not plan it: {}", warehouse::Name(session_.kind()), error.what()),
           error.hint().empty() ? "See the other findings." : error.hint()});
    }
  }

  void Take(rewrite::Rewritten step, Rewrite& rewrite, const std::string& subject) {
    for (const std::string& doubt : step.doubts) {
      report_.not_rewritten.push_back(fmt::format("{} was left as it is: {}.", subject, doubt));
    }
    if (step.changes.empty()) return;
    try {
      session_.Explain(step.sql, "COSTS");
      rewrite.sql = std::move(step.sql);
      rewrite.changes.insert(rewrite.changes.end(), step.changes.begin(), step.changes.end());
    } catch (const Error& error) {
      job_.ThrowIfCancelled();
      report_.not_rewritten.push_back(fmt::format(
          "{} was left as it is: the server cannot plan the rewrite: {}.", subject, error.what()));
    }
  }

  void FindRewrite() {
    Rewrite rewrite{.sql = sql_};
    rewrite::Rewritten joined = rewrite::Decorrelate(sql_, session_, job_.stop_token());
    const bool is_found =
        std::ranges::count(inquiry_.findings, "correlated-subquery", &Finding::check) > 0;
    if (!is_found && !joined.changes.empty()) {
      inquiry_.findings.push_back(
          {"correlated-subquery", "the query", !plan_,
           plan_ ? "It has a correlated subquery, which this server does not run row by row."
                 : "It has an aggregate subquery that refers to each row of the outer query.",
           plan_ ? "Nothing, here. The rewrite helps on servers that do."
                 : "Compute it once for all keys with GROUP BY, and join the result."});
    }
    if (!is_found && plan_) joined.doubts.clear();
    Take(std::move(joined), rewrite, "A subquery");
    for (const rewrite::Key& key : inquiry_.null_keys) {
      Take(rewrite::SplitNulls(rewrite.sql, key, session_, catalog_, job_.stop_token()), rewrite,
           fmt::format("The join on {}.{}", key.table->root, key.column));
    }
    if (!rewrite.changes.empty()) report_.rewrite = std::move(rewrite);
    session_.End();
  }

  std::optional<query::Rows> Try(const std::string& sql, Comparison::Run& run) {
    try {
      query::Answer answer = session_.Run(sql);
      run = {answer.seconds, answer.rows.count()};
      return std::move(answer.rows);
    } catch (const TimedOut&) {
      run = {.seconds = session_.timeout_seconds(), .timed_out = true};
    } catch (const pg::ServerError& error) {
      run.error = error.what();
    }
    return std::nullopt;
  }

  /// Under one snapshot. The rewrite goes first, so that a warm cache favours the original.
  void Compare() {
    if (!report_.rewrite) return job_.Note("there is no rewrite to check");
    Comparison& comparison = report_.comparison.emplace();
    const auto rewritten = Try(report_.rewrite->sql, comparison.rewrite);
    const auto original = Try(sql_, comparison.original);
    session_.End();
    if (!original || !rewritten) return;
    const auto difference = original->Difference("The original", *rewritten, "the rewrite");
    comparison.same_rows = !difference;
    comparison.rounded = !difference && !original->IsExactly(*rewritten);
    comparison.difference = difference.value_or("");
  }

  Report Finish() {
    report_.file = options_.file == "-" ? "standard input" : options_.file;
    report_.database = session_.label();
    report_.kind = warehouse::Name(session_.kind());
    for (Finding& finding : inquiry_.findings) {
      if (std::ranges::count(report_.findings, finding) == 0)
        report_.findings.push_back(std::move(finding));
    }
    std::ranges::stable_partition(report_.findings, &Finding::is_warning);
    if (plan_) report_.seconds = plan_->seconds();
    for (const Step& step : inquiry_.steps) {
      report_.steps.push_back({Clause("{}: ", step["Subplan Name"].text) + step.label(), step.depth,
                               step.estimate,
                               step.is_measured() ? std::optional(step.rows()) : std::nullopt,
                               step.loops(), step.own_seconds});
    }
    return std::move(report_);
  }

  const Options& options_;
  Job& job_;
  std::string sql_;
  Session session_;
  query::Catalog catalog_;
  std::optional<Plan> plan_;
  Inquiry inquiry_;
  Report report_;
};

}  // namespace

std::optional<double> Comparison::speedup() const {
  if (!rewrite.rows || !original.error.empty()) return std::nullopt;
  return original.seconds / rewrite.seconds;
}

bool Report::has_problems() const {
  return std::ranges::any_of(findings, &Finding::is_warning) ||
         (comparison && (comparison->same_rows == false || !comparison->rewrite.rows));
}

Report Advise(const Options& options, Job& job) { return Advisor(options, job).Run(); }

}  // namespace caravan::health::advise
