#include "pg/connection.h"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <thread>

#include "core/batch.h"
#include "core/job.h"
#include "pg/copy_format.h"
#include "pg/render.h"
#include "pg/settings.h"
#include "pg/url.h"

namespace caravan::pg {
namespace {

using namespace std::chrono_literals;

constexpr int kSliceMs = 50;

struct Setting {
  int since_version;
  std::string_view assignment;
};

constexpr auto kSettings = std::to_array<Setting>({
    {0, "DateStyle = 'ISO, YMD'"},
    {0, "IntervalStyle = postgres"},
    {0, "TimeZone = 'UTC'"},
    {0, "extra_float_digits = 3"},
    {0, "bytea_output = hex"},
    {0, "lc_monetary = 'C'"},
    {0, "xmloption = content"},
    {0, "array_nulls = on"},
    {0, "standard_conforming_strings = on"},
    {0, "default_transaction_isolation = 'read committed'"},
    {0, "synchronize_seqscans = off"},
    {0, "client_min_messages = error"},
    {0, "statement_timeout = 0"},
    // The server then lets go of the session's locks within minutes if this machine vanishes.
    {0, "tcp_keepalives_idle = 60"},
    {0, "tcp_keepalives_interval = 10"},
    {0, "tcp_keepalives_count = 6"},
    {90500, "row_security = off"},  // A policy that would hide rows is then an error.
    {90600, "idle_in_transaction_session_timeout = 0"},
    // Citus would send on the whole text that a SET came in, and run it again on each node.
    {110000, "citus.propagate_set_commands = none"},
    {140000, "idle_session_timeout = 0"},
    {170000, "transaction_timeout = 0"},
});

pg_conn* Connect(const Address& address) {
  std::vector<const char*> keywords;
  std::vector<const char*> values;
  const auto add = [&](const char* keyword, const char* value) {
    keywords.push_back(keyword);
    values.push_back(value);
  };
  // The URL overrides what comes before it, and is overridden by what follows.
  add("fallback_application_name", "caravan");
  const std::string timeout = std::to_string(address.connect_seconds);
  if (std::getenv("PGCONNECT_TIMEOUT") == nullptr) add("connect_timeout", timeout.c_str());
  add("keepalives_idle", "30");
  add("keepalives_interval", "10");
  add("keepalives_count", "6");
  add("dbname", address.url.c_str());
  add("host", address.host.c_str());
  add("hostaddr", address.ip.c_str());
  add("port", address.port.c_str());
  if (address.replication) add("replication", "database");
  add("client_encoding", "UTF8");
  add(nullptr, nullptr);
  return PQconnectdbParams(keywords.data(), values.data(), 1);
}

constexpr const char* kIdentifyTransaction =
    "SELECT txid_current(), pg_postmaster_start_time(), now()";

/// After a crash or a failover, an id that had not reached the log is given out again. A crash that
/// the postmaster outlives shows only in the statistics, which it resets.
constexpr const char* kLookUpTransaction = R"(
    SELECT txid_status($1), pg_postmaster_start_time() = $2
                            AND (pg_stat_get_bgwriter_stat_reset_time() > $3) IS NOT TRUE)";

/// Whether a transaction committed, if a new session can find that out within a few seconds.
std::optional<bool> DidCommit(const Address& address, const Row& transaction) {
  for (int attempt = 0; attempt < 20; ++attempt) {
    try {
      Connection connection(address, {});
      const Result found = connection.Query(
          kLookUpTransaction, {transaction.Text(0), transaction.Text(1), transaction.Text(2)});
      const std::string status = found[0].Text(0);
      if (status == "aborted") return false;
      if (!found[0].Bool(1)) break;
      if (status == "committed") return true;
    } catch (const ServerError&) {
      break;                  // Too old a server, or another one.
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it may be restarting.
    }
    std::this_thread::sleep_for(250ms);
  }
  return std::nullopt;
}

/// Asks the server to end the running statement. One that does not answer is not waited for.
void Cancel(pg_conn* connection) {
  const std::unique_ptr<PGcancelConn, decltype(&PQcancelFinish)> request(PQcancelCreate(connection),
                                                                         PQcancelFinish);
  if (PQcancelStart(request.get()) == 0) return;
  const auto deadline = std::chrono::steady_clock::now() + 3s;
  for (auto state = PGRES_POLLING_WRITING; state != PGRES_POLLING_OK &&
                                           state != PGRES_POLLING_FAILED &&
                                           std::chrono::steady_clock::now() < deadline;) {
    const auto event = static_cast<int16_t>(state == PGRES_POLLING_READING ? POLLIN : POLLOUT);
    pollfd ready{PQcancelSocket(request.get()), event, 0};
    if (poll(&ready, 1, kSliceMs) > 0) state = PQcancelPoll(request.get());
  }
}

void IgnoreNotice(void* /*unused*/, const PGresult* /*notice*/) {}

/// Why the session has ended. libpq leaves what the server said during a COPY IN unread until the
/// COPY is over, and then takes it for a notice.
std::string CauseOfLoss(pg_conn* connection) {
  std::string cause(Trim(PQerrorMessage(connection)));
  if (PQstatus(connection) != CONNECTION_BAD) return cause;
  const auto hear = [](void* into, const PGresult* notice) {
    *static_cast<std::string*>(into) = ServerError(notice).what();
  };
  PQsetNoticeReceiver(connection, hear, &cause);
  PQclear(PQgetResult(connection));
  PQisBusy(connection);
  PQsetNoticeReceiver(connection, IgnoreNotice, nullptr);
  return cause;
}

}  // namespace

