#include <fmt/format.h>

#include <charconv>
#include <unordered_map>

#include "core/error.h"
#include "core/prefix.h"
#include "core/units.h"
#include "health/digest/log_file.h"
#include "health/digest/log_time.h"
#include "health/digest/sources.h"
#include "health/query/lexer.h"

namespace caravan::health::digest {
namespace {

constexpr const char* kLoggingHint =
    "set logging_collector = on, log_destination = csvlog or jsonlog, log_min_duration_statement, "
    "and an English or C lc_messages";

/// Takes a plain number off the start of `text`; 0 if there is none.
double TakeNumber(std::string_view& text) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  text.remove_prefix(end - text.begin());
  return number >= 0 && number < 1e15 ? number : 0;
}

double NumberAfter(std::string_view text, std::string_view word) {
  const size_t at = text.rfind(word);
  if (at == std::string_view::npos) return 0;
  text.remove_prefix(at + word.size());
  return TakeNumber(text);
}

/// The name in `SET application_name = 'name'`, which is all that Greenplum's log knows of it.
std::optional<std::string> ApplicationSetBy(std::string_view sql) {
  constexpr size_t kLongest = 120;
  if (sql.size() > kLongest || sql.empty() || query::Lower(sql.front()) != 's') return std::nullopt;
  query::Lexer lexer(sql);
  query::Token token;
  for (const char* word : {"set", "application_name"}) {
    if (!lexer.Next(token) || !token.Is(word)) return std::nullopt;
  }
  if (!lexer.Next(token) || !lexer.Next(token)) return std::nullopt;
  if (token.is_name()) return NameOf(token);
  if (token.kind != query::Token::Kind::kString || token.text.front() != '\'') return std::nullopt;
  return std::string(token.text.substr(1, token.text.size() - 2));
}

/// Turns a log's messages into costs.
class Interpreter {
 public:
  explicit Interpreter(const Options& options) : options_(options), tally_(options) {}

  void Read(const LogRecord& record) {
    if (!IsInPeriod(record.time)) return;
    const bool is_error = record.severity == "ERROR" || record.severity == "FATAL";
    if (is_error && !record.from_segment) ReadError(record);
    if (record.severity != "LOG") return;
    std::string_view message = record.message;
    if (TakePrefix(message, "temporary file: ")) {
      AddSideCost(record, {.temp_bytes = static_cast<int64_t>(NumberAfter(message, "size "))});
    } else if (message.starts_with("process ") && message.find(" acquired ") < 24) {
      AddSideCost(record, {.lock_seconds = NumberAfter(message, " after ") / 1000});
    } else if (record.from_segment) {
      return;
    } else if (TakePrefix(message, "duration: ")) {
      const double seconds = TakeNumber(message) / 1000;
      if (TakePrefix(message, " ms")) ReadDuration(record, seconds, message);
    } else if (const std::optional<uint64_t> shape = ReadStatement(record, message, 0)) {
      SessionOf(record).running = *shape;
    }
  }

  void Finish(Report& report, Job& job) {
    report.first = first_.text;
    report.last = last_.text;
    tally_.Finish(std::chrono::duration<double>(last_.time - first_.time).count(), report);
    if (report.total.calls == 0) {
      job.Note(options_.since || options_.until
                   ? "no statement was logged in this period"
                   : fmt::format("no statement was logged: {}", kLoggingHint));
    } else if (report.total.seconds == 0) {
      job.Note("the log has no durations, so calls are ranked: set log_min_duration_statement");
    }
  }

 private:
  static constexpr size_t kMostSessions = 50000;

  struct Session {
    uint64_t running = 0;  // The shape of a statement that was logged as it began.
    std::string application;
  };
  struct Moment {
    Time time;
    std::string text;
  };

  bool IsInPeriod(std::string_view text) {
    now_ = WallClock(text);
    if (!options_.since && !options_.until) return true;
    const auto offset = options_.log_offset ? options_.log_offset : OffsetOf(text);
    if (!offset) {
      throw Error(
          ErrorKind::kUsage,
          fmt::format("the zone of the log's time {} is ambiguous or unknown", Excerpt(text)),
          "give its offset from UTC, as in --log-offset +08");
    }
    const Time time = now_ - *offset;
    return time >= options_.since.value_or(time) && (!options_.until || time < *options_.until);
  }

  static uint64_t KeyOf(const LogRecord& record) {
    // Greenplum numbers its sessions anew after a restart.
    const std::hash<std::string_view> hash;
    return hash(record.session) ^ (hash(record.client.user) << 1);
  }

  Session* FindSession(const LogRecord& record) {
    if (sessions_.empty() && older_sessions_.empty()) return nullptr;
    const uint64_t key = KeyOf(record);
    if (const auto found = sessions_.find(key); found != sessions_.end()) return &found->second;
    auto older = older_sessions_.extract(key);
    return older ? &sessions_.insert(std::move(older)).position->second : nullptr;
  }

  /// A session is forgotten once very many others have spoken since it last did.
  Session& SessionOf(const LogRecord& record) {
    if (sessions_.size() >= kMostSessions) older_sessions_ = std::exchange(sessions_, {});
    Session* const session = FindSession(record);
    return session != nullptr ? *session : sessions_[KeyOf(record)];
  }

