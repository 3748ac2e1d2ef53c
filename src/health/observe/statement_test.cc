#include "health/observe/statement.h"

#include <gtest/gtest.h>

namespace caravan::health {
namespace {

std::string Recognised(std::string_view sql, bool may_run_on_segments = true) {
  const auto found = AsExport(sql, may_run_on_segments);
  return found ? found->table + "|" + found->columns + "|" + found->query : "no";
}

TEST(AsExport, TellsExportsFromTheirLookalikes) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"COPY sales.orders TO STDOUT", "sales.orders||"},
      {R"(/* a /* b */ */ copy "A ""b".c (x, "Y") to '/f' csv;)", R"("A ""b".c|x,"Y"|)"},
      {"COPY ( SELECT f(a, ')') FROM t ) TO PROGRAM 'gzip'", "||SELECT f(a, ')') FROM t"},
      {"select * from t", "t||"},
      {"SELECT a, b FROM s.t;", "s.t|a,b|"},
      {"TABLE t", "t||"},
      {"COPY t FROM STDIN -- to stdout", "no"},
      {"COPY t (a) FROM 'to'", "no"},
      {"COPY t TO '/f<SEGID>' ON SEGMENT", "no"},
      {"COPY t TO PROGRAM 'cut off her", "no"},
      {"COPY (SELECT cut off", "no"},
      {"COPY t TO STDOUT; VACUUM t", "no"},
      {"SELECT count(*) FROM t", "no"},
      {"SELECT * FROM t LIMIT 1", "no"},
      {"SELECT * FROM f()", "no"},
      {"SELECT a INTO u FROM t", "no"},
      {"SELECT 'COPY t TO STDOUT'", "no"},
      {"COPY (", "no"},
      {"", "no"},
  };
  for (const auto& [sql, expected] : cases) EXPECT_EQ(Recognised(sql), expected) << sql;
  EXPECT_EQ(Recognised("COPY (SELECT cut off", false), "||");
}

TEST(WithoutLiterals, LeavesNoStringOrComment) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"ALTER ROLE a\n  PASSWORD 'it''s'", "ALTER ROLE a PASSWORD ?"},
      {R"(SELECT E'a\'b', 'c\', "it's" -- d)", R"(SELECT ?, ?, "it's")"},
      {"DO $x$ a $$ b $x$; SELECT $1, a$b$, $$c$$", "DO ?; SELECT $1, a$b$, ?"},
      {"SELECT /* a */ 'cut of", "SELECT ?"},
      {"SELECT c1 + 4111111111111111", "SELECT c1 + ?"},
      {"SELECT $$cut of", "SELECT ?"},
      {"SELECT /* cut of", "SELECT ?"},
  };
  for (const auto& [sql, expected] : cases) EXPECT_EQ(WithoutLiterals(sql), expected) << sql;
}

}  // namespace
}  // namespace caravan::health
