#include "service/state/tables.h"

#include "service/state/jobs.h"

namespace caravan::service {
namespace {

void DropTarget(const Books& books, int64_t table, const std::string& target) {
  books.db.Run("DELETE FROM positions WHERE table_id = ?1 AND target = ?2", {table, target});
  for (const sqlite::Row& job : books.db.Query(R"(
         SELECT id FROM jobs INDEXED BY jobs_open
         WHERE open AND table_id = ?1 AND kind = 'restore' AND place = ?2)",
                                               {table, target})) {
    AbandonJob(books, job.Int(0));
  }
}

std::set<std::string> WantedTargets(const Config& config, const std::string& store,
                                    const TableName& name) {
  const auto shelf = config.shelves.find(store);
  const bool is_mirrored =
      shelf != config.shelves.end() && shelf->second.use == Shelf::Use::kMirrors;
  return is_mirrored ? config.TargetsOf(store, name) : std::set<std::string>();
}

}  // namespace

int64_t TableId(const Books& books, const std::string& store, const TableName& name) {
  const std::string label = name.label();
  const int64_t id =
      books.db.Int("SELECT id FROM tables WHERE store = ?1 AND name = ?2", {store, label});
  if (id != 0) return id;
  return books.db.Int("INSERT INTO tables (store, name) VALUES (?1, ?2) RETURNING id",
                      {store, label});
}

TableName NameOfTable(const Books& books, int64_t table) {
  const auto row = books.db.Find("SELECT name FROM tables WHERE id = ?1", {table});
  return row ? TableName::Parse(row->Text(0)) : TableName();
}

int64_t NoteHead(const Books& books, const std::string& store, const store::Head& head) {
  const int64_t table = TableId(books, store, head.name);
  books.db.Run(R"(
    UPDATE tables SET lineage = ?2, version = ?3, base = ?4, links = ?5, dropped = ?6
    WHERE id = ?1 AND (version, base) <= (?3, ?4))",
               {table, head.table, head.version, head.base, head.links, head.dropped});
  return table;
}

Link LinkOf(const store::Entry& entry) {
  constexpr std::array<const char*, 3> kKinds = {"snapshot", "changes", "dropped"};
  Link link{entry.version, entry.time, kKinds.at(static_cast<size_t>(entry.kind))};
  for (const store::File& file : entry.files()) {
    link.rows += file.rows;
    link.bytes += file.bytes;
  }
  if (entry.diff && !entry.diff->table.name.empty()) link.diff_value = entry.diff->value;
  return link;
}

void NoteLink(const Books& books, int64_t table, const Link& link) {
  books.db.Run("INSERT OR IGNORE INTO versions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
               {table, link.version, link.time, link.kind, link.rows, link.bytes, link.diff_value});
}

void NoteStanding(const Books& books, int64_t table, const std::string& target,
                  const follow::Standing& standing) {
  books.db.Run(R"(
    UPDATE positions SET condition = ?4, error = ?5,
      applied = CASE WHEN ?3 = 0 AND ?4 IN ('pinned', 'paused') THEN applied ELSE ?3 END
    WHERE table_id = ?1 AND target = ?2)",
               {table, target, standing.applied, NameOf(standing.condition), standing.problem});
}

void AlignTargets(const Books& books, int64_t table) {
  const sqlite::Row row =
      books.db.Find("SELECT store, name FROM tables WHERE id = ?1", {table}).value();
  std::set<std::string> wanted =
      WantedTargets(books.config, row.Text(0), TableName::Parse(row.Text(1)));
  for (const auto& had :
       books.db.Query("SELECT target FROM positions WHERE table_id = ?1", {table})) {
    if (wanted.erase(had.Text(0)) == 0) DropTarget(books, table, had.Text(0));
  }
  for (const std::string& target : wanted)
    books.db.Run("INSERT INTO positions (table_id, target) VALUES (?1, ?2)", {table, target});
}

void CatchUp(const Books& books, int64_t table) {
  // A backup that is running queues its own, and a pinned table is meant to be behind.
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT target, store, since FROM tables t JOIN positions p ON table_id = id
         WHERE id = ?1 AND applied < version AND (applied > 0 OR NOT dropped)
           AND condition NOT IN ('pinned', 'paused') AND NOT EXISTS (
             SELECT 1 FROM jobs INDEXED BY jobs_open WHERE open AND table_id = ?1 AND errand = ''
               AND (kind = 'backup' AND state = 'running'
                    OR kind = 'restore' AND place = target AND state <> 'running')))",
                                               {table})) {
    Enqueue(books, {.kind = JobKind::kRestore,
                    .place = row.Text(0),
                    .store = row.Text(1),
                    .table = table,
                    .cause = "catch-up",
                    .weight = 0,
                    .since = row.MaybeTime(2).value_or(books.now)});
  }
  UpdateLag(books, table);
}

void UpdateLag(const Books& books, int64_t table) {
  // The failed backup of a table that never existed is no change.
  books.db.Run(R"(
    UPDATE positions SET since = coalesce(
      (SELECT min(since) FROM jobs INDEXED BY jobs_open
       WHERE open AND table_id = ?1 AND state <> 'cancelled' AND (state <> 'failed' OR t.version > 0)
         AND (kind = 'backup' OR kind = 'restore' AND place = target)),
      CASE WHEN applied < t.version AND NOT t.dropped THEN coalesce(since, ?2) END)
    FROM tables t WHERE t.id = ?1 AND table_id = ?1)",
               {table, books.now});
}

void ForgetTable(const Books& books, int64_t table) {
  books.db.Run(R"(
    UPDATE tables SET lineage = '', version = 0, base = 0, links = 0, dropped = 0 WHERE id = ?1)",
               {table});
  books.db.Run("DELETE FROM versions WHERE table_id = ?1", {table});
  books.db.Run("UPDATE positions SET applied = 0, condition = 'following' WHERE table_id = ?1",
               {table});
  UpdateLag(books, table);
}

void ForgetStore(const Books& books, const std::string& store) {
  for (const sqlite::Row& row : books.db.Query("SELECT id FROM tables WHERE store = ?1", {store})) {
    ForgetTable(books, row.Int(0));
    AlignTargets(books, row.Int(0));
  }
  books.db.Run("DELETE FROM stores WHERE name = ?1", {store});
}

}  // namespace caravan::service
