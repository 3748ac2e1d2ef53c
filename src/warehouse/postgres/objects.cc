#include "warehouse/postgres/objects.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

namespace caravan::postgres {

using Object = Schema::Object;
using Kind = Object::Kind;

std::string Keyword(Kind kind) {
  constexpr std::array kKeywords = {"EXTENSION", "COLLATION", "TYPE",
                                    "DOMAIN",    "SEQUENCE",  "FUNCTION",
                                    "PROCEDURE", "VIEW",      "MATERIALIZED VIEW"};
  return kKeywords.at(static_cast<size_t>(kind));
}

std::string Label(const Object& object) {
  return ToLower(Keyword(object.kind)) + ' ' + object.name;
}

std::string KeyOf(const Object& object) {
  Kind kind = object.kind;
  if (kind == Kind::kDomain) kind = Kind::kType;
  if (kind == Kind::kProcedure) kind = Kind::kFunction;
  if (kind == Kind::kMaterializedView) kind = Kind::kView;
  return ToLower(Keyword(kind)) + ' ' + object.name;
}

bool IsView(const Object& object) {
  return object.kind == Kind::kView || object.kind == Kind::kMaterializedView;
}

std::string DropSql(const Object& object) {
  return fmt::format("DROP {} {}", Keyword(object.kind), object.name);
}

Steward::Subject SubjectOf(const Object& object, int version) {
  return {.keyword = Keyword(object.kind),
          .name = object.name,
          .label = Label(object),
          .lends_rights = object.lends_rights,
          .is_unguarded = object.lends_rights && IsView(object) && version < 90500};
}

std::vector<const Object*> InOrder(std::vector<const Object*> objects) {
  std::ranges::stable_sort(objects, {}, &Object::kind);
  std::multimap<std::string_view, const Object*> by_name;
  for (const Object* object : objects) by_name.emplace(object->name, object);

  std::vector<const Object*> ordered;
  std::set<const Object*> seen;
  // With a stack of its own, as a chain of views may be long. True once its needs are on it.
  std::vector<std::pair<const Object*, bool>> stack;
  for (const Object* object : std::views::reverse(objects)) stack.emplace_back(object, false);
  while (!stack.empty()) {
    const auto [object, is_ready] = stack.back();
    stack.pop_back();
    if (is_ready) ordered.push_back(object);
    if (!seen.insert(object).second) continue;
    stack.emplace_back(object, true);
    for (const std::string& need : object->needs) {
      for (auto [each, end] = by_name.equal_range(need); each != end; ++each) {
        stack.emplace_back(each->second, false);
      }
    }
  }
  return ordered;
}

void Make(pg::Connection& session, Steward& steward, const Object& object) {
  const std::string tablespace =
      object.kind == Kind::kMaterializedView ? steward.Tablespace(session, object.tablespace) : "";
  if (!tablespace.empty()) session.Execute("SET LOCAL default_tablespace = " + tablespace);
  session.Query(object.sql);
  if (!tablespace.empty()) session.Execute("SET LOCAL default_tablespace TO DEFAULT");
  for (const std::string& sql : object.additions) session.Query(sql);
  Dress(session, steward, nullptr, object);
}

void Dress(pg::Connection& session, Steward& steward, const Object* existing,
           const Object& object) {
  if (object.comment != (existing != nullptr ? existing->comment : "")) {
    session.Execute(fmt::format("COMMENT ON {} {} IS {}", Keyword(object.kind), object.name,
                                QuoteLiteral(object.comment)));
  }
  steward.Give(session, SubjectOf(object, session.server_version()),
               existing != nullptr ? &existing->rights : nullptr, object.rights);
}

void Refresh(pg::Connection& session, const Object& view) {
  // It shows what its owner may see.
  const bool has_policies = session.server_version() >= 90500;
  if (has_policies) session.Execute("SET LOCAL row_security = on");
  session.Execute("REFRESH MATERIALIZED VIEW " + view.name);
  if (has_policies) session.Execute("SET LOCAL row_security = off");
}

std::vector<std::string> AddLabelsSql(const std::string& type, std::span<const std::string> has,
                                      std::span<const std::string> wanted) {
  const std::set<std::string_view> known(has.begin(), has.end());
  std::vector<std::string> sql;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (known.contains(wanted[i])) continue;
    std::string place;
    if (i > 0) {
      place = " AFTER " + QuoteLiteral(wanted[i - 1]);
    } else if (!has.empty()) {
      place = " BEFORE " + QuoteLiteral(has.front());
    }
    sql.push_back(fmt::format("ALTER TYPE {} ADD VALUE IF NOT EXISTS {}{}", type,
                              QuoteLiteral(wanted[i]), place));
  }
  return sql;
}

}  // namespace caravan::postgres
