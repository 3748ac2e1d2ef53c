#include "follow/surroundings.h"

#include <algorithm>

#include "core/definition.h"

namespace caravan::follow {

void Surroundings::Prepare(Link& link, const store::Store& store, const store::State& state) {
  // Views and functions name their tables, so they do not fit tables with other names.
  if (!options_.into.empty() || !options_.into_schema.empty() || !options_.stream.empty() ||
      options_.only_marked) {
    return;
  }
  const auto& tables = options_.choice.tables;
  const std::vector<TablePattern> patterns(tables.begin(), tables.end());
  std::map<std::string, std::string> checksums;
  for (const auto& [name, blob] : state.schemas) {
    if (tables.empty() || MatchesAny(patterns, {name, "\x01"})) checksums[name] = blob.checksum;
  }
  if (checksums == checksums_) return;
  is_complete_ = false;
  schemas_.clear();
  for (const auto& [name, checksum] : checksums)
    schemas_.push_back(store.SchemaOf(state.schemas.at(name)));
  link.replica->Alone([&] { link.warehouse->OpenSchemas(options_.load)->Prepare(schemas_); });
  checksums_ = std::move(checksums);
}

void Surroundings::Expect(const warehouse::Update& update) {
  if (update.kind == warehouse::Update::Kind::kChanges &&
      update.marker.table == update.found.name && update.before && update.before->definition &&
      update.after.definition) {
    const Definition& before = *update.before->definition;
    const Definition& after = *update.after.definition;
    const auto sql = &Definition::Constraint::sql;
    if (std::ranges::equal(before.constraints, after.constraints, {}, sql, sql) &&
        before.policies == after.policies &&
        update.before->column_names() == update.after.column_names()) {
      return;
    }
  }
  if (update.kind != warehouse::Update::Kind::kChanges || update.after.definition)
    is_complete_ = false;
}

void Surroundings::Complete(Link& link, const store::Store& store, std::span<const Plan> plans) {
  if (is_complete_) return;
  std::vector<Table> tables;
  for (const Plan& plan : plans) {
    if (plan.pairing.is_dropped || !plan.found.is_as_marked() || plan.standing.is_stuck() ||
        plan.standing.applied != plan.pairing.head.version) {
      continue;
    }
    Table& table = tables.emplace_back(store.TableOf(store.EntryOf(plan.pairing.head)));
    table.name = plan.pairing.name;
    table.columns = {};
  }
  if (!tables.empty() || !schemas_.empty()) {
    link.replica->Alone(
        [&] { link.warehouse->OpenSchemas(options_.load)->Complete(schemas_, tables); });
  }
  is_complete_ = true;
}

}  // namespace caravan::follow
