// What another writer, or an editor, may leave in a log.

#include <arrow/type.h>
#include <gmock/gmock.h>

#include "delta/action_json.h"
#include "delta/schema.h"
#include "delta/state.h"
#include "delta/statistics.h"

namespace caravan::delta {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(DecodeCommit, CutsNoNumberToAnInteger) {
  for (const char* action :
       {R"({"txn":{"appId":"a","version":1.5}})", R"({"add":{"path":"a","size":1e99}})"}) {
    EXPECT_THAT([&] { DecodeCommit(action, "7.json"); },
                ThrowsMessage<Damage>(HasSubstr("7.json is damaged")));
  }
  EXPECT_EQ(DecodeCommit(R"({"commitInfo":{"timestamp":1e99}})", "7.json").time, 0);
}

TEST(FromMillis, KeepsTheOrderOfTimesThatAreOutOfRange) {
  EXPECT_GT(FromMillis(INT64_MAX), Now());
  EXPECT_LT(FromMillis(INT64_MIN), Time());
}

TEST(DecodeSchema, RefusesADecimalThatCannotBe) {
  for (const std::string digits : {"9,2147483647", "9,-1", "1e99,0"}) {
    const std::string schema =
        R"x({"fields":[{"name":"a","metadata":{},"type":"decimal()x" + digits + R"x()"}]})x";
    EXPECT_THAT([&] { DecodeSchema(schema); }, ThrowsMessage<Error>(HasSubstr(digits)));
  }
}

TEST(DecodeBounds, PassesOverNestedOnesOfAnyDepth) {
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  const auto bounds =
      DecodeBounds(R"({"minValues":{"a":1,"b":)" + deep + R"(},"maxValues":{"a":2,"b":[]}})");
  EXPECT_THAT(bounds, testing::ElementsAre(testing::Key("a")));
}

}  // namespace
}  // namespace caravan::delta
