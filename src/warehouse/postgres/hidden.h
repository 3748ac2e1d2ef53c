#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/names.h"
#include "pg/connection.h"

namespace caravan::postgres {

/// Matches the start of a hidden relation's name: `_caravan_<run>_<number>`.
inline constexpr const char* kHiddenPattern = "^_caravan_[0-9a-f]{8}_[0-9]+";

/// Names the relations that one run builds out of sight, and gives them their real names in the
/// end. A session's advisory lock says that the run is alive, so whatever a dead run left can be
/// told apart and dropped. Safe to use from any thread.
class HiddenNames {
 public:
  HiddenNames();

  /// Marks the run as alive for as long as `session` lasts, and drops what dead runs left.
  void Claim(pg::Connection& session) const;

  /// A new name in the same schema. Reveal() turns it into `wanted`; into `wanted` with a number
  /// if that is taken, unless the name is `essential`.
  TableName Hide(const TableName& wanted, bool essential = false);

  /// Renames every relation of the run, and those that the server named after them.
  /// `in_one_text` is Dialect::takes_scripts, and saves a round trip for each.
  void Reveal(pg::Connection& session, bool in_one_text) const;

  /// Drops every table of the run.
  void Drop(pg::Connection& session) const;

 private:
  struct Wanted {
    TableName name;
    bool essential;
  };

  [[nodiscard]] std::string prefix() const;

  std::string run_;
  std::mutex mutex_;
  std::vector<Wanted> wanted_;  // By number.
};

/// `name` and `suffix`, with the name cut between characters so that they fit.
std::string FitName(std::string_view name, std::string_view suffix);

/// A server's message, with `label` in place of any hidden name.
std::string Unhide(std::string_view message, const std::string& label);

}  // namespace caravan::postgres
