#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>

#include "core/schema.h"
#include "warehouse/postgres/ledger.h"
#include "warehouse/postgres/postgres.h"
#include "warehouse/postgres/rights.h"

namespace caravan::postgres {

/// One pass that brings a target's schemas in step with a source's. Each object has a transaction
/// of its own. An object that the target has of its own is never changed.
class SchemaRestorer {
 public:
  SchemaRestorer(Postgres& warehouse, pg::Connection& session, Steward& steward,
                 std::span<const Schema> schemas);

  /// The schemas, and the objects that need no table or view.
  void Prepare();
  /// All the objects that need no tables but `tables`, which are as TableName::sql() spells them.
  void Complete(const std::set<std::string>& tables);
  /// Then refreshes the materialized views that are new, or were refreshed at the source.
  void Fill();

 private:
  using Object = Schema::Object;

  void RestoreSchema(const Schema& schema);
  /// Whether what needs it may be made.
  bool Restore(const Object& object);
  bool Adopt(const Object& existing, const Object& object, const Ledger::Entry& entry);
  bool Change(const Object& existing, const Object& object, const Ledger::Entry& entry);
  bool ChangeType(const Object& existing, const Object& object, const Ledger::Entry& entry);
  void Advance(const Object* existing, const Object& object);
  /// Runs `work` in a transaction, and with it records the entry. Returns the failure, if any.
  std::string Try(const std::string& key, const Ledger::Entry& entry,
                  const std::function<void()>& work);
  /// Notes a failure, and says whether there was none.
  bool Report(const Object& object, const std::string& failure);

  Postgres& warehouse_;
  pg::Connection& session_;
  Steward& steward_;
  std::span<const Schema> schemas_;
  Ledger ledger_;
  std::vector<const Object*> ordered_;
  std::map<std::string, Schema> target_schemas_;
  std::map<std::string, Object> existing_;  // By KeyOf().
  std::vector<std::pair<const Object*, Ledger::Entry>> unfilled_;
  bool is_last_pass_ = false;
};

/// Gives restored tables what needs other tables: foreign keys, policies, and defaults that draw on
/// another's sequence. `tables` are as Schemas::Complete() takes them.
void LinkTables(Postgres& warehouse, pg::Connection& session, Steward& steward,
                std::span<const Table> tables);

}  // namespace caravan::postgres