  uint64_t TakeRunning(const LogRecord& record) {
    Session* const session = FindSession(record);
    return session != nullptr ? std::exchange(session->running, 0) : 0;
  }

  Client ClientOf(const LogRecord& record) {
    Client client = record.client;
    const Session* const session = client.application.empty() ? FindSession(record) : nullptr;
    if (session != nullptr) client.application = session->application;
    return client;
  }

  uint64_t Add(const LogRecord& record, std::string_view sql, const Cost& cost) {
    if (first_.text.empty() || now_ < first_.time) first_ = {now_, std::string(record.time)};
    if (now_ > last_.time) {
      last_.time = now_;
      last_.text = record.time;
    }
    return tally_.Add(sql, ClientOf(record), cost);
  }

  void AddSideCost(const LogRecord& record, const Cost& cost) {
    if (record.statement.empty()) {
      tally_.AddMore(0, record.client, cost);
    } else {
      Add(record, record.statement, cost);
    }
  }

  /// Of the steps of the extended protocol, the first execution is the call.
  std::optional<uint64_t> ReadStatement(const LogRecord& record, std::string_view message,
                                        double seconds) {
    bool is_call = true;
    if (!TakePrefix(message, "statement: ")) {
      is_call = message.starts_with("execute ") && !message.starts_with("execute fetch from ");
      const bool is_step = TakePrefix(message, "execute ") || TakePrefix(message, "parse ") ||
                           TakePrefix(message, "bind ");
      const size_t colon = message.find(": ");
      if (!is_step || colon == std::string_view::npos) return std::nullopt;
      message.remove_prefix(colon + 2);
    }
    if (record.client.application.empty()) {
      if (auto name = ApplicationSetBy(message)) SessionOf(record).application = std::move(*name);
    }
    return Add(record, message,
               {.calls = is_call ? 1 : 0, .seconds = seconds, .max_seconds = seconds});
  }

  void ReadDuration(const LogRecord& record, double seconds, std::string_view rest) {
    if (TakePrefix(rest, "  ")) {
      // Not auto_explain's plans, whose statements have a line of their own.
      if (ReadStatement(record, rest, seconds)) TakeRunning(record);
    } else if (const uint64_t shape = TakeRunning(record); shape != 0) {
      tally_.AddMore(shape, ClientOf(record), {.seconds = seconds, .max_seconds = seconds});
    }
  }

  void ReadError(const LogRecord& record) {
    const uint64_t running = TakeRunning(record);
    // A session may be ended long after its last statement.
    if (record.statement.empty() && (running == 0 || record.severity == "FATAL")) return;
    const uint64_t shape = record.statement.empty() ? running : Add(record, record.statement, {});
    if (shape != running) tally_.AddMore(shape, ClientOf(record), {.calls = 1});
    tally_.AddFailure(shape, ClientOf(record), record.state);
  }

  const Options& options_;
  Tally tally_;
  std::unordered_map<uint64_t, Session> sessions_;
  std::unordered_map<uint64_t, Session> older_sessions_;
  Time now_;
  Moment first_;
  Moment last_;
};

}  // namespace

Report DigestLogs(const Options& options, Job& job) {
  Report report;
  Interpreter interpreter(options);
  std::vector<std::string> others;
  std::string first_damage;
  std::unordered_map<std::string, std::string> read;
  int64_t twins = 0;
  std::string first_twin;
  for (const files::InputFile& file : ListLogs(options.places, job)) {
    std::optional<std::string> twin;
    bool is_first = true;
    const LogCounts counts = ReadLog(file, job, [&](const LogRecord& record) {
      if (std::exchange(is_first, false)) {
        const auto [earlier, is_new] = read.emplace(IdentityOf(file, record), file.entry.label());
        if (!is_new) twin = earlier->second;
      }
      if (!twin) interpreter.Read(record);
      return !twin;
    });
    if (twin) {
      if (twins++ == 0) first_twin = fmt::format("{}, which repeats {}", file.entry.label(), *twin);
      continue;
    }
    if (!counts.is_log) {
      others.push_back(file.entry.label());
      continue;
    }
    report.source = ++report.files == 1 ? file.entry.label() : Count(report.files, "log");
    report.bytes += counts.bytes;
    report.records += counts.records;
    report.damaged += counts.damaged;
    if (first_damage.empty() && counts.damaged > 0) {
      first_damage = fmt::format("{}, line {}", file.entry.label(), counts.first_damaged_line);
    }
  }
  if (report.records == 0 && !others.empty()) {
    throw Error(others.front() + " is not a csvlog, a jsonlog or Greenplum's CSV log",
                kLoggingHint);
  }
  if (!others.empty()) {
    job.Note(fmt::format("left out {} of another format, such as {}",
                         Count(std::ssize(others), "file"), others.front()));
  }
  if (twins > 0) {
    job.Note(fmt::format("left out {} read already, such as {}", Count(twins, "log"), first_twin));
  }
  if (report.damaged > 0) {
    job.Note(fmt::format("left out {} cut off or damaged, the first at {}",
                         Count(report.damaged, "record"), first_damage));
  }
  interpreter.Finish(report, job);
  return report;
}

}  // namespace caravan::health::digest
