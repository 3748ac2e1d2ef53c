#include "replicate/kafka/shapes.h"

#include <gmock/gmock.h>

#include "replicate/capture.h"
#include "replicate/kafka/row_reader.h"

namespace caravan::replicate {
namespace {

class Shapes : public testing::Test {
 protected:
  Event GoldenGateInsert(std::string_view row) {
    return {.is_compressed = true, .after = {parser_.Parse(row)}};
  }

 private:
  JsonParser parser_;
};

TEST_F(Shapes, NeverGiveTwoColumnsOneName) {
  const auto is_refused =
      testing::ThrowsMessage<Refusal>(testing::HasSubstr("two fields stand for"));
  EXPECT_THAT([&] { ShapeOf({}, GoldenGateInsert(R"({"ID":1,"id":2})")); }, is_refused);
  const Table table = ShapeOf({}, GoldenGateInsert(R"({"ID":1})"));
  std::set<std::string> gone;
  EXPECT_THAT([&] { Reshape(table, GoldenGateInsert(R"({"A":1,"A":2})"), {}, true, gone); },
              is_refused);
}

TEST_F(Shapes, TellApartNamesThatDifferInAnUnderscore) {
  const Event event = GoldenGateInsert(R"({"LINE_1":"a","LINE1":"b"})");
  const Table table = ShapeOf({}, event);
  std::set<std::string> gone;
  EXPECT_FALSE(Reshape(table, event, table, true, gone));
  const Dialect dialect;
  std::vector<pg::Cell> cells;
  RowReader(table, {}, dialect).Read(event.after, event, cells);
  EXPECT_THAT(cells, testing::ElementsAre("a", "b"));
  EXPECT_THROW(FindField(table, "LINE 1"), Refusal);
}

}  // namespace
}  // namespace caravan::replicate
