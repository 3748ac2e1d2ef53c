#include "health/advise/rewrite/safety.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace caravan::health::rewrite {
namespace {

constexpr const char* kLooseCollation = R"(
  SELECT 1 FROM pg_catalog.pg_collation c WHERE NOT collisdeterministic AND EXISTS (
    SELECT 1 FROM pg_catalog.pg_depend
    WHERE refclassid = 'pg_catalog.pg_collation'::regclass AND refobjid = c.oid))";

bool IsExactNumber(uint32_t type) { return type == 20 || type == 21 || type == 23 || type == 1700; }
bool IsText(uint32_t type) { return type == 25 || type == 1043; }
constexpr uint32_t kChar = 1042;

std::vector<std::string> CallsIn(const Syntax& syntax, Span span) {
  std::vector<std::string> names;
  for (size_t i = span.begin; i < span.end; ++i) {
    if (syntax[i].is_name() && syntax[i + 1].Is("(")) names.push_back(NameOf(syntax[i]));
  }
  return names;
}

void RequireNoTies(const std::string& sql) {
  const std::vector<Token> tokens = query::Tokenize(sql);
  for (size_t i = 0; i + 1 < tokens.size(); ++i) {
    const bool collects = tokens[i + 1].Is("(") && (NameOf(tokens[i]).ends_with("agg") ||
                                                    tokens[i].IsAnyOf({"array", "any_value"}));
    if (collects || tokens[i].IsAnyOf({"limit", "offset", "fetch", "over"}) ||
        (tokens[i].Is("distinct") && tokens[i + 1].Is("on"))) {
      throw Doubt{fmt::format(
          "its tables would be read twice, and {} may pick other rows each time", tokens[i].text)};
    }
  }
}

}  // namespace

void Functions::RequireRepeatable() const {
  if (!reach_.volatile_functions.empty()) {
    throw Doubt{
        fmt::format("the query calls {}, which is volatile", *reach_.volatile_functions.begin())};
  }
  for (size_t i = 0; i < syntax_.size(); ++i) {
    if (syntax_[i].IsAnyOf({"recursive", "tablesample", "returning", "into"})) {
      throw Doubt{fmt::format("the query has {}", syntax_[i].text)};
    }
  }
}

void Functions::RequireBuiltIn(Span span) const {
  for (const std::string& name : CallsIn(syntax_, span)) {
    if (!reach_.own_functions.contains(name)) continue;
    throw Doubt{fmt::format("{} may be a function of this database's own", name)};
  }
}

bool Functions::ChangesRowCount(Span span) const {
  return std::ranges::any_of(CallsIn(syntax_, span), [&](const std::string& name) {
    return reach_.aggregates_and_sets.contains(name);
  });
}

void RequireDetermined(query::Session& session, const Syntax& syntax, const Block& block) {
  const std::string sql = fmt::format("{}\n{}", fmt::join(block.with, "\n"),
                                      syntax.Text({block.from.begin, block.end()}));
  RequireNoTies(sql);
  for (const auto& [name, definition] : query::Reach(session, sql).views) RequireNoTies(definition);
}

void RequireGroupable(query::Session& session, uint32_t grouped_type, uint32_t other_type) {
  constexpr uint32_t kFirstUserType = 16384;
  const auto both = [&](bool (*test)(uint32_t)) { return test(grouped_type) && test(other_type); };
  if (grouped_type != other_type && !both(IsExactNumber) && !both(IsText)) {
    throw Doubt{"its keys have different types, so one value might match several groups"};
  }
  if (grouped_type >= kFirstUserType &&
      session
          .Ask("SELECT 1 FROM pg_catalog.pg_enum WHERE enumtypid = $1",
               {std::to_string(grouped_type)})
          .empty()) {
    throw Doubt{"its key is of a type whose = may differ from its grouping"};
  }
  const bool has_collation = IsText(grouped_type) || grouped_type == kChar || grouped_type == 19;
  if (has_collation && session.version() >= 120000 && !session.Ask(kLooseCollation).empty()) {
    throw Doubt{"its key is text, and the database uses a nondeterministic collation"};
  }
}

void RequireSameColumns(query::Session& session, const std::string& original,
                        const std::string& rewritten) {
  try {
    if (AreSame(session.Describe(original), session.Describe(rewritten))) return;
  } catch (const pg::ServerError& error) {
    throw Doubt{fmt::format("the server refuses the rewritten form: {}", error.what())};
  }
  throw Doubt{"the names or types of the query's columns would change"};
}

}  // namespace caravan::health::rewrite
