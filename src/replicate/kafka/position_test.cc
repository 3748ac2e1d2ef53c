#include "replicate/kafka/position.h"

#include <gtest/gtest.h>

namespace caravan::replicate {
namespace {

SourcePosition Of(std::string_view source) {
  JsonParser parser;
  return SourcePosition::OfDebezium(*parser.Parse(source));
}

TEST(SourcePosition, OrdersPostgresByCommitAndThenByRow) {
  const auto first = Of(R"({"lsn":90,"txId":1,"sequence":"[\"10\",\"90\"]"})");
  const auto second = Of(R"({"lsn":20,"txId":2,"sequence":"[\"95\",\"20\"]"})");
  EXPECT_TRUE(Precedes(first, second));
  // A restarted connector may have lost sight of the commit before.
  EXPECT_TRUE(Precedes(second, Of(R"({"lsn":21,"txId":2,"sequence":"[null,\"21\"]"})")));
}

TEST(SourcePosition, OrdersOtherConnectorsByNumberAndNotByText) {
  EXPECT_TRUE(Precedes(Of(R"({"connector":"mysql","file":"bin.999999","pos":900})"),
                       Of(R"({"connector":"mysql","file":"bin.1000000","pos":4})")));
  EXPECT_TRUE(Precedes(Of(R"({"connector":"oracle","scn":"99","commit_scn":"99"})"),
                       Of(R"({"connector":"oracle","scn":"5","commit_scn":"100"})")));
  EXPECT_TRUE(Precedes(Of(R"({"connector":"sqlserver","commit_lsn":"00000027:0000000f:ffff"})"),
                       Of(R"({"connector":"sqlserver","commit_lsn":"00000027:00000010:0001"})")));
  EXPECT_FALSE(Of(R"({"connector":"unheard of","lsn":5})").exists());
}

TEST(SourcePosition, TakesDigitsPastSixtyFourBits) {
  EXPECT_TRUE(Precedes(SourcePosition::OfDigits("0099999999999999999999"),
                       SourcePosition::OfDigits("100000000000000000000")));
  EXPECT_FALSE(SourcePosition::OfDigits("-0000000000000000001").exists());
  EXPECT_FALSE(SourcePosition::OfDigits(std::string(77, '1')).exists());
}

}  // namespace
}  // namespace caravan::replicate