Connection::Connection(const Address& address, std::stop_token stop)
    : url_(address.url), stop_(std::move(stop)) {
  const std::string label = DescribeUrl(url_);
  ThrowIfStopped(stop_);
  handle_.reset(Connect(address));
  if (PQstatus(handle_.get()) != CONNECTION_OK) {
    throw Error(
        fmt::format("cannot connect to {}: {}", label, Trim(PQerrorMessage(handle_.get()))));
  }
  PQsetNoticeReceiver(handle_.get(), IgnoreNotice, nullptr);
  PQsetnonblocking(handle_.get(), 1);

  std::string settings;
  if (address.bypass_group && PQparameterStatus(handle_.get(), "gp_server_version") != nullptr) {
    settings = "SET gp_resource_group_bypass = on;";
  }
  for (const auto& [since, assignment] : kSettings) {
    if (server_version() >= since) settings += fmt::format("SET {};", assignment);
    // The senders of releases before 2022 take one statement at a time.
    if (address.replication && !settings.empty()) Execute(std::exchange(settings, {}));
  }
  if (!settings.empty()) Execute(settings);
  // Where the server can, it then notices that Caravan was killed, and lets go of its locks.
  Attempt(R"(SELECT pg_catalog.set_config(name, '1000', false) FROM pg_catalog.pg_settings
             WHERE name = 'client_connection_check_interval')");
}

Result Connection::Query(const std::string& sql, const std::vector<std::string>& parameters) {
  Send(sql, parameters);
  return Collect();
}

Result Connection::Execute(const std::string& sql) {
  ThrowIfStopped(stop_);
  if (PQsendQuery(handle_.get(), sql.c_str()) == 0) ThrowLost();
  return Collect();
}

void Connection::ExecuteEach(const std::vector<std::string>& statements) {
  const bool alone = statements.size() > 1 && !is_in_transaction();
  if (alone) Execute("BEGIN");
  for (const std::string& sql : statements) Execute(sql);
  if (alone) Execute("COMMIT");
}

std::optional<ServerError> Connection::Attempt(const std::string& sql) {
  return Attempt([&] { Execute(sql); });
}

