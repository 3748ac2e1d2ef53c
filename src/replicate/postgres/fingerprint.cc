#include "replicate/postgres/fingerprint.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/definition.h"

namespace caravan {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableName, schema, name)
}

namespace caravan::replicate::wal {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Digest, last, hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fingerprint, oid, picked_as, since, key, key_id, attributes,
                                   attributes_stamp, storage, lineage, types)

namespace {

uint64_t HashUpTo(const Facts& facts, uint32_t last) {
  uint64_t hash = 0;
  for (const auto& [oid, fact] : facts) {
    if (oid <= last) hash = XXH64(fact.data(), fact.size(), hash + oid);
  }
  return hash;
}

/// Without its modifiers. Types that are equal so spell their values alike.
std::string Bare(std::string type) {
  if (const size_t open = type.find('('); open != std::string::npos && type.find('"') > open) {
    type.erase(open, type.find(')', open) - open + 1);
  }
  return type == "character varying" ? "text" : type;
}

std::string ExplainColumns(const Fingerprint& print, const Table& before, const Found& found,
                           const Table& after, ColumnNames& names) {
  const auto is_new = [&](const Column& column) { return column.number > print.attributes; };
  const auto added = std::ranges::count_if(after.columns, is_new) +
                     std::ranges::count_if(after.definition->computed, is_new);
  if (print.attributes + added != found.attributes) return "a column was added and dropped again";
  for (const Column& column : after.columns) {
    const std::string name = Excerpt(column.name);
    if (names.try_emplace(column.name, column.number).first->second != column.number) {
      return fmt::format("two columns have been called {}", name);
    }
    const auto old = std::ranges::find(before.columns, column.number, &Column::number);
    if (old == before.columns.end()) {
      if (!is_new(column)) return fmt::format("the store has no values of {}", name);
    } else if (Bare(old->type) != Bare(column.type)) {
      return fmt::format("{} has another type", name);
    }
  }

  // A column dropped from the end leaves its place in the rows to a new one, which may have had
  // its name too, for a while.
  for (auto old = before.columns.rbegin(); old != before.columns.rend(); ++old) {
    if (std::ranges::count(after.columns, old->number, &Column::number) > 0) break;
    for (const Column& column : after.columns) {
      if (!is_new(column) || Bare(column.type) != Bare(old->type)) continue;
      return fmt::format("{} cannot be told from {}", Excerpt(column.name), Excerpt(old->name));
    }
  }
  return {};
}

}  // namespace

Digest Digest::Of(const Facts& facts) {
  const uint32_t last = facts.empty() ? 0 : facts.rbegin()->first;
  return {last, HashUpTo(facts, last)};
}

bool Digest::IsKeptBy(const Facts& later) const { return HashUpTo(later, last) == hash; }

Fingerprint Fingerprint::Of(const Found& table, TableName picked_as, pg::Lsn since) {
  Fingerprint print{table.oid,
                    std::move(picked_as),
                    since,
                    table.key,
                    table.key_id,
                    table.attributes,
                    table.attributes_stamp,
                    Digest::Of(table.storage),
                    Digest::Of(table.lineage)};
  for (const auto& [type, facts] : table.types) print.types[type] = Digest::Of(facts);
  return print;
}

Fingerprint Fingerprint::Unpack(const std::string& text) { return nlohmann::json::parse(text); }

std::string Fingerprint::Pack() const { return nlohmann::json(*this).dump(); }

ChangeSet Fingerprint::kind() const {
  return {.mode = key.empty() ? ChangeSet::Mode::kKeyless : ChangeSet::Mode::kUniqueKey,
          .key = key};
}

ColumnNames NamesOf(const Table& table) {
  ColumnNames names;
  for (const Column& column : table.columns) names[column.name] = column.number;
  return names;
}

std::string ExplainGap(const Fingerprint& print, const Table& before, const Found& found,
                       const Table& after, ColumnNames& names) {
  if (!print.lineage.IsKeptBy(found.lineage) || found.last_stranger > print.lineage.last) {
    return after.definition->is_partitioned() ? "its partitions or their publication changed"
                                              : "its publication changed";
  }
  // TRUNCATE and VACUUM FULL give it a new file too, but leave its columns alone.
  const bool has_new_file =
      !print.storage.IsKeptBy(found.storage) || Digest::Of(found.storage).last > print.storage.last;
  if (has_new_file && print.attributes_stamp != found.attributes_stamp) return "it was rewritten";
  if (found.may_be_set_unlogged && !print.storage.IsKeptBy(found.storage)) {
    return "it has a new file, and may have been unlogged for a while";
  }
  if (print.key_id != found.key_id) return "its key changed";
  for (const auto& [type, facts] : found.types) {
    const auto known = print.types.find(type);
    const Digest digest = known != print.types.end() ? known->second : Digest();
    if (!digest.IsKeptBy(facts) || (facts.contains(kLastFact) && digest.last != kLastFact)) {
      return "one of its types may spell its values differently now";
    }
  }
  return ExplainColumns(print, before, found, after, names);
}

}  // namespace caravan::replicate::wal
