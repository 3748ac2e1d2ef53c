#include "warehouse/backup.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/pump.h"
#include "warehouse/postgres/backup_choice.h"
#include "warehouse/postgres/interference.h"
#include "warehouse/postgres/postgres.h"

namespace caravan::postgres {
namespace {

using Member = Definition::Member;

/// By name, the OIDs of those that are tables or partitions.
std::map<TableName, uint32_t> LookUp(pg::Connection& session, const Dialect& dialect,
                                     const std::vector<TableName>& names) {
  std::vector<std::string> schemas;
  std::vector<std::string> tables;
  for (const TableName& name : names) {
    schemas.push_back(name.schema);
    tables.push_back(name.name);
  }
  const std::string sql = fmt::format(
      R"(SELECT nspname, relname, c.oid
         FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
         WHERE nspname = ANY($1::name[]) AND relname = ANY($2::name[])
           AND relkind IN ('r', 'p') AND {})",
      dialect.is_stored);
  std::ranges::sort(schemas);
  schemas.erase(std::ranges::unique(schemas).begin(), schemas.end());
  std::map<TableName, uint32_t> oids;
  for (const auto row : session.Query(sql, {pg::ArrayLiteral(schemas), pg::ArrayLiteral(tables)})) {
    oids[{row.Text(0), row.Text(1)}] = static_cast<uint32_t>(row.Int(2));
  }
  return oids;
}

class TableReader final : public warehouse::Backup {
 public:
  explicit TableReader(Postgres& database) : database_(database) {}

  Survey Begin(const warehouse::TableChoice& choice, const std::string& diff_table) override {
    Survey survey;
    std::vector<Relation> relations;
    RetryUntilUndisturbed([&] {
      survey = {};
      pg::Connection leader = database_.Connect();
      relations = ChooseForBackup(leader, dialect(), choice, survey);
      if (!diff_table.empty()) AddDiffTable(leader, diff_table, relations);
      return TryToLock(std::move(leader), relations, !diff_table.empty());
    });
    ReadCatalog(relations);
    std::optional<Draft> diff;
    if (!diff_table.empty()) {
      diff = std::move(drafts_.back());
      drafts_.pop_back();
    }
    std::erase_if(drafts_, [&](const Draft& draft) {
      if (!draft.table.columns.empty()) return false;
      survey.passed_over.push_back({draft.table.name, "a table with no columns"});
      return true;
    });
    excluded_ = {choice.excluded.begin(), choice.excluded.end()};
    std::set<TableName> chosen;
    for (const Relation& relation : relations) chosen.insert(relation.name);
    for (const Draft& draft : drafts_) {
      Plan(draft, chosen, survey);
      survey.tables.push_back(draft.table);
    }
    if (diff) survey.diff_table = drafts_.emplace_back(std::move(*diff)).table;
    snapshot_->AllowFailures();
    return survey;
  }

  std::set<TableName> FindGone(const std::vector<TableName>& names) override {
    if (names.empty()) return {};
    const auto found = LookUp(snapshot_->leader(), dialect(), names);
    std::set<TableName> gone;
    for (const TableName& name : names) {
      if (!found.contains(name)) gone.insert(name);
    }
    return gone;
  }

  std::vector<Part> ListParts(size_t table) override {
    if (!proofs_) {
      proofs_.emplace();
      if (dialect().read_proofs) proofs_ = dialect().read_proofs(snapshot_->leader(), drafts_);
    }
    const Definition& definition = *drafts_.at(table).definition;
    std::vector<Part> parts;
    for (const Leaf& leaf : leaves_.at(table)) {
      const auto proof = proofs_->find(leaf.oid);
      parts.push_back({definition.is_partitioned() && leaf.oid != 0 ? leaf.part.name : TableName(),
                       proof == proofs_->end() ? "" : proof->second, leaf.part.bytes});
    }
    return parts;
  }

  std::unique_ptr<Source> OpenPart(size_t table, size_t part) override {
    const Leaf& leaf = leaves_.at(table).at(part);
    if (leaf.oid == 0) return OpenRows(table, {});
    Scan scan{.table = drafts_.at(table).table,
              .parts = {leaf.part},
              .whole = leaf.part,
              .snapshot = snapshot_};
    scan.table.name = leaf.part.name;
    return database_.OpenScan(std::move(scan));
  }

  std::unique_ptr<Source> OpenRows(size_t table, const Selection& selection) override {
    return database_.OpenScan(ScanOwnRows(drafts_.at(table), selection));
  }

  std::string RowsSql(size_t table) override {
    Scan scan = ScanOwnRows(drafts_.at(table), {});
    scan.Join();
    return fmt::format("({}) t", scan.SelectSql());
  }

