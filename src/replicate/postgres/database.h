#pragma once

#include <set>
#include <string>

#include "replicate/capture.h"
#include "replicate/postgres/position.h"
#include "replicate/postgres/survey.h"
#include "warehouse/warehouse.h"

namespace caravan::replicate::wal {

struct SourceOptions {
  warehouse::TableChoice choice;
  std::string slot;         // Empty: the store's, or else one that is named after it.
  std::string publication;  // Likewise.
};

/// Captures a PostgreSQL database through a logical replication slot.
class DatabaseCapture : public Capture {
 public:
  DatabaseCapture(std::string url, SourceOptions options);

  [[nodiscard]] std::string label() const override;
  [[nodiscard]] std::string default_store() const override;
  Plan Prepare(const store::Store* store, const std::string& store_id, Job& job) override;
  void Run(Journal& journal, bool until_caught_up, Job& job) override;

  /// Drops the store's slot, and its publication if Caravan made it. The next run starts afresh.
  /// Returns what it did, or with `dry_run` would do.
  std::vector<std::string> Drop(const std::string& store, bool dry_run, Job& job);

  /// After Prepare() or Drop().
  [[nodiscard]] const std::string& slot() const { return position_.slot; }
  [[nodiscard]] const std::string& publication() const { return position_.publication; }
  /// After Run() has caught up: new tables that match, and cannot be captured.
  [[nodiscard]] const std::set<TableName>& left_out() const { return left_out_; }

 private:
  void FindStream(pg::Connection& session, const store::Store* store, const std::string& store_id);
  void ResolveChoice(pg::Connection& session, const store::Store* store);

  std::string url_;
  SourceOptions options_;
  Position position_;
  Choice choice_;
  std::set<uint32_t> kept_;
  std::vector<std::pair<uint32_t, TableName>> named_;
  std::set<TableName> left_out_;
};

}  // namespace caravan::replicate::wal
