#include "spark/options.h"

#include <gmock/gmock.h>

#include "core/error.h"

namespace caravan::spark {
namespace {

using Given = std::map<std::string, std::string>;

TEST(Options, TakeEitherSpellingOfAUrl) {
  struct Case {
    Given given;
    std::string server;
  };
  const Case cases[] = {
      {{{"url", "postgresql://a:b@h:1/d"}, {"PassWord", R"( it's\ )"}},
       R"(dbname='d' host='h' password=' it\'s\\ ' port='1' user='a' )"},
      {{{"url", "host=h dbname=d"}, {"user", "u"}}, "dbname='d' host='h' user='u' "},
      {{{"url", "jdbc:postgresql:d"}}, "dbname='d' host='localhost' "},
      {{{"url", "jdbc:postgresql://h,i:2/d?password=a+%26b&ssl=true&tcpKeepAlive=true"}},
       "dbname='d' host='h,i' password='a &b' port=',2' sslmode='verify-full' "},
      {{{"url", "jdbc:postgresql://h/d?ssl=true&sslmode=require&currentSchema=a,+b"}},
       R"(dbname='d' host='h' options=' -c search_path=a,\\ b' sslmode='require' )"},
  };
  for (const auto& [given, server] : cases) {
    EXPECT_EQ(pg::SpellConnection(Options::Parse(given).server), server);
  }
}

TEST(Options, RefuseWhatMakesNoSense) {
  struct Case {
    Given given;
    std::string message;
  };
  const Case cases[] = {
      {{{"url", ""}}, "url is missing"},
      {{{"url", "jdbc:mysql://h/d"}}, "another JDBC driver"},
      {{{"url", "jdbc:postgresql://h/d?password=1%"}}, "bare %"},
      {{{"mergeKeys", "id"}}, "no option \"mergekeys\""},
      {{{"dbtable", "t"}, {"query", "SELECT 1"}}, "not both"},
      {{{"numPartitions", "0"}}, "not a number from 1"},
      {{{"numPartitions", "2x"}}, "not a number from 1"},
      {{{"partitionHash", "id"}}, "needs numPartitions"},
      {{{"lowerBound", "1"}}, "or neither"},
      {{{"truncate", "no"}}, "not true or false"},
  };
  for (auto [given, message] : cases) {
    given.emplace("url", "postgresql://h/d");
    EXPECT_THAT([&] { Options::Parse(given); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
  }
}

}  // namespace
}  // namespace caravan::spark