  std::vector<Row> Ask(const std::string& sql) override {
    std::vector<Row> rows;
    pg::Connection& leader = snapshot_->leader();
    if (const auto error = leader.Attempt([&] { rows = ToCells(leader.Query(sql)); })) {
      throw Unreadable(error->what(), error->hint());
    }
    return rows;
  }

  void End() override {
    // Without the leader's locks, a table could have been emptied under the other sessions.
    snapshot_->leader().Execute("ROLLBACK");
    snapshot_.reset();
    drafts_.clear();
  }

 private:
  struct Leaf {
    uint32_t oid = 0;  // 0 for all the rows of a table whose partitions cannot be read one by one.
    Scan::Part part;
  };

  [[nodiscard]] const Dialect& dialect() const { return database_.dialect(); }

  static void AddDiffTable(pg::Connection& session, const std::string& text,
                           std::vector<Relation>& relations) {
    const TableName name = TableName::Parse(text);
    const auto relation = FindRelation(session, name);
    if (!relation) throw Error(fmt::format("there is no diff table {}", name.label()));
    if (std::ranges::count(relations, relation->oid, &Relation::oid) > 0) {
      throw Error(ErrorKind::kUsage, name.label() + " cannot be its own diff table");
    }
    relations.push_back(*relation);
  }

  /// Leaves no snapshot if a table was dropped, swapped or emptied before its lock.
  bool TryToLock(pg::Connection leader, const std::vector<Relation>& relations, bool has_diff) {
    // A regclass value is then qualified. A view's functions may need the path.
    const bool may_read_view = has_diff && !relations.back().lockable;
    try {
      snapshot_ = database_.TakeSnapshot(std::move(leader), relations,
                                         {may_read_view ? "" : "SET search_path = pg_catalog;"});
    } catch (const pg::ServerError& error) {
      if (error.state() == "53200") {
        throw Error(
            fmt::format("the server has no room to lock {} tables", relations.size()),
            "raise max_locks_per_transaction, or back up some schemas at a time with --table");
      }
      // No such table, no such schema, a deadlock.
      if (error.state() != "42P01" && error.state() != "3F000" && error.state() != "40P01") throw;
      return false;
    }
    pg::Connection& session = snapshot_->leader();
    const bool locks_late = !std::ranges::all_of(relations, &Relation::lockable);
    if (!AreAsListed(session, relations) || (locks_late && HasLockedTooLate(session)))
      snapshot_.reset();
    return snapshot_ != nullptr;
  }

  void ReadCatalog(const std::vector<Relation>& relations) {
    if (relations.empty()) return;
    pg::Connection& leader = snapshot_->leader();
    leader.Execute("SAVEPOINT catalog");
    drafts_ = ReadTables(leader, dialect(), relations);
    if (dialect().read_sizes) dialect().read_sizes(leader, drafts_);
    leader.Execute("ROLLBACK TO catalog; RELEASE catalog");  // Frees the sequences' locks.
  }

  Scan ScanOwnRows(const Draft& draft, const Selection& selection) {
    std::set<TableName> children;
    for (const Member& member : draft.definition->members) {
      if (!member.is_partition) children.insert(member.name);
    }
    return ScanTable(draft, selection, children, excluded_, snapshot_, database_.job());
  }

  void Plan(const Draft& draft, const std::set<TableName>& chosen, Survey& survey) {
    const Scan scan = ScanOwnRows(draft, {});
    const std::vector<Member>& members = draft.definition->members;
    std::set<TableName> shells;
    for (const Member& member : members) {
      if (member.is_partition) shells.insert(members[member.parent].name);
      if (member.is_read || !members[member.parent].is_read) continue;
      if (member.is_partition) {
        survey.passed_over.push_back({member.name, "an excluded partition"});
      } else if (!chosen.contains(member.name) && !MatchesAny(excluded_, member.name)) {
        survey.passed_over.push_back(
            {member.name, "a table of its own, which inherits from " + draft.table.name.label()});
      }
    }
    std::vector<Leaf>& leaves = leaves_.emplace_back();
    for (const Scan::Part& part : scan.parts) {
      if (part.from == scan.whole.from) {
        leaves.push_back({0, part});
      } else if (part.bytes > 0 || !shells.contains(part.name)) {
        leaves.push_back({part.oid, part});
      }
    }
  }

  Postgres& database_;
  std::shared_ptr<Snapshot> snapshot_;
  std::vector<TablePattern> excluded_;
  std::vector<Draft> drafts_;
  std::vector<std::vector<Leaf>> leaves_;
  std::optional<std::map<uint32_t, std::string>> proofs_;
};

}  // namespace

std::unique_ptr<warehouse::Backup> Postgres::OpenBackup() {
  return std::make_unique<TableReader>(*this);
}

}  // namespace caravan::postgres
