#include "pg/script.h"

#include <gtest/gtest.h>

namespace caravan::pg {
namespace {

TEST(SplitScript, CutsOnlyAtSemicolonsThatEndAStatement) {
  for (const std::string first :
       {"SELECT 'a;''b'", R"(SELECT E'\';'';')", R"(SELECT '\', ';')", R"(SELECT "a;b")",
        "DO $$ a; $$", "DO $x$ $$; $x$", "SELECT a$b$, $1", "-- a; '\nSELECT 1",
        "/* a /* ; */ ; */ SELECT 1",
        "CREATE FUNCTION f() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; END",
        "CREATE RULE r AS ON INSERT TO t DO (a; b)"}) {
    EXPECT_EQ(SplitScript(first + " ;; SELECT 2;\n"),
              (std::vector<std::string>{first, "SELECT 2"}));
  }
}

TEST(SplitScript, LeavesWhatIsUnfinishedToTheServer) {
  for (const std::string sql : {"SELECT 'a;", R"(SELECT E'a;\)", "DO $$ a;", "/* a;"}) {
    EXPECT_EQ(SplitScript(sql), std::vector{sql});
  }
}

TEST(FindOuterWords, SeesNoNameCommentOrSubquery) {
  const std::string sql = "SELECT order_id, 'order by', rank() OVER (ORDER BY 1) /* order by */ ";
  EXPECT_EQ(FindOuterWords(sql, "order", "by"), std::string::npos);
  EXPECT_EQ(FindOuterWords(sql + "Order\nBY 1", "order", "by"), sql.size());
}

}  // namespace
}  // namespace caravan::pg
