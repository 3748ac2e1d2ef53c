#include "replicate/postgres/survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "replicate/postgres/survey_sql.h"
#include "warehouse/postgres/catalog.h"
#include "warehouse/postgres/hidden.h"

namespace caravan::replicate::wal {
namespace {

constexpr int kFirstVersionWithPublishedRoots = 130000;

uint32_t Oid(pg::Row row, int column) { return static_cast<uint32_t>(row.Int(column)); }

struct Relation {
  uint32_t oid = 0;
  TableName name;
  char kind = 'r';
  bool is_users = false;
  uint32_t partition_of = 0;
  std::string attachment;
  std::vector<Relation*> partitions;
  std::vector<Relation*> heirs;
  bool is_picked = false;

  // Only for the members of chosen tables.
  std::string file;
  bool is_unlogged = false;
  bool has_generated = false;  // Looked at from PostgreSQL 18 on, where it matters.
  char identity = 'n';
  int attributes = 0;
  std::vector<std::string> key;
  std::string key_id;
  bool is_readable = false;
  bool has_hidden_rows = false;
  bool is_owned = false;
  bool is_distributed = false;
  std::string attributes_stamp;
  std::string stamp;
  bool was_born_partition = false;
};

class Surveyor {
 public:
  Surveyor(pg::Connection& session, const Choice& choice) : session_(session), choice_(choice) {}

  Survey Take(const std::string& publication, const std::string& snapshot) && {
    Begin(snapshot);
    ReadRelations();
    ReadPublication(publication);
    Choose();
    ReadDetails();
    for (auto& [oid, table] : survey_.tables) Examine(table);
    ReadTypes();
    return std::move(survey_);
  }

 private:
  void Begin(const std::string& snapshot) {
    const pg::Result begun = session_.Execute(fmt::format(
        R"(BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {};
           SELECT txid_snapshot_xmax(s), running, current_user,
                  to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL,
                  current_setting('caravan.recovered')
           FROM txid_current_snapshot() s LEFT JOIN txid_snapshot_xip(s) running ON true)",
        snapshot.empty() ? "" : "SET TRANSACTION SNAPSHOT " + QuoteLiteral(snapshot)));
    for (const auto row : begun) survey_.unseen.insert(Oid(row, 1));
    survey_.horizon = Oid(begun[0], 0);
    role_ = begun[0].Text(2);
    has_citus_ = begun[0].Bool(3);
    recovered_ = begun[0].Text(4);
  }

  void ReadRelations() {
    const pg::Result rows = session_.Query(
        fmt::format(kRelationsSql,
                    session_.server_version() >= 140000 ? "NOT inhdetachpending" : "true"),
        {postgres::kHiddenPattern});
    for (const auto row : rows) {
      const uint32_t oid = Oid(row, 0);
      relations_[oid] = {.oid = oid,
                         .name = survey_.relations[oid] = {row.Text(1), row.Text(2)},
                         .kind = row.Text(3)[0],
                         .is_users = row.Bool(7),
                         .partition_of = row.Bool(4) ? Oid(row, 5) : 0,
                         .attachment = row.Text(6)};
    }
    for (const auto row : rows) {
      const auto parent = relations_.find(Oid(row, 5));
      if (parent == relations_.end()) continue;
      (row.Bool(4) ? parent->second.partitions : parent->second.heirs)
          .push_back(&relations_.at(Oid(row, 0)));
    }
  }

  void ReadPublication(const std::string& name) {
    Publication& publication = survey_.publication = {name};
    const pg::Result found =
        session_.Query(std::string(kPublicationSql), {name, kPublicationComment});
    publication.exists = !found.empty();
    if (found.empty()) return;
    const pg::Row row = found[0];
    publication_stamp_ = row.Text(1);
    publishes_all_ = row.Bool(2);
    publication.is_ours = row.Bool(5);
    const auto demand = [&](const char* what, const char* option) {
      publication.problems.push_back(
          {fmt::format("the publication {} {}", name, what),
           fmt::format("ALTER PUBLICATION {} SET ({});", QuoteName(name), option)});
    };
    if (!row.Bool(3))
      demand("leaves out some changes", "publish = 'insert, update, delete, truncate'");
    if (row.Bool(4)) demand("hides partitions", "publish_via_partition_root = false");

    std::string sql = "SELECT prrelid, oid, false FROM pg_publication_rel WHERE prpubid = $1";
    if (session_.server_version() >= 150000) sql = kListingsSql;
    for (const auto member : session_.Query(sql, {row.Text(0)})) {
      const uint32_t oid = Oid(member, 0);
      (member.IsNull(2) ? schema_listings_ : listings_)[oid] = member.Text(1);
      if (member.Bool(2)) filtered_.insert(oid);
      if (!member.IsNull(2)) publication.listed[oid] = relations_.at(oid).name;
    }
  }

