#include "health/query/session.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <thread>

#include "core/job.h"
#include "core/seconds.h"
#include "core/sleep.h"
#include "core/units.h"
#include "health/query/lexer.h"
#include "health/query/reach.h"
#include "health/query/sql_file.h"

namespace caravan::health::query {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Asks `source` to stop after `time`, unless the thread is destroyed first.
std::jthread StopAfter(Clock::duration time, std::stop_source& source) {
  return std::jthread([time, &source](const std::stop_token& done) {
    if (SleepUnlessStopped(time, done)) source.request_stop();
  });
}

}  // namespace

Session::Session(std::string url, const Bounds& bounds, std::stop_token stop)
    : url_(std::move(url)),
      timeout_(
          std::min<std::chrono::microseconds>(bounds.timeout, std::chrono::milliseconds(INT_MAX))),
      allowed_functions_(bounds.allowed_functions),
      stop_(std::move(stop)) {
  Guard([](pg::Connection&) {});
  End();
}

double Session::timeout_seconds() const { return std::chrono::duration<double>(timeout_).count(); }

void Session::Connect() {
  server_.emplace(pg::Address{url_}, hang_up_.get_token());
  kind_ = server_->kind;
  version_ = server_->version();
  label_ = server_->label;
  // A user's query must mean here what it means in their own sessions.
  server_->connection.Execute(
      "RESET DateStyle; SET DateStyle = ISO; RESET TimeZone; RESET array_nulls; RESET xmloption");
  has_old_strings_ = server_->connection
                         .Query(R"(SELECT reset_val = 'off' FROM pg_catalog.pg_settings
      WHERE name = 'standard_conforming_strings')")[0]
                         .Bool(0);
  if (version_ >= 90500) server_->connection.Execute("RESET row_security");
}

void Session::Begin() {
  // After its first query, a transaction can no longer be made writable.
  server_->connection.Execute(fmt::format(
      "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1; SET LOCAL lock_timeout = '10s';"
      "SET LOCAL statement_timeout = {}",
      std::chrono::ceil<std::chrono::milliseconds>(timeout_).count()));
}

void Session::End() {
  if (!server_ || !server_->connection.is_in_transaction()) return;
  try {
    const std::jthread watchdog = StopAfter(10s, hang_up_);
    server_->connection.Execute("ROLLBACK; SELECT pg_catalog.pg_advisory_unlock_all()");
  } catch (const Error&) {
    server_.reset();  // That rolls back too.
  }
}

void Session::Guard(const std::function<void(pg::Connection&)>& statement) {
  if (hang_up_.stop_requested()) {
    server_.reset();
    hang_up_ = {};
  }
  const std::stop_callback cancel(stop_, [this] { hang_up_.request_stop(); });
  if (!server_) Connect();
  const Clock::time_point start = Clock::now();
  try {
    // A server may not heed its timeout: some of Citus's planner never looks at it.
    const std::jthread watchdog =
        timeout_ > 0s ? StopAfter(timeout_ + 3s, hang_up_) : std::jthread();
    if (!server_->connection.is_in_transaction()) Begin();
    statement(server_->connection);
  } catch (const Error& error) {
    const bool late = timeout_ > 0s && Clock::now() - start >= timeout_;
    const auto* const refusal = dynamic_cast<const pg::ServerError*>(&error);
    const bool cancelled = refusal ? refusal->state() == "57014" : hang_up_.stop_requested();
    End();
    ThrowIfStopped(stop_);
    if (!late || !cancelled) throw;
    throw TimedOut("still running after " + Duration(timeout_seconds()),
                   "allow more with --timeout");
  }
}

std::vector<pg::Result::Field> Session::Describe(const std::string& sql) {
  const auto is_in_doubt = [](const Token& token) {
    return token.text.starts_with('\'') && token.text.find('\\') != std::string_view::npos;
  };
  if (has_old_strings_ && std::ranges::any_of(Tokenize(sql), is_in_doubt)) {
    throw Error("a string has a backslash, and standard_conforming_strings is off",
                "write it as E'…'");
  }
  std::vector<pg::Result::Field> fields;
  Guard([&](pg::Connection& connection) { fields = connection.Describe(sql); });
  return fields;
}

std::string Session::Explain(const std::string& sql, const std::string& options) {
  const std::vector<std::string> lines = Ask(fmt::format("EXPLAIN ({}) {}", options, sql)).Texts();
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

void Session::RequireSafe(const std::string& sql) {
  for (const std::string& name : Reach(*this, sql).unsafe_functions) {
    if (std::ranges::count(allowed_functions_, name) > 0) continue;
    throw Error(
        fmt::format("it calls {}, whose effects a read-only transaction may not stop", name),
        fmt::format("if that is safe, give --allow-function {}", name));
  }
}

std::string Session::Measure(const std::string& sql, const std::string& options) {
  RequireSafe(sql);
  return Explain(sql, "ANALYZE, " + options);
}

Answer Session::Run(const std::string& sql) {
  // What parses by itself as one statement cannot reach out of the parentheses below.
  const std::vector<pg::Result::Field> fields = Describe(sql);
  if (!StartsAsQuery(sql) || fields.empty()) throw Error("it is not a query that gives rows");
  RequireSafe(sql);
  Answer answer{.rows = Rows(fields)};
  // Unlike a cursor, COPY leaves the planner free to use parallel workers.
  Guard([&](pg::Connection& connection) {
    const Clock::time_point start = Clock::now();
    connection.CopyOut(fmt::format("COPY ({}\n) TO STDOUT", sql), [&](std::span<char> lines) {
      ThrowIfStopped(hang_up_.get_token());
      answer.rows.Add({lines.data(), lines.size()});
    });
    answer.seconds = SecondsSince(start);
  });
  return answer;
}

pg::Result Session::Ask(const std::string& sql, const std::vector<std::string>& parameters) {
  pg::Result result(nullptr);
  Guard([&](pg::Connection& connection) { result = connection.Query(sql, parameters); });
  return result;
}

}  // namespace caravan::health::query
