#include "warehouse/postgres/replica_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "warehouse/postgres/alter.h"
#include "warehouse/postgres/loading.h"

namespace caravan::postgres {
namespace {

using Kind = warehouse::Update::Kind;

bool IsAlike(const Column& a, const Column& b) { return a.name == b.name && a.type == b.type; }

/// Each leaf's name, by the keys and bounds that lead to it.
std::map<std::string, TableName> LeavesOf(const Table& table) {
  std::map<std::string, TableName> leaves;
  if (!table.definition || !table.definition->is_partitioned()) return leaves;
  const auto& members = table.definition->members;
  std::vector<std::string> paths(members.size());
  for (size_t i = 1; i < members.size(); ++i) {
    const size_t parent = members[i].parent;
    if (members[i].bound.empty()) return {};
    paths[i] =
        fmt::format("{}/{} {}", paths[parent], members[parent].partition_key, members[i].bound);
    leaves.erase(paths[parent]);
    leaves[paths[i]] = members[i].name;
  }
  return leaves;
}

/// For each leaf of `source`, the target's that holds the same rows; none unless all have one.
std::map<TableName, TableName> PairLeaves(const Table& source, const Table& target) {
  const auto ours = LeavesOf(source);
  const auto theirs = LeavesOf(target);
  std::map<TableName, TableName> pairs;
  for (const auto& [path, name] : ours) {
    const auto found = theirs.find(path);
    if (found == theirs.end() || ours.size() != theirs.size()) return {};
    pairs[name] = found->second;
  }
  return pairs;
}

}  // namespace

ReplicaTable::ReplicaTable(ApplyingSession& session, const warehouse::Update& update, Table target)
    : session_(session), update_(update), target_(std::move(target)), before_(update.before) {
  if (!before_ || update.kind != Kind::kLoad) return;
  old_partitions_ = PairLeaves(*before_, target_);
  // The source's table may be a new one of the same name, whose columns are numbered afresh.
  for (size_t i = 0; i < before_->columns.size(); ++i) {
    before_->columns[i].number = update.after.columns[i].number;
  }
}

bool ReplicaTable::CanKeep(const ApplyingSession& session, const warehouse::Update& update,
                           const Table& target) {
  // Dropping it takes its foreign keys out of the way, and makes them again when all rows are in.
  if (!session.bypasses() && !target.definition->referrers.empty() && update.found.has_rows) {
    return false;
  }
  const auto would_refuse_old_rows = [](const Definition::Constraint& constraint) {
    return constraint.kind == Definition::Constraint::Kind::kCheck &&
           constraint.sql.ends_with("NOT VALID");
  };
  if (update.before && std::ranges::any_of(target.definition->constraints, would_refuse_old_rows))
    return false;
  const auto& columns = update.after.columns;
  if (update.before) {
    const auto& old = update.before->columns;
    return std::ranges::mismatch(old, columns, IsAlike).in1 == old.end() &&
           CanAlter(*update.before, update.after);
  }
  const auto is_there = [&](const Column& column) {
    return std::ranges::any_of(target.columns, std::bind_front(IsAlike, column));
  };
  // Someone made an empty table for these rows, and only being told to replace it undoes that.
  return (!update.found.has_rows && update.vouch) || std::ranges::all_of(columns, is_there);
}

void ReplicaTable::Reshape() {
  pg::Connection& connection = session_.connection();
  const TableName& name = update_.marker.table;
  is_altered_ = update_.redefines();
  try {
    if (is_altered_) {
      Alterer(session_.warehouse(), connection, session_.options(), update_.drops_columns)
          .Reshape(name, *before_, update_.after);
    }
  } catch (const Error& error) {
    const auto* const refusal = dynamic_cast<const pg::ServerError*>(&error);
    const bool may_pass =
        refusal != nullptr && (refusal->state() == "55P03" || refusal->state() == "40P01");
    if (may_pass || error.kind() != ErrorKind::kFailed) throw;
    throw warehouse::Unalterable(name, error.what(), error.hint());
  }
  if (!is_altered_ && name == target_.name) return;
  auto now = session_.warehouse().Describe(connection, name);
  if (!now) throw warehouse::Overtaken(name.label() + " was just dropped");
  target_ = std::move(*now);
}

void ReplicaTable::Begin() {
  if (update_.kind == Kind::kLoad) return BeginLoad();
  if (!update_.steps.empty()) BeginStep(update_.steps.front()());
}

void ReplicaTable::Write() {
  WriteStep();
  for (size_t i = 1; i < update_.steps.size(); ++i) {
    End();
    BeginStep(update_.steps[i]());
    WriteStep();
  }
}

void ReplicaTable::End() {
  if (applier_ && std::exchange(removes_last_, false)) applier_->Remove();
  if (applier_) writes_ += applier_->writes();
  applier_.reset();
}

void ReplicaTable::Conform() {
  if (is_altered_ && before_) {
    Alterer(session_.warehouse(), session_.connection(), session_.options(), update_.drops_columns)
        .Conform(target_.name, *before_, update_.after);
  }
  if (update_.kind == Kind::kLoad || !update_.found.marker) {
    AdvanceSequences(session_.connection(), target_, update_.after.column_names(), target_.name,
                     session_.warehouse().job());
  }
}

void ReplicaTable::Maintain() {
  constexpr int64_t kFewRows = 10'000;
  const bool is_tended = session_.warehouse().has_autovacuum();
  if (update_.kind != Kind::kLoad &&
      (is_tended || rows_ < kFewRows ||
       rows_ < KnownRows(session_.connection(), target_.name) / 10)) {
    return;
  }
  session_.connection().Execute((is_tended ? "ANALYZE " : "VACUUM ANALYZE ") + target_.name.sql());
}

void ReplicaTable::BeginLoad() {
  pg::Connection& connection = session_.connection();
  if (before_ && HasOwnColumns()) {
    const auto& key = update_.after.primary_key;
    if (!key.empty()) return Stage({.key = key, .truncate = true}, update_.rows({}));
    session_.warehouse().job().Note(
        fmt::format("{} has no key, so the columns that only the target has lost their values",
                    target_.name.label()));
  }
  std::vector<TableName> kept;
  std::vector<std::string> emptied;
  for (const auto& [source, own] : PairLeaves(update_.after, target_)) {
    const auto old = old_partitions_.find(source);
    if (old != old_partitions_.end() && old->second == own &&
        std::ranges::count(update_.unchanged, source) > 0) {
      kept.push_back(source);
    } else {
      emptied.push_back(own.sql());
    }
  }
  if (kept.empty()) emptied = {target_.definition->own_rows_sql()};
  Bypass();
  for (const std::string& table : emptied) {
    writes_ += connection.Execute("DELETE FROM " + table).affected();
  }
  direct_ = update_.rows(kept);
}

void ReplicaTable::BeginStep(const changes::Step& step) {
  const ChangeSet& set = step.set;
  // Only a unique index would notice a key that is there already, and find the highest value fast.
  const bool is_checked = set.mode == ChangeSet::Mode::kKeyless || set.key == target_.primary_key;
  const bool has_sequence = std::ranges::any_of(target_.definition->rules, [](const auto& entry) {
    return entry.second.sequence.has_value();
  });
  if (!set.only_adds || set.truncate || set.has_absent || !is_checked || has_sequence) {
    return Stage(set, step.rows());
  }
  direct_ = step.rows();
}

void ReplicaTable::Stage(const ChangeSet& set, std::unique_ptr<Source> rows) {
  pg::Connection& connection = session_.connection();
  const StagedRows staged = session_.Stage(target_, set, std::move(rows));
  rows_ += staged.rows;
  AdvanceSequences(connection, target_, staged.columns, staged.table, session_.warehouse().job());
  Bypass();
  Applier& applier = applier_.emplace(connection, set, staged, target_,
                                      session_.bypasses() ? Manner::kBypassing : Manner::kReplica);
  const auto& referrers = target_.definition->referrers;
  if (!applier.may_remove_last() || referrers.empty()) return applier.Remove();
  // Removing first frees unique values, but other rows may still refer to these.
  removes_last_ = std::ranges::any_of(referrers, &Definition::Referrer::follows_deletes) ||
                  connection.Attempt([&] { applier.Remove(); });
}

void ReplicaTable::WriteStep() {
  if (applier_ || direct_) Bypass();
  if (applier_) applier_->Write();
  const int64_t added = direct_ ? session_.Add(target_, std::move(direct_)) : 0;
  rows_ += added;
  writes_ += added;
}

void ReplicaTable::Bypass() {
  session_.Bypass(update_.found.triggers > 0 || target_.definition->has_triggers);
}

bool ReplicaTable::HasOwnColumns() const {
  return std::ranges::any_of(target_.columns, [this](const Column& column) {
    return !column.generated && !update_.after.HasAll({column.name});
  });
}

}  // namespace caravan::postgres