  void Choose() {
    for (auto& [oid, relation] : relations_) {
      if (choice_.kept.contains(oid) || choice_.names.contains(relation.name) ||
          (relation.is_users && MatchesAny(choice_.patterns, relation.name))) {
        Pick(relation);
      }
    }
    for (auto& [oid, relation] : relations_) {
      const Relation* above = Parent(relation);
      while (above != nullptr && !above->is_picked && !IsExcluded(*above)) above = Parent(*above);
      // The partitions of an excluded table are left out with it, unless they are named.
      const bool stands_alone =
          above == nullptr || (!above->is_picked && choice_.names.contains(relation.name));
      if (!relation.is_picked || !stands_alone) continue;
      AddMembers(relation, survey_.tables[oid] = {oid, relation.name});
    }
  }

  /// Tables that inherit are tables of their own, but their rows show in their parent's.
  void Pick(Relation& relation) {
    if (relation.is_picked || relation.kind == 'f' || IsExcluded(relation)) return;
    relation.is_picked = true;
    for (Relation* heir : relation.heirs) Pick(*heir);
  }

  void AddMembers(const Relation& relation, Found& table) {
    table.members.insert(relation.oid);
    if (relation.kind != 'p') table.leaves.push_back(relation.oid);
    for (const Relation* partition : relation.partitions) {
      if (IsExcluded(*partition)) {
        incomplete_.insert(table.oid);
      } else {
        AddMembers(*partition, table);
      }
    }
  }

  void ReadDetails() {
    std::vector<uint32_t> oids;
    for (const auto& [oid, table] : survey_.tables) {
      oids.insert(oids.end(), table.members.begin(), table.members.end());
    }
    const char* const is_distributed =
        has_citus_ ? "c.oid IN (SELECT logicalrelid FROM pg_dist_partition)" : "false";
    for (const auto row :
         session_.Query(fmt::format(kDetailsSql, is_distributed), {postgres::NumberArray(oids)})) {
      Relation& relation = relations_.at(Oid(row, 0));
      relation.file = row.Text(1);
      relation.is_unlogged = row.Bool(2);
      relation.identity = row.Text(3)[0];
      relation.attributes = static_cast<int>(row.Int(4));
      if (!row.IsNull(5)) {
        relation.key = ParseNameList(row.Text(5));
        relation.key_id = row.Text(6);
      }
      // These are NULL for a table that was dropped just now, which the next survey shows.
      relation.is_readable = row.Bool(7) || row.IsNull(7);
      relation.has_hidden_rows = row.Bool(8);
      relation.is_owned = row.Bool(9);
      relation.is_distributed = row.Bool(10);
      relation.attributes_stamp = row.Text(11);
      relation.stamp = row.Text(12);
      relation.was_born_partition = row.Bool(13);
    }
    if (session_.server_version() < 180000) return;
    for (const auto row : session_.Query(R"(
        SELECT attrelid FROM pg_attribute
        WHERE attrelid = ANY($1::oid[]) AND attgenerated <> '' AND NOT attisdropped)",
                                         {postgres::NumberArray(oids)})) {
      relations_.at(Oid(row, 0)).has_generated = true;
    }
  }

  void ReadTypes() {
    for (const auto row : session_.Query(std::string(kTypesSql),
                                         {postgres::NumberArray(std::views::keys(survey_.tables)),
                                          std::to_string(kLastFact)})) {
      Found& table = survey_.tables.at(Oid(row, 0));
      if (row.Int(2) != 0) table.types[Oid(row, 1)][Oid(row, 2)] = row.Text(3);
      type_facts_[table.oid].insert(row.Text(2) + row.Text(3));
    }
    for (const auto& [oid, facts] : type_facts_) {
      survey_.tables.at(oid).stamp += fmt::to_string(fmt::join(facts, ","));
    }
  }

