#include "pg/script.h"

#include <gtest/gtest.h>

namespace caravan::pg {
namespace {

TEST(SplitScript, CutsOnlyAtSemicolonsThatEndAStatement) {
  for (const std::string first :
       {"SELECT 'a;''b'", R"(SELECT E'\';'';')", R"(SELECT '\', ';')", R"(SELECT "a;b")",
        "DO $$ a; $$", "DO $x$ $$; $x$", "SELECT a$b$, $1", "-- a; '\nSELECT 1",
        "/* a /* ; */ ; */ SELECT 1", "CREATE RULE r AS ON INSERT TO t DO (a; b)"}) {
    EXPECT_EQ(SplitScript(first + " ;; SELECT 2;\n"),
              (std::vector<std::string>{first, "SELECT 2"}));
  }
}

TEST(SplitScript, LeavesWhatIsUnfinishedToTheServer) {
  for (const std::string sql : {"SELECT 'a;", R"(SELECT E'a;\)", "DO $$ a;", "/* a;"}) {
    EXPECT_EQ(SplitScript(sql), std::vector{sql});
  }
}

}  // namespace
}  // namespace caravan::pg
