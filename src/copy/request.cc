#include "copy/request.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "pg/url.h"
#include "storage/storage.h"

namespace caravan::copy {
namespace {

bool TellsFormat(const std::string& path) {
  return files::FileKind::OfPath(path) || storage::Inspect(path).shape == storage::Shape::kFolder;
}

}  // namespace

bool Request::names_many_tables() const {
  if (!selection.query.empty()) return false;
  return choice.tables.size() != 1 || TablePattern(choice.tables.front()).has_wildcards();
}

TableName Request::TargetName(const TableName& source) const {
  TableName name = into.empty() ? source : TableName::Parse(into);
  if (into_schema.empty()) return name;
  const TableName schema = TableName::Parse(into_schema);
  if (!schema.schema.empty()) {
    throw Error(ErrorKind::kUsage, "--into-schema takes just a schema's name");
  }
  return {schema.name, name.name};
}

std::optional<files::FileKind> Request::from_format() const {
  return !pg::IsDatabaseUrl(to) && !pg::IsDatabaseUrl(from) && TellsFormat(from) ? std::nullopt
                                                                                 : format;
}

std::optional<files::FileKind> Request::to_format() const {
  const bool is_for_source = !pg::IsDatabaseUrl(from) && !TellsFormat(from);
  return is_for_source && files::FileKind::OfPath(to) ? std::nullopt : format;
}

std::vector<files::FileSet> Request::FindFiles(const std::stop_token& stop) {
  std::vector<files::FileSet> sets = files::FindTables(from, {.kind = from_format()}, stop);
  if (sets.size() == 1 && sets.front().path == from) {
    if (!choice.tables.empty() && (names_many_tables() || !into.empty())) {
      throw Error(ErrorKind::kUsage,
                  from + " holds one table, so --table or --into names just its target");
    }
    if (!choice.tables.empty()) into = choice.tables.front();
    choice.tables = {QuoteName("t")};
    return sets;
  }
  const std::vector<TablePattern> excluded(choice.excluded.begin(), choice.excluded.end());
  const std::vector<TablePattern> wanted(choice.tables.begin(), choice.tables.end());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::ranges::none_of(sets, [&](const auto& set) { return wanted[i].Matches(set.name); })) {
      throw Error(fmt::format("no table in {} matches {}", from, choice.tables[i]));
    }
  }
  std::erase_if(sets, [&](const files::FileSet& set) {
    return MatchesAny(excluded, set.name) || (!wanted.empty() && !MatchesAny(wanted, set.name));
  });
  if (sets.empty()) throw Error("--exclude leaves no table");
  return sets;
}

void Request::RequireOneIfRenamed(size_t tables) const {
  if (into.empty() || tables == 1) return;
  throw Error(ErrorKind::kUsage, fmt::format("--into names one table, but there are {}", tables),
              "choose one with --table, or use --into-schema");
}

}  // namespace caravan::copy
