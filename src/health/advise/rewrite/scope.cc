#include "health/advise/rewrite/scope.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/names.h"

namespace caravan::health::rewrite {

bool AreSame(const Fields& a, const Fields& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.name == y.name && x.type_oid == y.type_oid;
  });
}

std::optional<Fields> Scope::Describe(const std::string& query) {
  const auto [known, is_new] = known_.try_emplace(query);
  if (!is_new) return known->second;
  std::string sql = query;
  for (auto with = with_.rbegin(); with != with_.rend(); ++with) {
    sql = fmt::format("{} SELECT * FROM ({}) AS caravan_probe", *with, sql);
  }
  try {
    known->second = session_.Describe(sql);
  } catch (const pg::ServerError& error) {
    // Any other error, such as a lock that timed out, says nothing about names.
    const bool is_answer = error.state().starts_with("42") || error.state() == "0A000";
    if (!is_answer) throw Doubt{fmt::format("the server could not confirm it: {}", error.what())};
  }
  return known->second;
}

std::string Scope::ExpandStar(const Syntax& syntax, const Block& block) {
  std::vector<std::string> stars;
  for (const Tree* source : Sources((*block.node)["from_table"])) {
    const std::string alias = AliasOf(*source);
    bool is_quoted = false;
    for (size_t i = block.from.begin; i < block.from.end; ++i) {
      is_quoted = is_quoted || syntax[i].text == QuoteName(alias);
    }
    stars.push_back((is_quoted ? QuoteName(alias) : alias) + ".*");
  }
  std::string list = fmt::to_string(fmt::join(stars, ", "));
  const std::optional<Fields> before = Select("*");
  const std::optional<Fields> after = Select(list);
  if (before && after && AreSame(*before, *after)) return list;
  throw Doubt{"SELECT * would gain columns; list those that are wanted"};
}

std::vector<const Tree*> Sources(const Tree& from) {
  if (from["type"] != "JOIN") return {&from};
  std::vector<const Tree*> sources = Sources(from["left"]);
  for (const Tree* source : Sources(from["right"])) sources.push_back(source);
  return sources;
}

std::string AliasOf(const Tree& source) {
  if (!source["alias"].empty()) return source["alias"].text;
  return source["table_name"].text + source["function"]["function_name"].text;
}

std::string SqlName(query::Session& session, const std::string& name) {
  return session.Ask("SELECT quote_ident($1)", {name})[0].Text(0);
}

}  // namespace caravan::health::rewrite
