// Citus cannot tell which tables are joined, so these checks go by the names of columns.

#include <algorithm>
#include <map>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/doctor/statistics.h"

namespace caravan::health::doctor {
namespace {

using Spread = Relation::Spread;

/// What a column would be called wherever it is joined: `countries.id` is `country_id`, and both
/// `c_nationkey` and `n_nationkey` are `nationkey`.
std::string JoinName(const Relation& table, const std::string& column) {
  const std::string name = ToLower(column);
  if (name != "id") {
    const size_t prefix = name.find('_');
    return prefix <= 2 && name.size() > prefix + 4 ? name.substr(prefix + 1) : name;
  }
  std::string noun = ToLower(table.name.name);
  if (noun.ends_with("ies")) {
    noun.replace(noun.size() - 3, 3, "y");
  } else if (noun.ends_with("sses")) {
    noun.resize(noun.size() - 2);
  } else if (noun.ends_with('s') && !noun.ends_with("ss")) {
    noun.pop_back();
  }
  return noun + "_id";
}

struct Key {
  const Family* family = nullptr;
  std::string column;
  std::string type;
};

/// `sql` gives a table's oid and a column's number.
std::vector<Key> ReadKeys(Exam& exam, const std::string& sql) {
  std::map<int64_t, const Family*> families;
  for (const Family& family : exam.inventory().families) {
    if (!family.is_unmeasured) families[family.root->oid] = &family;
  }
  std::vector<Key> keys;
  for (const pg::Row row : exam.Ask(fmt::format(R"(
      SELECT attrelid, attname, format_type(atttypid, NULL)
      FROM ({}) chosen(relation, number)
      JOIN pg_attribute ON attrelid = relation AND attnum = number ORDER BY 1)",
                                                sql))) {
    const auto found = families.find(row.Int(0));
    if (found != families.end()) keys.push_back({found->second, row.Text(1), row.Text(2)});
  }
  return keys;
}

}  // namespace

void CheckColocation(Exam& exam) {
  std::map<std::string, std::vector<Key>> alike;
  for (const Key& key : ReadKeys(exam, R"(
      SELECT logicalrelid::oid, substring(partkey, ':varattno (\d+)')::int FROM pg_dist_partition
      WHERE partmethod = 'h')")) {
    alike[JoinName(*key.family->root, key.column) + ' ' + key.type].push_back(key);
  }
  for (const auto& [name, keys] : alike) {
    const Key largest =
        std::ranges::max(keys, {}, [](const Key& key) { return key.family->bytes; });
    const Relation& anchor = *largest.family->root;
    if (largest.family->bytes < exam.options.min_size) continue;
    for (const Key& key : keys) {
      const Relation& table = *key.family->root;
      if (table.colocation == anchor.colocation) continue;
      exam.Find(
          {.object = table.name.label(),
           .evidence = fmt::format("It is distributed by {}, and {} by {}, but they are not "
                                   "co-located, so a join on that moves rows or is refused.",
                                   key.column, anchor.name.label(), largest.column),
           .fix = Comment("This rewrites the table.") +
                  fmt::format("SELECT alter_distributed_table({}, colocate_with => {}, "
                              "cascade_to_colocated => false);",
                              QuoteLiteral(table.name.sql()), QuoteLiteral(anchor.name.sql())),
           .weight = static_cast<double>(key.family->bytes)});
    }
  }
}

void CheckReferenceTables(Exam& exam) {
  constexpr int64_t kSmall = int64_t{100} << 20;
  const Statistics& statistics = exam.statistics();
  // For each name, the largest table that has it but is distributed by something else.
  std::map<std::string, Key> referrers;
  for (const Family& family : exam.inventory().families) {
    const Columns* const columns = statistics.Of(*family.largest);
    if (family.root->spread != Spread::kHashed || columns == nullptr) continue;
    for (const auto& [number, column] : *columns) {
      if (number == family.largest->key.front()) continue;
      Key& referrer = referrers[JoinName(*family.root, column.name)];
      if (referrer.family == nullptr || family.bytes > referrer.family->bytes) {
        referrer = {&family, column.name};
      }
    }
  }
  for (const Key& key : ReadKeys(exam, R"(
      SELECT indrelid, indkey[0] FROM pg_index WHERE indisprimary AND indnatts = 1
      UNION SELECT logicalrelid::oid, substring(partkey, ':varattno (\d+)')::int
      FROM pg_dist_partition
      WHERE logicalrelid NOT IN (SELECT indrelid FROM pg_index WHERE indisprimary))")) {
    const Relation& table = *key.family->root;
    const auto found = referrers.find(JoinName(table, key.column));
    if (found == referrers.end() || table.spread == Spread::kReplicated) continue;
    const Family& large = *found->second.family;
    const int64_t bytes = key.family->bytes;
    const bool is_beside = table.key.empty() && table.colocation != 0;  // In a tenant's schema.
    if (bytes == 0 || bytes > kSmall || bytes * 10 > large.bytes || is_beside) continue;
    const std::string name = QuoteLiteral(table.name.sql());
    const bool is_distributed = table.spread == Spread::kHashed;
    exam.Find(
        {.object = table.name.label(),
         .evidence =
             fmt::format("It is small ({}) and {}, and {} ({}) seems to join it by {}, "
                         "which is not its distribution column.",
                         Bytes(bytes), is_distributed ? "distributed" : "on the coordinator alone",
                         large.root->name.label(), Bytes(large.bytes), found->second.column),
         .fix = (is_distributed ? fmt::format("SELECT undistribute_table({});\n", name) : "") +
                fmt::format("SELECT create_reference_table({});", name),
         .weight = static_cast<double>(large.bytes)});
  }
}

}  // namespace caravan::health::doctor
