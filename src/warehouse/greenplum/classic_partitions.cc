#include "warehouse/greenplum/classic_partitions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "warehouse/postgres/counterparts.h"

namespace caravan::greenplum {
namespace {

using postgres::FindUnquoted;
using Members = std::span<const Definition::Member>;

/// For each partition: its parent's key, and its bound if PostgreSQL has such a one.
constexpr const char* kRules = R"(
  SELECT parchildrelid,
         format('%s (%I)', CASE parkind WHEN 'r' THEN 'RANGE' ELSE 'LIST' END, attname),
         CASE WHEN parnatts > 1 THEN NULL
              WHEN parisdefault THEN 'DEFAULT'
              WHEN parkind = 'l' THEN format('FOR VALUES IN (%s)', list)
              WHEN (low = '' OR parrangestartincl) AND (high = '' OR NOT parrangeendincl)
              THEN format('FOR VALUES FROM (%s) TO (%s)', coalesce(nullif(low, ''), 'MINVALUE'),
                          coalesce(nullif(high, ''), 'MAXVALUE')) END
  FROM (SELECT *, coalesce(pg_get_expr(parrangestart, parchildrelid), '') AS low,
                  coalesce(pg_get_expr(parrangeend, parchildrelid), '') AS high,
                  pg_get_expr(parlistvalues, parchildrelid) AS list
        FROM pg_partition_rule WHERE parchildrelid = ANY($1::oid[])) r
  JOIN pg_partition p ON p.oid = paroid AND NOT paristemplate
  JOIN pg_attribute ON attrelid = parrelid AND attnum = paratts[0])";

bool IsClassicKey(std::string_view key) {
  if (!key.starts_with("RANGE (") && !key.starts_with("LIST (")) return false;
  key.remove_prefix(key.find('(') + 1);
  return std::ranges::all_of(std::array{" ", "("}, [&](auto part) {
    return FindUnquoted(key, part) == std::string_view::npos;
  });
}

std::string ClassicBound(std::string_view bound) {
  constexpr std::string_view kIn = "FOR VALUES IN ";
  constexpr std::string_view kFrom = "FOR VALUES FROM ";
  constexpr std::string_view kTo = " TO ";
  if (bound.starts_with(kIn)) return fmt::format("VALUES {}", bound.substr(kIn.size()));
  if (!bound.starts_with(kFrom)) return "";
  bound.remove_prefix(kFrom.size());
  const size_t middle = FindUnquoted(bound, kTo);
  const std::string_view low = bound.substr(0, middle);
  const std::string_view high = bound.substr(middle + kTo.size());
  return Clause("START {} ", low == "(MINVALUE)" ? "" : low) +
         Clause("END {}", high == "(MAXVALUE)" ? "" : high);
}

/// The server puts the parent's name in front again.
std::string ShortName(const Definition::Member& parent, const Definition::Member& member) {
  const std::string& name = member.name.name;
  if (const size_t mark = name.rfind("_prt_"); mark != std::string::npos)
    return name.substr(mark + 5);
  const std::string prefix = parent.name.name + '_';
  return name.starts_with(prefix) && name != prefix ? name.substr(prefix.size()) : name;
}

class ClauseWriter {
 public:
  explicit ClauseWriter(Members members) : members_(members), children_(members.size()) {
    for (size_t i = 1; i < members.size(); ++i) children_[members[i].parent].push_back(i);
    for (size_t i = 0; !members[i].partition_key.empty(); i = children_[i].front()) {
      keys_.push_back(members[i].partition_key);
      if (children_[i].empty()) break;
    }
  }

  std::string Write() {
    const auto partitions =
        std::ranges::all_of(keys_, IsClassicKey) ? WriteChildren(0, 0) : std::nullopt;
    return partitions ? fmt::format("PARTITION BY {}{}", fmt::join(keys_, " SUBPARTITION BY "),
                                    *partitions)
                      : "";
  }

 private:
  std::optional<std::string> WriteChildren(size_t parent, size_t level) {
    const std::string key = level < keys_.size() ? keys_[level] : "";
    if (members_[parent].partition_key != key || key.empty() != children_[parent].empty()) {
      return std::nullopt;
    }
    if (key.empty()) return "";
    std::vector<std::string> partitions;
    for (const size_t child : children_[parent]) {
      const auto below = WriteChildren(child, level + 1);
      if (!below) return std::nullopt;
      const Definition::Member& member = members_[child];
      partitions.push_back(
          fmt::format("{}{}PARTITION {} {}{}{}", member.bound == "DEFAULT" ? "DEFAULT " : "",
                      level > 0 ? "SUB" : "", QuoteName(ShortName(members_[parent], member)),
                      ClassicBound(member.bound), Clause(" WITH ({})", member.storage), *below));
    }
    return fmt::format(" ({})", fmt::join(partitions, ", "));
  }

