#include "service/state/schema.h"

#include <fmt/format.h>

#include "core/error.h"

namespace caravan::service {
namespace {

constexpr int kApplication = 0x4352564e;  // "CRVN"
constexpr int kFormat = 1;

constexpr std::string_view kTables = R"(
-- What each store and target has. Their own logs and markers are the truth, and these only an index.
CREATE TABLE stores (
  name TEXT PRIMARY KEY,
  id TEXT NOT NULL DEFAULT '',
  address TEXT NOT NULL DEFAULT '',      -- A checksum of where that was found.
  signature TEXT NOT NULL DEFAULT '',    -- Of the mirrors that `positions` was made for.
  seen INTEGER NOT NULL DEFAULT 0,       -- The version that `tables` shows,
  indexed_to INTEGER NOT NULL DEFAULT 0, -- and the one that `versions` has come to.
  floor INTEGER NOT NULL DEFAULT 0,
  schemas TEXT NOT NULL DEFAULT '',      -- A checksum of their objects.
  has_links INTEGER NOT NULL DEFAULT 0   -- Some table has a foreign key.
);
CREATE TABLE registered (store TEXT, label TEXT, PRIMARY KEY (store, label)) WITHOUT ROWID;
CREATE TABLE tables (
  id INTEGER PRIMARY KEY,
  store TEXT NOT NULL,
  name TEXT NOT NULL,
  lineage TEXT NOT NULL DEFAULT '',      -- Its id in the store.
  version INTEGER NOT NULL DEFAULT 0,    -- 0 until the store has it.
  base INTEGER NOT NULL DEFAULT 0,
  links INTEGER NOT NULL DEFAULT 0,
  dropped INTEGER NOT NULL DEFAULT 0,
  weight INTEGER,                        -- Its bytes at the source.
  UNIQUE (store, name)
);
CREATE INDEX tables_by_name ON tables (name);
CREATE INDEX tables_by_links ON tables (store, links);
CREATE TABLE versions (
  table_id INTEGER, version INTEGER, time INTEGER NOT NULL, kind TEXT NOT NULL,
  rows INTEGER NOT NULL, bytes INTEGER NOT NULL, diff_value TEXT NOT NULL,
  PRIMARY KEY (table_id, version)
) WITHOUT ROWID;
CREATE TABLE positions (
  table_id INTEGER,
  target TEXT,
  applied INTEGER NOT NULL DEFAULT 0,
  condition TEXT NOT NULL DEFAULT 'following',
  error TEXT NOT NULL DEFAULT '',
  since INTEGER,                         -- The time of the oldest change that it lacks.
  PRIMARY KEY (table_id, target)
) WITHOUT ROWID;
CREATE INDEX positions_behind ON positions (target, since, condition) WHERE since IS NOT NULL;

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  kind TEXT NOT NULL,
  place TEXT NOT NULL,
  store TEXT NOT NULL,
  table_id INTEGER NOT NULL DEFAULT 0,
  errand TEXT NOT NULL DEFAULT '',
  detail TEXT NOT NULL DEFAULT '',
  queue TEXT NOT NULL,
  asked TEXT NOT NULL DEFAULT '',        -- The queue that an event named.
  cause TEXT NOT NULL,
  rank INTEGER NOT NULL DEFAULT 0,
  need INTEGER NOT NULL DEFAULT 0,
  weight INTEGER,                        -- NULL if it must have a run to itself.
  state TEXT NOT NULL DEFAULT 'queued',
  open INTEGER NOT NULL DEFAULT 1,       -- It is not done, and no later job has taken over.
  attempts INTEGER NOT NULL DEFAULT 0,
  events INTEGER NOT NULL DEFAULT 0,
  since INTEGER,
  created INTEGER NOT NULL,
  due INTEGER NOT NULL,
  started INTEGER,
  finished INTEGER,
  outcome TEXT NOT NULL DEFAULT '',
  version INTEGER NOT NULL DEFAULT 0,
  rows INTEGER NOT NULL DEFAULT 0,
  bytes INTEGER NOT NULL DEFAULT 0,
  error TEXT NOT NULL DEFAULT '',
  hint TEXT NOT NULL DEFAULT ''
);
CREATE INDEX jobs_by_queue ON jobs (queue, kind, state);
CREATE INDEX jobs_by_table ON jobs (table_id);
CREATE INDEX jobs_open ON jobs (table_id, kind, place) WHERE open;
CREATE INDEX jobs_due ON jobs (queue, kind, rank, due) WHERE state = 'queued';
CREATE INDEX jobs_failed ON jobs (kind, place) WHERE open AND state = 'failed';

CREATE TABLE events (
  number INTEGER PRIMARY KEY AUTOINCREMENT,
  id TEXT NOT NULL UNIQUE,
  table_id INTEGER NOT NULL,
  job INTEGER NOT NULL,                  -- Its backup.
  body TEXT NOT NULL,
  state TEXT NOT NULL DEFAULT 'queued',
  accepted INTEGER NOT NULL,
  finished INTEGER
);
CREATE INDEX events_by_job ON events (job);
CREATE INDEX events_by_state ON events (state);
CREATE INDEX events_by_table ON events (table_id);
-- The jobs that take a backup's events further.
CREATE TABLE deliveries (backup INTEGER, job INTEGER, PRIMARY KEY (backup, job)) WITHOUT ROWID;
CREATE INDEX deliveries_by_job ON deliveries (job);

-- Every queue that there ever was, with what the API has changed.
CREATE TABLE queues (
  name TEXT PRIMARY KEY, place TEXT NOT NULL,
  address TEXT NOT NULL DEFAULT '',      -- Of the target that `positions` is about.
  configured TEXT NOT NULL,              -- What the file said then.
  paused INTEGER NOT NULL DEFAULT 0, priority INTEGER, backup INTEGER, restore INTEGER, copy INTEGER
);
CREATE TABLE schedules (name TEXT PRIMARY KEY, last INTEGER NOT NULL);
CREATE TABLE minutes (
  time INTEGER PRIMARY KEY, events INTEGER, backup_rows INTEGER, backup_bytes INTEGER,
  restore_rows INTEGER, restore_bytes INTEGER, copy_bytes INTEGER, failures INTEGER
);
CREATE TABLE findings (
  worker TEXT NOT NULL, place TEXT NOT NULL, name TEXT NOT NULL, object TEXT NOT NULL,
  severity TEXT NOT NULL, evidence TEXT NOT NULL, fix TEXT NOT NULL, since INTEGER NOT NULL
);
CREATE TABLE guard_actions (
  id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, place TEXT NOT NULL,
  rule TEXT NOT NULL, action TEXT NOT NULL, applied INTEGER NOT NULL, pid INTEGER NOT NULL,
  role TEXT NOT NULL, reason TEXT NOT NULL
);
)";

}  // namespace

bool HasSchema(sqlite::Connection& db, const std::string& path) {
  if (db.Int("SELECT count(*) FROM sqlite_schema") == 0) return false;
  if (db.Int("PRAGMA application_id") != kApplication)
    throw Error(path + " is another program's database", "name a new file as the state");
  const int64_t format = db.Int("PRAGMA user_version");
  if (format == kFormat) return true;
  throw Error(
      fmt::format("{} has format {}, and this release knows only format {}", path, format, kFormat),
      "use a newer Caravan");
}

void CreateSchema(sqlite::Connection& db) {
  db.Execute(fmt::format("BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT",
                         kTables, kApplication, kFormat));
}

}  // namespace caravan::service