  void Examine(Found& table) {
    const Relation& root = relations_.at(table.oid);
    table.key = root.key;
    table.key_id = root.key_id;
    table.attributes = root.attributes;
    // Crash recovery zeroes cmin, so that an attached partition looks born as one. Counting it as a
    // change to the columns has the table copied again if it has any new partition across a crash.
    table.attributes_stamp = root.attributes_stamp + (root.kind == 'p' ? recovered_ : "");
    table.stamp = table.attributes_stamp;
    table.is_published = true;
    // A new partition has the primary key from its birth, so publishing it unseen does no harm.
    const bool publishes_root = !root.key.empty() && root.identity != 'i' &&
                                !incomplete_.contains(root.oid) &&
                                session_.server_version() >= kFirstVersionWithPublishedRoots;
    for (const uint32_t oid : table.members) {
      const Relation& member = relations_.at(oid);
      const std::string cover = Cover(member);
      const bool is_root = oid == table.oid;
      table.lineage[oid] = fmt::format("{} {}", is_root ? "" : member.attachment, cover);
      table.stamp += member.stamp + member.name.sql() + table.lineage[oid];
      if (!member.was_born_partition || Cover(root).empty()) table.last_stranger = oid;
      if (member.kind != 'p' || (is_root && publishes_root)) table.to_publish[oid] = member.name;
      if (member.kind != 'p') {
        table.storage[oid] = member.file;
        table.is_published = table.is_published && !cover.empty();
        table.is_unlogged = table.is_unlogged || member.is_unlogged;
        table.may_be_set_unlogged = table.may_be_set_unlogged || !listings_.contains(oid);
        CheckLeaf(member, table);
      }
      if (table.to_publish.contains(oid)) CheckPublishing(member, table);
    }
    CheckRoot(root, table);
  }

  static void CheckLeaf(const Relation& leaf, Found& table) {
    const std::string label = leaf.name.label();
    const bool has_key = !table.key.empty() && leaf.identity != 'n' &&
                         std::ranges::all_of(table.key, [&](const std::string& column) {
                           return std::ranges::count(leaf.key, column) > 0;
                         });
    if (leaf.kind == 'f') {
      table.problems.push_back({label + " is a foreign table", "--exclude it"});
    } else if (leaf.is_unlogged) {
      table.problems.push_back({label + " is unlogged, so its changes are in no log",
                                fmt::format("ALTER TABLE {} SET LOGGED;", leaf.name.sql())});
    } else if (leaf.has_generated && (leaf.identity == 'f' || !has_key)) {
      table.problems.push_back(
          {label + " has a generated column, so publishing it without a key would make its UPDATEs "
                   "fail",
           "give it a primary key of plain columns and REPLICA IDENTITY DEFAULT, or --exclude it"});
    } else if (leaf.identity != 'f' && !has_key) {
      const bool needs_default =
          leaf.identity == 'n' && !table.key.empty() && leaf.key == table.key;
      table.problems.push_back({label + " has no replica identity that will do, so publishing it "
                                        "could make its UPDATEs fail",
                                fmt::format("ALTER TABLE {} REPLICA IDENTITY {};", leaf.name.sql(),
                                            needs_default ? "DEFAULT" : "FULL")});
    }
  }

  void CheckPublishing(const Relation& member, Found& table) {
    const Publication& publication = survey_.publication;
    const std::string label = member.name.label();
    const std::string alter = "ALTER PUBLICATION " + QuoteName(publication.name);
    if (filtered_.contains(member.oid)) {
      table.problems.push_back(
          {fmt::format("the publication {} has a filter or a column list for {}", publication.name,
                       label),
           fmt::format("{0} DROP TABLE {1}; {0} ADD TABLE {1};", alter, member.name.sql())});
    }
    const bool is_theirs = publication.exists && !publication.is_ours;
    if (!member.is_owned || is_theirs) table.to_publish.erase(member.oid);
    if (member.kind != 'r' || !Cover(member).empty()) return;
    if (is_theirs) {
      table.problems.push_back({fmt::format("the publication {} lacks {}", publication.name, label),
                                fmt::format("{} ADD TABLE {};", alter, member.name.sql())});
    } else if (!member.is_owned) {
      table.problems.push_back(
          {fmt::format("only the owner of {} may publish it", label),
           fmt::format("ALTER TABLE {} OWNER TO {}; or have its owner make a publication, and "
                       "give --publication",
                       member.name.sql(), QuoteName(role_))});
    }
  }

