#include "health/query/reach.h"

#include <algorithm>
#include <vector>

#include "health/query/lexer.h"

namespace caravan::health::query {
namespace {

// By their own names, and by those of their operators.
constexpr const char* kFunctions = R"(
  SELECT proname, provolatile = 'v',
         proretset OR p.oid IN (SELECT aggfnoid FROM pg_catalog.pg_aggregate), is_own,
         CASE WHEN is_own AND l.lanname IN ('sql', 'plpgsql')
              THEN coalesce(nullif(prosrc, ''), pg_catalog.pg_get_functiondef(p.oid)) END
  FROM (SELECT oid, proname, provolatile, proretset, prolang, prosrc, oid >= 16384 AND NOT EXISTS (
          SELECT 1 FROM pg_catalog.pg_depend
          WHERE classid = 'pg_catalog.pg_proc'::regclass AND objid = f.oid AND deptype = 'e') AS is_own
        FROM pg_catalog.pg_proc f
        WHERE proname = ANY ($1::name[]) OR oid = ANY (ARRAY(
          SELECT oprcode::oid FROM pg_catalog.pg_operator
          WHERE oid >= 16384 AND oprname = ANY ($2::name[])))) p
  JOIN pg_catalog.pg_language l ON l.oid = p.prolang)";

constexpr const char* kViews = R"(
  SELECT c.oid::regclass::text, pg_catalog.pg_get_viewdef(c.oid),
         nspname IN ('pg_catalog', 'information_schema', 'gp_toolkit') OR EXISTS (
           SELECT 1 FROM pg_catalog.pg_depend
           WHERE classid = 'pg_catalog.pg_class'::regclass AND objid = c.oid AND deptype = 'e')
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  WHERE relkind = 'v' AND relname = ANY ($1::name[])
    AND (nspname = ANY ($1::name[]) OR pg_catalog.pg_table_is_visible(c.oid)))";

/// Volatile, and yet with no effect that outlasts a read-only transaction.
bool IsHarmless(const std::string& name) {
  const bool measures = name.starts_with("pg_") || name.starts_with("citus_");
  return (measures && name.ends_with("_size")) || name.starts_with("pg_sleep") ||
         name.starts_with("random") || name.starts_with("gen_random_") ||
         name.starts_with("uuid") || name.starts_with("pg_partition_") ||
         Token{.text = name}.IsAnyOf({"clock_timestamp", "timeofday", "array_sample",
                                      "array_shuffle", "system", "bernoulli", "pg_is_in_recovery",
                                      "ts_rewrite"});
}

/// These open connections of their own, however they are declared.
bool Connects(const std::string& name) {
  return name.starts_with("dblink") || name == "master_run_on_worker";
}

bool HasDynamicSql(const std::string& body) {
  return std::ranges::any_of(Tokenize(body), [](const Token& token) {
    return token.IsAnyOf({"execute", "copy", "load", "do"});
  });
}

struct Text {
  std::string sql;
  bool is_trusted = false;  // A view of the server's own, which only reads.
};

}  // namespace

Reach::Reach(Session& session, const std::string& sql) {
  std::set<std::string> bodies;
  for (std::vector<Text> unread = {{sql}}; !unread.empty();) {
    const Text text = std::move(unread.back());
    unread.pop_back();
    std::set<std::string> names;
    std::set<std::string> calls;
    std::set<std::string> operators;
    const std::vector<Token> tokens = Tokenize(text.sql);
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (tokens[i].kind == Token::Kind::kOperator) operators.emplace(tokens[i].text);
      if (!tokens[i].is_name()) continue;
      const bool is_call = i + 1 < tokens.size() && tokens[i + 1].Is("(");
      (is_call ? calls : names).insert(NameOf(tokens[i]));
    }
    const auto array = [](const std::set<std::string>& set) {
      return pg::ArrayLiteral(std::vector(set.begin(), set.end()));
    };

    for (const pg::Row function : session.Ask(kFunctions, {array(calls), array(operators)})) {
      const std::string name = function.Text(0);
      const std::string body = function.Text(4);
      const bool is_opaque = body.empty() || HasDynamicSql(body);
      if (function.Bool(1)) volatile_functions.insert(name);
      if (function.Bool(2)) aggregates_and_sets.insert(name);
      if (function.Bool(3)) own_functions.insert(name);
      if (!text.is_trusted &&
          (Connects(name) || (function.Bool(1) && is_opaque && !IsHarmless(name)))) {
        unsafe_functions.insert(name);
      }
      if (!body.empty() && bodies.insert(body).second) unread.push_back({body});
    }
    for (const pg::Row view : session.Ask(kViews, {array(names)})) {
      if (views.emplace(view.Text(0), view.Text(1)).second)
        unread.push_back({view.Text(1), view.Bool(2)});
    }
  }
  // SQL/JSON's aggregates are syntax, and not in the catalog.
  aggregates_and_sets.insert({"json_arrayagg", "json_objectagg"});
}

}  // namespace caravan::health::query
