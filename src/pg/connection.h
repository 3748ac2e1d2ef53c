#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "pg/result.h"

struct pg_conn;

namespace caravan::pg {

/// Where to connect. `host` and `port`, if given, replace the URL's: a cluster's other nodes.
struct Address {
  std::string url;
  std::string host;
  std::string port;
  int connect_seconds = 15;   // Unless the URL or the environment says otherwise.
  bool replication = false;   // The session then takes replication commands, and no Query().
  bool bypass_group = false;  // On Greenplum it then does not wait for a slot in a resource group.
  std::string ip;             // Of `host`, whose name may stand for several servers.
};

/// One session, with every setting pinned that changes how values are spelled. Use from one thread
/// at a time. Statements throw ServerError. Once `stop` is asked for they are cancelled, throw
/// Error(kCancelled), and leave the connection good for nothing more.
class Connection {
 public:
  Connection(const Address& address, std::stop_token stop);

  /// Runs one statement, so `sql` may hold a user's expression.
  Result Query(const std::string& sql, const std::vector<std::string>& parameters = {});
  /// Runs several statements in one round trip, and returns the last one's result.
  Result Execute(const std::string& sql);
  /// Runs the statements one by one, all or none. Citus cannot take DDL among others in one text.
  void ExecuteEach(const std::vector<std::string>& statements);
  /// As Execute(), but if the server refuses, the error is returned and the transaction goes on.
  std::optional<ServerError> Attempt(const std::string& sql);
  std::optional<ServerError> Attempt(const std::function<void()>& statements);
  /// The columns that a query would give, without running it.
  std::vector<Result::Field> Describe(const std::string& sql);

  /// Runs COPY TO STDOUT, and hands over its whole rows some kBatchBytes at a time, without the
  /// binary header and trailer. Returns the server's count of them.
  int64_t CopyOut(const std::string& sql, const std::function<void(std::span<char>)>& handle);

  void BeginCopyIn(const std::string& sql);
  void PutCopyData(std::string_view data);
  /// Whether the server has spoken since BeginCopyIn(), which is nearly always to refuse a row.
  [[nodiscard]] bool copy_interrupted() const { return heard_; }
  /// Returns the server's count of rows. A bad row is reported only here.
  int64_t EndCopyIn();

  /// Commits, even if a stop is asked for meanwhile. If the reply is lost it asks the server what
  /// happened, and throws Error(kOutcomeUnknown) only if it cannot tell.
  void Commit();

  [[nodiscard]] int server_version() const;
  [[nodiscard]] bool is_in_transaction() const;
  /// The value that libpq uses for an option such as `sslmode`.
  [[nodiscard]] std::string Option(std::string_view keyword) const;
  /// The server that answered, so that more sessions reach the same one.
  [[nodiscard]] Address address() const;
  [[nodiscard]] int socket() const;

 private:
  friend class LogStream;

  struct Close {
    void operator()(pg_conn* connection) const noexcept;
  };

  void Send(const std::string& sql, const std::vector<std::string>& parameters);
  void Flush();
  /// The last result, or the one that starts a COPY.
  Result Collect();
  [[nodiscard]] bool IsReadable() const;
  void Wait(bool to_write);
  /// Its size; negative at the end.
  int NextCopyMessage(char*& message);
  void WaitForRows();
  void Receive();
  [[noreturn]] void ThrowLost();

  std::string url_;
  std::stop_token stop_;
  bool heard_ = false;
  std::unique_ptr<pg_conn, Close> handle_;
};

/// `{a,"b c"}`, for a parameter that is an array.
std::string ArrayLiteral(std::span<const std::string> elements);

}  // namespace caravan::pg
