// Partitions that came or went.

#include <fmt/format.h>

#include <algorithm>

#include "warehouse/postgres/alteration.h"
#include "warehouse/postgres/counterparts.h"
#include "warehouse/postgres/dependents.h"

namespace caravan::postgres {

void Alteration::AlterClassic(const Definition::Member& partition, bool adds) {
  const std::string action = warehouse_.dialect().repartition(*Here().definition, partition, adds);
  if (action.empty()) {
    throw Error(fmt::format("{} cannot {} the partition {} in place", target_.label(),
                            adds ? "gain" : "lose", partition.name.label()));
  }
  Alter(action);
}

void Alteration::DropPartitions() {
  for (size_t i = 1; i < was.members.size(); ++i) {
    const Definition::Member& gone = was.members[i];
    if (member_fates[i] || gone.bound.empty() || !member_fates[gone.parent]) continue;
    const auto here = Here().definition;
    const std::optional<size_t> place = MatchMembers(was, *here, true)[i];
    if (!place) {
      throw Error(fmt::format("{} has no partition for {}, which its source dropped",
                              target_.label(), gone.name.label()));
    }
    const Definition::Member& member = here->members[*place];
    if (!here->classic_partitions.empty()) {
      Dependents dependents(warehouse_, session_, {&member.name, 1});
      AlterClassic(member, false);
      dependents.Restore();
      continue;
    }
    // Detached first, since a foreign key to its table would not let it be dropped.
    Run(fmt::format("ALTER TABLE {} DETACH PARTITION {}", here->members[member.parent].name.sql(),
                    member.name.sql()));
    Dependents dependents(warehouse_, session_, {&member.name, 1});
    Run("DROP TABLE " + member.name.sql());
    dependents.Restore();
  }
}

void Alteration::AddPartitions() {
  for (size_t i = 1; i < is.members.size(); ++i) {
    const Definition::Member& member = is.members[i];
    if (member_origins[i] || member.bound.empty()) continue;
    const auto here = Here().definition;
    Definition::Member adapted = member;
    if (is.on_greenplum != here->on_greenplum) adapted.method = adapted.storage = "";
    if (!here->classic_partitions.empty()) {
      AlterClassic(adapted, true);
      continue;
    }
    const std::optional<size_t> parent = MatchMembers(is, *here, true)[member.parent];
    if (!parent && here->is_partitioned()) {
      throw Error(fmt::format("{} has no place for the partition {}", target_.label(),
                              member.name.label()));
    }
    if (!parent || here->members[*parent].partition_key.empty()) continue;
    if (!here->on_greenplum && here->is_hashed()) adapted.partition_key.clear();  // One level only.
    const bool in_own_schema =
        member.name.schema != target_.schema && is.root().name.schema == target_.schema &&
        !session_
             .Query("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = $1",
                    {member.name.schema})
             .empty();
    AddPartition(FreeName((in_own_schema ? member.name : target_).schema, member.name.name),
                 *parent, adapted);
  }
}

void Alteration::AddPartition(const TableName& name, size_t parent,
                              const Definition::Member& member) {
  const Table here = Here();
  const auto& members = here.definition->members;
  const std::string above = members[parent].name.sql();
  const std::string create = fitter_.CreatePartitionSql(name, members[parent].name, member, "");
  is_stale_ = true;
  const auto error = session_.Attempt([&] { session_.Query(create); });
  if (!error) return;
  const auto rest = std::ranges::find_if(members, [&](const Definition::Member& each) {
    return each.parent == parent && each.bound == "DEFAULT";
  });
  if (!error->is_about_data() || rest == members.end()) return Run(create);

  // The default partition has rows that belong in the new one.
  std::vector<std::string> columns;
  for (const Column& column : here.columns) {
    if (!column.generated) columns.push_back(column.name);
  }
  Run(fmt::format("ALTER TABLE {} DETACH PARTITION {}", above, rest->name.sql()));
  Definition::Member leaf = member;  // Its own partitions are not there yet to take them.
  leaf.partition_key.clear();
  Run(fitter_.CreatePartitionSql(name, members[parent].name, leaf, ""));
  const std::string belongs =
      session_.Query("SELECT pg_get_partition_constraintdef($1::regclass)", {name.sql()})[0].Text(
          0);
  Run(fmt::format("INSERT INTO {0} ({1}) OVERRIDING SYSTEM VALUE SELECT {1} FROM {2} WHERE {3}",
                  name.sql(), QuoteNames(columns), rest->name.sql(), belongs));
  Run(fmt::format("DELETE FROM {} WHERE {}", rest->name.sql(), belongs));
  Run(fmt::format("ALTER TABLE {} ATTACH PARTITION {} DEFAULT", above, rest->name.sql()));
}

}  // namespace caravan::postgres