std::optional<ServerError> Connection::Attempt(const std::function<void()>& statements) {
  const bool nested = is_in_transaction();
  if (nested) Execute("SAVEPOINT attempt");
  try {
    statements();
  } catch (const ServerError& error) {
    if (PQstatus(handle_.get()) != CONNECTION_OK) throw;
    if (is_in_transaction()) Execute(nested ? "ROLLBACK TO attempt; RELEASE attempt" : "ROLLBACK");
    return error;
  }
  if (nested) Execute("RELEASE attempt");
  return std::nullopt;
}

std::vector<Result::Field> Connection::Describe(const std::string& sql) {
  if (PQsendPrepare(handle_.get(), "", sql.c_str(), 0, nullptr) == 0) ThrowLost();
  Collect();
  if (PQsendDescribePrepared(handle_.get(), "") == 0) ThrowLost();
  return Collect().fields();
}

int64_t Connection::CopyOut(const std::string& sql,
                            const std::function<void(std::span<char>)>& handle) {
  const bool binary = PQbinaryTuples(Query(sql).get()) != 0;
  std::string rows;
  const auto flush = [&] {
    if (!rows.empty()) handle(rows);
    rows.clear();
  };
  size_t header = binary ? kBinaryHeader.size() : 0;
  char* message = nullptr;
  for (int size = 0; (size = NextCopyMessage(message)) >= 0;) {
    const std::unique_ptr<char, decltype(&PQfreemem)> owner(message, PQfreemem);
    const std::span row =
        std::span(message, size).subspan(std::min<size_t>(std::exchange(header, 0), size));
    if (binary && row.size() <= kBinaryTrailer.size()) continue;
    if (std::ssize(rows) + size > kBatchBytes) flush();
    if (size > kBatchBytes) {
      handle(row);
    } else {
      rows.append(row.data(), row.size());
    }
  }
  const int64_t total = Collect().affected();
  flush();
  return total;
}

int Connection::NextCopyMessage(char*& message) {
  for (int misses = 0;; Receive()) {
    const int size = PQgetCopyData(handle_.get(), &message, 1);
    if (size < -1) ThrowLost();
    if (size != 0) return size;
    if (++misses > 1) WaitForRows();
  }
}

void Connection::BeginCopyIn(const std::string& sql) {
  Execute(sql);
  heard_ = false;
}

void Connection::PutCopyData(std::string_view data) {
  constexpr size_t kMessageBytes = 64 << 10;  // Both ends copy a message whole.
  for (size_t at = 0; at < data.size(); at += kMessageBytes) {
    const std::string_view part = data.substr(at, kMessageBytes);
    heard_ = heard_ || IsReadable();  // A write that must wait reads it, out of poll()'s sight.
    if (PQputCopyData(handle_.get(), part.data(), static_cast<int>(part.size())) != 1) ThrowLost();
    Flush();
  }
  heard_ = heard_ || IsReadable();
}

int64_t Connection::EndCopyIn() {
  if (PQputCopyEnd(handle_.get(), nullptr) != 1) ThrowLost();
  return Collect().affected();
}

void Connection::Commit() {
  const Result transaction = Query(kIdentifyTransaction);
  const Address server = address();
  ThrowIfStopped(stop_);
  const std::stop_token stop = std::exchange(stop_, {});
  try {
    Execute("COMMIT");
  } catch (const Error& error) {
    stop_ = stop;
    // Only then has the server answered. Some errors of a read leave libpq's status good.
    if (!is_in_transaction()) throw;
    const std::optional<bool> committed = DidCommit(server, transaction[0]);
    if (committed == false) throw;
    if (!committed) {
      throw Error(ErrorKind::kOutcomeUnknown,
                  fmt::format("the connection was lost during the commit: {}", error.what()),
                  "all the rows are there or none; look before you run this again");
    }
  }
  stop_ = stop;
}

int Connection::server_version() const { return PQserverVersion(handle_.get()); }

bool Connection::is_in_transaction() const {
  return PQtransactionStatus(handle_.get()) != PQTRANS_IDLE;
}