  Members members_;
  std::vector<std::vector<size_t>> children_;
  std::vector<std::string> keys_;  // By level.
};

}  // namespace

void ReadClassicPartitions(pg::Connection& session, std::span<postgres::Draft> drafts) {
  if (std::ranges::none_of(drafts, [](const postgres::Draft& draft) {
        return draft.definition->is_partitioned();
      })) {
    return;
  }
  const std::string oids = postgres::MemberOids(drafts);
  std::map<int64_t, std::string> clauses;
  std::set<int64_t> templated;
  for (const auto row : session.Query(R"(
      SELECT parrelid, pg_get_partition_def(parrelid, true, false),
             parrelid IN (SELECT parrelid FROM pg_partition WHERE paristemplate)
      FROM pg_partition
      WHERE parrelid = ANY($1::oid[]) AND parlevel = 0 AND NOT paristemplate)",
                                      {oids})) {
    clauses[row.Int(0)] = row.Text(1);
    if (row.Bool(2)) templated.insert(row.Int(0));
  }
  // How many indexes each has.
  std::map<int64_t, int64_t> indexes;
  for (const auto row : session.Query(
           "SELECT indrelid, count(*) FROM pg_index WHERE indrelid = ANY($1::oid[]) GROUP BY 1",
           {oids})) {
    indexes[row.Int(0)] = row.Int(1);
  }
  std::map<int64_t, std::pair<std::string, std::string>> rules;
  for (const auto row : session.Query(kRules, {oids})) {
    rules[row.Int(0)] = {row.Text(1), row.Text(2)};
  }

  for (const postgres::Draft& draft : drafts) {
    Definition& definition = *draft.definition;
    definition.classic_partitions = clauses[definition.oid];
    const auto partitions = std::span(definition.members).subspan(1);
    if (templated.contains(definition.oid)) {
      definition.left_behind.emplace_back("subpartition templates");
    }
    if (definition.is_partitioned() && std::ranges::any_of(partitions, [&](const auto& member) {
          return indexes[member.oid] > indexes[definition.oid] || !member.comment.empty() ||
                 member.rights != definition.root().rights;
        })) {
      definition.left_behind.emplace_back("indexes, grants and comments of single partitions");
    }
    if (std::ranges::any_of(partitions,
                            [&](const auto& member) { return rules[member.oid].second.empty(); })) {
      continue;
    }
    for (Definition::Member& member : partitions) {
      std::tie(definition.members[member.parent].partition_key, member.bound) = rules[member.oid];
    }
  }
}

std::string Repartition(const Definition& table, const Definition::Member& partition, bool adds) {
  const std::string bound = ClassicBound(partition.bound);
  if (bound.empty() || partition.parent != 0 || !partition.partition_key.empty() ||
      table.root().partition_key.empty() || !table.members.back().partition_key.empty() ||
      table.members.back().parent != 0) {
    return "";
  }
  if (!adds) {
    if (bound.starts_with("END") || table.members.size() <= 2) return "";
    // It is named by a value that it holds: the start of its range, or the first of its list.
    const std::string_view values = std::string_view(bound).substr(bound.find('('));
    const size_t end = FindUnquoted(values, bound.starts_with("START") ? " END (" : ", ");
    return fmt::format("DROP PARTITION FOR {}{}", values.substr(0, end),
                       end != std::string_view::npos && bound.starts_with("VALUES") ? ")" : "");
  }
  // The source's server may have numbered its partitions otherwise.
  std::string name = ShortName(table.root(), partition);
  while (std::ranges::any_of(table.members, [&](const Definition::Member& member) {
    return ShortName(table.root(), member) == name;
  })) {
    name += '_';
  }
  if (std::ranges::count(table.members, "DEFAULT", &Definition::Member::bound) == 0) {
    return fmt::format("ADD PARTITION {} {}{}", QuoteName(name), bound,
                       Clause(" WITH ({})", partition.storage));
  }
  return fmt::format("SPLIT DEFAULT PARTITION {} INTO (PARTITION {}, DEFAULT PARTITION)",
                     bound.starts_with("VALUES") ? "AT" + bound.substr(bound.find(' ')) : bound,
                     QuoteName(name));
}

void RequireRoomForPartitionNames(const TableName& wanted, pg::Connection& session,
                                  const TableName& hidden) {
  const auto alike = session.Query(R"(
      SELECT 1 FROM pg_catalog.pg_class WHERE relkind = 'r' AND relname ~ ('^' || $1 || '(_|$)')
      GROUP BY ($2 || substr(relname, length($1) + 1))::name HAVING count(*) > 1)",
                                   {hidden.name, wanted.name});
  if (alike.empty()) return;
  throw Error(fmt::format("the name {} leaves no room for those of its partitions", wanted.label()),
              "choose a shorter one with --into");
}

std::string ToClassicPartitions(Members members) { return ClauseWriter(members).Write(); }

}  // namespace caravan::greenplum
