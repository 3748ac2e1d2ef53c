#include "health/digest/shape.h"

#include <gtest/gtest.h>

#include "health/digest/leaders.h"

namespace caravan::health::digest {
namespace {

std::string ShapeOf(std::string_view sql) {
  std::string shape;
  MakeShape(sql, shape);
  return shape;
}

struct Case {
  std::string_view sql, shape;
};

TEST(Shape, IgnoresWhatVariesBetweenCalls) {
  const Case cases[] = {
      {"SELECT a,b\n FROM  T WHERE x=1;", "select a, b from t where x = ?"},
      {R"(select "Name".* from "Name")", R"(select "Name".* from "Name")"},
      {"select f( $1 ), -2.5e-3, a-1, a - -b, x=-1", "select f(?), ?, a - ?, a - - b, x = ?"},
      {"select t1.c2, a$1 from t1 where ok is TRUE", "select t1.c2, a$1 from t1 where ok is ?"},
      {"where a in (1)", "where a in (...)"},
      {"where a IN(1, -2, null, '3'::int) or b", "where a in (...) or b"},
      {"where a in (b, 1)", "where a in (b, ?)"},
      {"where a in (select 1)", "where a in (select ?)"},
      {"where (a, b) in ((1, 2), (3, 4), (5, 6))", "where (a, b) in ((...), ...)"},
      {"where a = any(array[1, 2])", "where a = any(array[...])"},
      {"insert into t values (1, 'a')", "insert into t values (...)"},
      {"insert into t values (1, 'a'), (2, null), (3, default)", "insert into t values (...), ..."},
      {"values (1, now()), (2, now()), (3, now())", "values (?, now()), ..."},
      {"update t set a = b where c = d", "update t set a = b where c = d"},
      {"/* ping */ ;", ""},
  };
  for (const auto& [sql, shape] : cases) EXPECT_EQ(ShapeOf(sql), shape) << sql;
}

TEST(Shape, HoldsNoLiteral) {
  const Case cases[] = {
      {"select 'it''s', N'x', B'01', X'ff', U&'\\0061'", "select ?, ?, ?, ?, ?"},
      {R"(select E'it\'s secret', e'\\', a)", "select ?, ?, a"},
      {"select E'a' -- why\n 'it\\'s secret', b", "select ?, b"},
      {"do $$ secret $$; do $a$ $$ ' $b$ secret $a$", "do ?; do ?"},
      {"select /* a /* b */ secret */ a -- secret\n, b", "select a, b"},
      {"select a+/* secret */b, a*-- secret\nb", "select a + b, a * b"},
      {"select 0xFF, 0b11, 1_000, .5, 1.", "select ?, ?, ?, ?, ?"},
      {"alter role r password 'secret'", "alter role r password ?"},
      {"create subscription s connection 'password=x' publication p",
       "create subscription s connection ? publication p"},
      {R"(set app.key = secret; set x to "secret", other)", "set app.key = ?; set x to ?, ?"},
      {"alter system set k to secret", "alter system set k to ?"},
      {"create table t (a int) with (key = secret)", "create table t(a int) with (key = ?)"},
      {"select 'cut off secret", "select ? …"},
      {"select $x$ cut off secret $y$", "select ? …"},
      {"select a /* cut off secret", "select a ? …"},
      {R"(select 'it\'s secret', 'it\'s' from t)", "select ? …"},
      {R"(where a like 'x' escape '\' and b = 1)", "where a like ? escape ? and b = ?"},
  };
  for (const auto& [sql, shape] : cases) EXPECT_EQ(ShapeOf(sql), shape) << sql;
}

TEST(Shape, TellsQueriesOfTheCatalogAlone) {
  EXPECT_TRUE(ReadsOnlyCatalog("select * from pg_catalog.pg_class c join pg_namespace n on ?"));
  EXPECT_TRUE(ReadsOnlyCatalog("with c as (select * from information_schema.columns) table c"));
  EXPECT_TRUE(ReadsOnlyCatalog("with c as (select * from pg_type) select * from c"));
  EXPECT_FALSE(ReadsOnlyCatalog("select * from orders join pg_roles on ?"));
  EXPECT_FALSE(ReadsOnlyCatalog("select * from pg_sleep(?)"));
  EXPECT_FALSE(ReadsOnlyCatalog("select * from pg_temp.t"));
}

TEST(Leaders, KeepWhatIsHeavyInAllThoughLightEachTime) {
  Leaders<int> leaders(64);
  for (uint64_t i = 1; i <= 100000; ++i) {
    const bool is_steady = i > 50000 && i % 10 == 0;
    leaders.Admit(is_steady ? 0 : i, [] { return 0; }).cost += {.calls = 1, .seconds = 1};
  }
  const auto ranked = leaders.Ranked();
  EXPECT_LE(ranked.size(), 64);
  EXPECT_EQ(ranked.front()->key, 0);
  EXPECT_EQ(ranked.front()->cost.calls, 5000);
}

}  // namespace
}  // namespace caravan::health::digest
