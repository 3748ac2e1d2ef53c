#include "core/names.h"

#include <gmock/gmock.h>

#include "core/error.h"
#include "core/table.h"

namespace caravan {
namespace {

TEST(TableName, IsReadAsInSqlAndLabelledSoThatItReadsBack) {
  const std::pair<std::string_view, TableName> cases[] = {
      {"Orders", {"", "orders"}},
      {R"(sales."Order Lines")", {"sales", "Order Lines"}},
      {R"("eu.sales"."5"" disk")", {"eu.sales", "5\" disk"}},
      {R"(" padded ")", {"", " padded "}},
  };
  for (const auto& [text, name] : cases) {
    EXPECT_EQ(TableName::Parse(text), name) << text;
    EXPECT_EQ(TableName::Parse(name.label()), name) << text;
    EXPECT_EQ(TableName::Parse(name.sql()), name) << text;
  }
  for (const char* text : {"", "a.", "a.b.c", "\"open"}) {
    EXPECT_THROW(TableName::Parse(text), Error) << text;
  }
}

TEST(TablePattern, HasWildcardsOnlyOutsideQuotes) {
  EXPECT_TRUE(TablePattern("sales.*").Matches({"sales", "Order Lines"}));
  EXPECT_TRUE(TablePattern("log_202?").Matches({"any", "log_2024"}));
  EXPECT_FALSE(TablePattern("sales.*").Matches({"sales2", "a"}));
  EXPECT_FALSE(TablePattern(R"("a*")").has_wildcards());
  EXPECT_FALSE(TablePattern(R"("a*")").Matches({"", "ab"}));
  EXPECT_TRUE(TablePattern("a[1]*").Matches({"", "a[1]x"}));
}

TEST(ParseNameList, KeepsCaseAndInnerSpaces) {
  EXPECT_THAT(ParseNameList(R"( id, Unit Price ,"a,b")"),
              testing::ElementsAre("id", "Unit Price", "a,b"));
}

TEST(QuoteLiteral, DoublesQuotesAndBackslashes) {
  EXPECT_EQ(QuoteLiteral(R"(it's \)"), R"(E'it''s \\')");
}

TEST(Table, FindsAColumnByItsExactNameBeforeASimilarOne) {
  const Table table{.columns = {{"order_id"}, {"Total"}, {"total"}}};
  EXPECT_EQ(table.Find(" Order ID"), 0);
  EXPECT_EQ(table.Find("total"), 2);
  EXPECT_EQ(table.Find("other"), std::nullopt);
  EXPECT_THROW(static_cast<void>(table.Find("TOTAL")), Error);
}

}  // namespace
}  // namespace caravan
