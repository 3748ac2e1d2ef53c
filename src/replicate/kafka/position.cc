#include "replicate/kafka/position.h"

#include <string>

namespace caravan::replicate {
namespace {

using enum SourcePosition::Grain;

std::optional<uint64_t> Number(std::string_view text) { return ParseInteger<uint64_t>(text); }

/// Rows arrive in the order of their commits, which their own LSNs are not in. `sequence` is the
/// text `["LSN of the commit before","LSN of the row"]`, either of which may be null.
SourcePosition OfPostgres(const Json& source) {
  const auto lsn = Number(source["lsn"].text);
  if (!lsn) return {};
  SourcePosition position{kStatement, {*lsn}, *lsn, Number(source["txId"].text).value_or(0)};
  if (const std::string_view sequence = source["sequence"].text; sequence.starts_with("[\"")) {
    position.major[0] = Number(sequence.substr(2, sequence.find('"', 2) - 2)).value_or(0);
  } else if (!sequence.empty()) {
    position.major[0] = 0;
  } else {
    position.only_rises = false;
  }
  return position;
}

SourcePosition OfMySql(const Json& source) {
  const std::string_view file = source["file"].text;
  const auto number = Number(file.substr(file.rfind('.') + 1));
  const auto offset = Number(source["pos"].text);
  if (!number || !offset) return {};
  // The events of one compressed transaction share an offset, and each counts its rows anew.
  return {kTransaction, {*number, *offset}};
}

/// `00000027:00000758:0005`
bool ReadSqlServerLsn(std::string_view text, uint64_t& high, uint64_t& low) {
  if (text.size() != 22) return false;
  const auto file = ParseInteger<uint64_t>(text.substr(0, 8), 16);
  const auto block = ParseInteger<uint64_t>(text.substr(9, 8), 16);
  const auto slot = ParseInteger<uint64_t>(text.substr(18), 16);
  if (!file || !block || !slot) return false;
  high = *file;
  low = *block << 16 | *slot;
  return true;
}

SourcePosition OfSqlServer(const Json& source) {
  SourcePosition position{kTransaction};
  auto& major = position.major;
  if (!ReadSqlServerLsn(source["commit_lsn"].text, major[0], major[1])) return {};
  ReadSqlServerLsn(source["change_lsn"].text, major[2], major[3]);
  return position;
}

SourcePosition OfOracle(const Json& source) {
  // A row's own SCN is not in the order of commits.
  const bool is_snapshot = source["snapshot"].has_value() && source["snapshot"].text != "false";
  SourcePosition position =
      SourcePosition::OfDigits(source[is_snapshot ? "scn" : "commit_scn"].text);
  if (position.exists()) position.grain = kTransaction;
  return position;
}

bool ShareTransaction(const SourcePosition& one, const SourcePosition& other) {
  return one.transaction != 0 && one.transaction == other.transaction;
}

}  // namespace

SourcePosition SourcePosition::OfDebezium(const Json& source) {
  const std::string_view connector = source["connector"].text;
  SourcePosition position;
  if (connector == "postgresql" || connector == "caravan" || connector.empty()) {
    position = OfPostgres(source);
    if (connector == "caravan" && position.exists()) position.grain = kChange;
  } else if (connector == "mysql" || connector == "mariadb") {
    position = OfMySql(source);
  } else if (connector == "sqlserver") {
    position = OfSqlServer(source);
  } else if (connector == "oracle") {
    position = OfOracle(source);
  }
  const auto micros = ParseInteger<int64_t>(source["ts_us"].text);
  const int64_t millis = ParseInteger<int64_t>(source["ts_ms"].text).value_or(0);
  position.time = micros.value_or(millis > 0 && millis < INT64_MAX / 1000 ? millis * 1000 : 0);
  return position;
}

SourcePosition SourcePosition::OfDigits(std::string_view digits) {
  constexpr size_t kPerWord = 19;
  SourcePosition position{digits.empty() ? kNone : kStatement};
  for (auto word = position.major.rbegin(); !digits.empty(); ++word) {
    const size_t rest = digits.size() - std::min(digits.size(), kPerWord);
    const auto number = Number(digits.substr(rest));
    if (!number || word == position.major.rend()) return {};
    *word = *number;
    digits = digits.substr(0, rest);
  }
  return position;
}

std::strong_ordering Compare(const SourcePosition& one, const SourcePosition& other) {
  if (!ShareTransaction(one, other)) {
    if (const auto order = one.major <=> other.major; order != 0) return order;
    if (one.transaction != other.transaction && one.time != other.time) {
      return one.time <=> other.time;
    }
  }
  return one.minor <=> other.minor;
}

bool Precedes(const SourcePosition& one, const SourcePosition& other) {
  if (!one.exists() || !other.exists() || Compare(one, other) >= 0) return false;
  if (ShareTransaction(one, other)) return true;
  // Two transactions follow the same commit only if a restarted connector has missed one.
  if (one.major == other.major && one.transaction != other.transaction) return false;
  return one.time <= other.time;
}

bool Coincides(const SourcePosition& one, const SourcePosition& other) {
  return one.exists() && other.exists() && one.transaction == other.transaction &&
         Compare(one, other) == 0;
}

}  // namespace caravan::replicate