  void CheckRoot(const Relation& root, Found& table) const {
    const std::string label = root.name.label();
    if (root.is_distributed) {
      table.problems = {{label + " is a Citus table, whose changes are in its workers' logs",
                         "--exclude it, or use caravan backup"}};
    }
    if (root.attributes_stamp.empty())
      table.problems = {{label + " has no columns", "--exclude it"}};
    if (!root.is_readable) {
      table.problems.push_back(
          {fmt::format("{} may not read {}", role_, label),
           fmt::format("GRANT USAGE ON SCHEMA {0} TO {2}; GRANT SELECT ON {1} TO {2};",
                       QuoteName(root.name.schema), root.name.sql(), QuoteName(role_))});
    }
    if (root.has_hidden_rows) {
      table.problems.push_back({fmt::format("row security hides rows of {} from {}", label, role_),
                                fmt::format("ALTER ROLE {} BYPASSRLS;", QuoteName(role_))});
    }
  }

  /// The widest listing that publishes it, which stays the same for as long as it has not lapsed.
  [[nodiscard]] std::string Cover(const Relation& member) const {
    std::string cover = publishes_all_ ? "all" : "";
    for (const Relation* each = &member; each != nullptr && !publishes_all_; each = Parent(*each)) {
      if (listings_.contains(each->oid)) cover = listings_.at(each->oid);
      if (schema_listings_.contains(each->oid)) cover = schema_listings_.at(each->oid);
    }
    return cover.empty() ? "" : publication_stamp_ + "/" + cover;
  }

  [[nodiscard]] const Relation* Parent(const Relation& relation) const {
    return relation.partition_of == 0 ? nullptr : &relations_.at(relation.partition_of);
  }

  [[nodiscard]] bool IsExcluded(const Relation& relation) const {
    return MatchesAny(choice_.excluded, relation.name);
  }

  pg::Connection& session_;
  const Choice& choice_;
  Survey survey_;
  std::map<uint32_t, Relation> relations_;
  std::set<uint32_t> incomplete_;  // Tables with an excluded partition.
  std::map<uint32_t, std::set<std::string>> type_facts_;
  std::string role_;
  bool has_citus_ = false;
  std::string recovered_;
  std::string publication_stamp_;
  bool publishes_all_ = false;
  Facts listings_;
  Facts schema_listings_;
  std::set<uint32_t> filtered_;
};

}  // namespace

bool Survey::Sees(uint32_t transaction) const {
  return static_cast<int32_t>(transaction - horizon) < 0 && !unseen.contains(transaction);
}

pg::Connection ConnectToCatalog(const pg::Address& address, std::stop_token stop) {
  pg::Connection session(address, std::move(stop));
  session.Execute(R"(SET search_path = pg_catalog; SET jit = off; SET lock_timeout = 0;
                     SET max_parallel_workers_per_gather = 0; SET default_transaction_read_only = off)");
  // Crash recovery resets the statistics, and no session outlives it.
  session.Execute(R"(SELECT set_config('caravan.recovered',
                                       concat(pg_stat_get_bgwriter_stat_reset_time()), false))");
  return session;
}

Survey BeginSurvey(pg::Connection& session, const Choice& choice, const std::string& publication,
                   const std::string& snapshot) {
  return Surveyor(session, choice).Take(publication, snapshot);
}

std::string ListProblems(const std::vector<Problem>& problems) {
  std::vector<std::string> lines;
  lines.reserve(problems.size());
  for (const auto& [what, fix] : problems) lines.push_back(fmt::format("{}\n  {}", what, fix));
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace caravan::replicate::wal