std::string Connection::Option(std::string_view keyword) const {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfo(handle_.get()), PQconninfoFree);
  for (const auto* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->keyword == keyword && option->val != nullptr) return option->val;
  }
  return {};
}

Address Connection::address() const {
  Address server{
      .url = url_, .host = Option("host"), .port = Option("port"), .ip = PQhostaddr(handle_.get())};
  if ((server.host + Option("hostaddr")).find(',') != std::string::npos) {
    server.host = PQhost(handle_.get());
    // Left empty, it would not replace the URL's list of ports.
    server.port = *PQport(handle_.get()) != '\0' ? PQport(handle_.get()) : "5432";
  }
  return server;
}

int Connection::socket() const { return PQsocket(handle_.get()); }

void Connection::Send(const std::string& sql, const std::vector<std::string>& parameters) {
  ThrowIfStopped(stop_);
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
  if (PQsendQueryParams(handle_.get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                        values.data(), nullptr, nullptr, 0) == 0) {
    ThrowLost();
  }
}

void Connection::Flush() {
  for (int state = 0; (state = PQflush(handle_.get())) != 0;) {
    if (state < 0) ThrowLost();
    Wait(true);
    if (!IsReadable()) continue;
    heard_ = true;
    Receive();
  }
}

Result Connection::Collect() {
  Flush();
  Result last(nullptr);
  std::optional<ServerError> failure;
  while (true) {
    while (PQisBusy(handle_.get()) != 0) {
      Wait(false);
      if (PQconsumeInput(handle_.get()) != 0) continue;
      if (failure) throw ServerError(*failure);
      ThrowLost();
    }
    Result next(PQgetResult(handle_.get()));
    if (next.get() == nullptr) break;
    const ExecStatusType status = PQresultStatus(next.get());
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
      return next;
    if (status == PGRES_FATAL_ERROR && !failure) failure.emplace(next.get());
    last = std::move(next);
  }
  if (failure) throw ServerError(*failure);
  return last;
}

bool Connection::IsReadable() const {
  pollfd request{socket(), POLLIN, 0};
  return poll(&request, 1, 0) > 0;
}

void Connection::Wait(bool to_write) {
  if (socket() < 0) ThrowLost();
  if (stop_.stop_requested()) {
    // Closing the socket would not end a statement that waits for a lock or builds an index.
    Cancel(handle_.get());
    ThrowIfStopped(stop_);
  }
  // Never for long: libpq may leave the end of a large TLS record unread, where poll() cannot see.
  pollfd request{socket(), static_cast<int16_t>(to_write ? POLLIN | POLLOUT : POLLIN), 0};
  poll(&request, 1, kSliceMs);
}

void Connection::WaitForRows() {
  // The server sends 8 KiB at a time. Being woken for each costs both ends more than the rows do.
  if (IsReadable()) return;
  std::this_thread::sleep_for(250us);
  Wait(false);
}

void Connection::Receive() {
  if (PQconsumeInput(handle_.get()) == 0) ThrowLost();
}

void Connection::ThrowLost() {
  throw Error(
      fmt::format("lost the connection to {}: {}", DescribeUrl(url_), CauseOfLoss(handle_.get())));
}

void Connection::Close::operator()(pg_conn* connection) const noexcept { PQfinish(connection); }

void PinSettingsAgain(Connection& session) {
  std::string settings = "SET client_encoding = 'UTF8';";
  for (const auto& [since, assignment] : kSettings) {
    if (session.server_version() >= since && !assignment.starts_with("TimeZone")) {
      settings += fmt::format("SET {};", assignment);
    }
  }
  session.Execute(settings);
}

std::string ArrayLiteral(std::span<const std::string> elements) {
  std::string literal = "{";
  for (const std::string& element : elements) {
    if (literal.size() > 1) literal += ',';
    AppendArrayElement(element, literal);
  }
  return literal + '}';
}

}  // namespace caravan::pg
