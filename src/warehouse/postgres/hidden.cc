#include "warehouse/postgres/hidden.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <set>

#include "core/names.h"

namespace caravan::postgres {
namespace {

constexpr std::string_view kMark = "_caravan_";
constexpr size_t kRunDigits = 8;

std::string LockSql(std::string_view function, std::string_view run) {
  constexpr int kCaravan = 0x4352564e;  // "CRVN", to keep clear of other programs' locks.
  return fmt::format("SELECT pg_catalog.{}({}, x'{}'::int)", function, kCaravan, run);
}

void DropTables(pg::Connection& session, std::string_view run) {
  const auto tables = session.Query(R"(
    SELECT oid::regclass FROM pg_catalog.pg_class
    WHERE relname ~ $1 AND relkind IN ('r', 'p') ORDER BY oid)",
                                    {fmt::format("^{}{}_", kMark, run)});
  if (tables.empty()) return;
  // The caller may be in a transaction that goes on.
  const std::string timeout = QuoteLiteral(session.Query("SHOW lock_timeout")[0].Text(0));
  // One at a time, since thousands would not fit in the lock table. A root takes its partitions.
  for (const std::string& table : tables.Texts()) {
    session.ExecuteEach({"SET LOCAL lock_timeout = '3s'", "DROP TABLE IF EXISTS " + table,
                         "SET LOCAL lock_timeout = " + timeout});
  }
}

/// The relations that have any of these names, in whichever schema.
std::set<TableName> FindTaken(pg::Connection& session, std::span<const std::string> names) {
  std::set<TableName> taken;
  for (const auto row : session.Query(R"(
      SELECT nspname, relname FROM pg_catalog.pg_class
      JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE relname = ANY($1::name[]))",
                                      {pg::ArrayLiteral(names)})) {
    taken.insert({row.Text(0), row.Text(1)});
  }
  return taken;
}

}  // namespace

std::string FitName(std::string_view name, std::string_view suffix) {
  size_t size = std::min(name.size(), kMaxNameBytes - suffix.size());
  while (size < name.size() && (name[size] & 0xc0) == 0x80) --size;
  return fmt::format("{}{}", name.substr(0, size), suffix);
}

HiddenNames::HiddenNames() : run_(RandomId().substr(0, kRunDigits)) {}

std::string HiddenNames::prefix() const { return fmt::format("{}{}_", kMark, run_); }

void HiddenNames::Claim(pg::Connection& session) const {
  session.Execute(LockSql("pg_advisory_lock", run_));
  const auto runs = session.Query(fmt::format(R"(
    SELECT DISTINCT substr(relname, {}, {}) FROM pg_catalog.pg_class
    WHERE relname ~ $1 AND relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE'))",
                                              kMark.size() + 1, kRunDigits),
                                  {kHiddenPattern});
  for (const std::string& run : runs.Texts()) {
    if (!session.Execute(LockSql("pg_try_advisory_lock", run))[0].Bool(0)) continue;
    session.Attempt([&] { DropTables(session, run); });  // If not now, a later run will do it.
    session.Execute(LockSql("pg_advisory_unlock", run));
  }
}

TableName HiddenNames::Hide(const TableName& wanted, bool essential) {
  const std::scoped_lock lock(mutex_);
  wanted_.push_back({wanted, essential});
  return {wanted.schema, prefix() + std::to_string(wanted_.size() - 1)};
}

void HiddenNames::Reveal(pg::Connection& session, bool in_one_text) const {
  if (wanted_.empty()) return;
  struct Renaming {
    TableName hidden;
    bool is_index;
    bool essential;
  };
  std::vector<Renaming> renamings;
  std::vector<std::string> names;
  // Tables come last, because Greenplum renames the partitions of a table with it.
  for (const auto row : session.Query(R"(
      SELECT nspname, relname, relkind FROM pg_catalog.pg_class c
      JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
      WHERE relname >= $1::name AND relname < $2::name
      ORDER BY relkind IN ('r', 'p'), c.oid)",
                                      {prefix() + '0', prefix() + ':'})) {
    const TableName hidden{row.Text(0), row.Text(1)};
    size_t number = 0;
    const char* const suffix =
        std::from_chars(&hidden.name[prefix().size()], &hidden.name.back() + 1, number).ptr;
    if (std::string_view(suffix).starts_with("_1_prt_") && row.Text(2) == "r") continue;
    const Wanted& wanted = wanted_.at(number);
    names.push_back(FitName(wanted.name.name + suffix, ""));
    renamings.push_back({hidden, ToLower(row.Text(2)) == "i", wanted.essential && *suffix == '\0'});
  }

  std::set<TableName> taken = FindTaken(session, names);
  for (const Wanted& wanted : wanted_) {
    if (wanted.essential) taken.insert(wanted.name);
  }
  std::vector<std::string> statements;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto& [hidden, is_index, essential] = renamings[i];
    TableName name{hidden.schema, names[i]};
    for (int n = 1; !essential && !taken.insert(name).second; ++n) {
      name.name = FitName(names[i], std::to_string(n));
      taken.merge(FindTaken(session, {&name.name, 1}));
    }
    statements.push_back(fmt::format("ALTER {} {} RENAME TO {}", is_index ? "INDEX" : "TABLE",
                                     hidden.sql(), QuoteName(name.name)));
  }
  if (in_one_text) statements = {fmt::to_string(fmt::join(statements, ";"))};
  session.ExecuteEach(statements);
}

void HiddenNames::Drop(pg::Connection& session) const { DropTables(session, run_); }

std::string Unhide(std::string_view message, const std::string& label) {
  std::string text(message);
  for (size_t at = 0; (at = text.find(kMark, at)) != std::string::npos; at += label.size()) {
    const size_t number = std::min(at + kMark.size() + kRunDigits + 1, text.size());
    text.replace(at, text.find_first_not_of("0123456789", number) - at, label);
  }
  return text;
}

}  // namespace caravan::postgres
