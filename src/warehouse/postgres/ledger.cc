#include "warehouse/postgres/ledger.h"

namespace caravan::postgres {

Ledger::Ledger(pg::Connection& session)
    : session_(session),
      exists_(!session
                   .Query(R"(
        SELECT 1 FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE nspname = 'caravan' AND relname = 'objects')")
                   .empty()) {
  if (!exists_) return;
  for (const auto row :
       session.Query("SELECT name, shape, dress, generation FROM caravan.objects")) {
    entries_[row.Text(0)] = {row.Text(1), row.Text(2), row.Int(3)};
  }
}

const Ledger::Entry* Ledger::Find(const std::string& key) const {
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? nullptr : &entry->second;
}

void Ledger::Open() {
  if (exists_) return;
  if (session_.Query("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = 'caravan'").empty()) {
    session_.Execute("CREATE SCHEMA IF NOT EXISTS caravan");
  }
  session_.Execute(R"(CREATE TABLE IF NOT EXISTS caravan.objects (
      name text PRIMARY KEY, shape text NOT NULL, dress text NOT NULL, generation bigint NOT NULL))");
  exists_ = true;
}

void Ledger::Record(const std::string& key, const Entry& entry) {
  session_.Query("DELETE FROM caravan.objects WHERE name = $1", {key});
  session_.Query("INSERT INTO caravan.objects VALUES ($1, $2, $3, $4)",
                 {key, entry.shape, entry.dress, std::to_string(entry.generation)});
}

}  // namespace caravan::postgres
