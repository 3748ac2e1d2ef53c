#include "kafka/address.h"

#include <gmock/gmock.h>

#include "core/error.h"

namespace caravan::kafka {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

TEST(Address, HasBrokersAndPatterns) {
  const Address address = Address::Parse("kafka://a:9092,[::1]:9093/shop.*,audit");
  EXPECT_EQ(address.brokers, "a:9092,[::1]:9093");
  EXPECT_TRUE(address.Matches("shop.public.orders"));
  EXPECT_TRUE(address.Matches("audit"));
  EXPECT_FALSE(address.Matches("shop"));
  EXPECT_FALSE(address.Matches("audits"));
}

TEST(Address, LeavesOutInternalTopics) {
  EXPECT_FALSE(Address::Parse("kafka://a/*").Matches("__consumer_offsets"));
  EXPECT_TRUE(Address::Parse("kafka://a/_own*").Matches("_own.topic"));
}

TEST(Address, RefusesWhatIsMalformedWithoutRepeatingIt) {
  for (const char* const url : {"kafka://a", "kafka://a/", "kafka:///t", "kafka://a/t,",
                                "kafka://me:hunter2@a/t", "kafka://a/t?password=hunter2"}) {
    EXPECT_THAT([&] { Address::Parse(url); }, ThrowsMessage<Error>(Not(HasSubstr("hunter2"))));
  }
}

}  // namespace
}  // namespace caravan::kafka
