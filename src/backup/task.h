#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backup/backup.h"
#include "store/author.h"
#include "warehouse/backup.h"

namespace caravan::backup {

/// What the steps of one backup share.
struct Run {
  const Request& request;
  Job& job;
  warehouse::Backup& source;
  std::string producer;
  store::Store* store = nullptr;    // Null in a dry run, if there is none yet.
  store::Author* author = nullptr;  // Null in a dry run.
};

/// One table's way from the source to an entry.
struct Task {
  using Kind = TableOutcome::Kind;

  /// Looks up its history. It has failed at once if that is another producer's.
  Task(const Run& run, size_t surveyed, Table now, const store::Head* known);

  void End(Kind kind, std::string reason);
  [[nodiscard]] bool needs_entry() const {
    return outcome.kind == Kind::kSnapshot || outcome.kind == Kind::kChanges;
  }

  size_t place;  // In the survey.
  Table table;
  std::optional<store::Head> head;
  store::Entry last;  // Of `head`.

  // Against `last`.
  bool same_producer = false;
  bool same_columns = false;  // Stored rows mean what they did.
  bool same_key = false;
  std::vector<TableName> new_partitions;  // Or with other bounds.
  bool lost_partitions = false;

  std::vector<size_t> to_take;  // Of the entry's parts.
  bool must_be_snapshot = false;
  bool keeps_parts = false;      // It stays a snapshot, so that the next can reuse its parts.
  std::vector<std::string> key;  // To compare by; empty if it is not to be compared.

  store::Entry entry;
  TableOutcome outcome;
};

}  // namespace caravan::backup
