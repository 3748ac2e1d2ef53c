// Each target over its seeds, and over blind mutations of them that are the same in every run.

#include "fuzz/target.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "fuzz/mutation.h"

namespace caravan::fuzz {

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

namespace {

constexpr int kMutants = 2000;

using Parser = testing::TestWithParam<Target>;

TEST_P(Parser, TakesItsSeedsAndAtWorstRefusesTheirMutants) {
  const Target& target = GetParam();
  for (const std::string& seed : target.seeds) {
    ASSERT_NO_THROW(target.parse(seed)) << fmt::format("{:?}", seed);
  }
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): the cases must repeat.
  int accepted = 0;
  for (int i = 0; i < kMutants; ++i) {
    const std::string input = Mutate(target.seeds[i % target.seeds.size()], target.seeds, random);
    ASSERT_NO_THROW(accepted += target.Accepts(input) ? 1 : 0) << fmt::format("{:?}", input);
  }
  EXPECT_GT(accepted, kMutants / 50) << "too few get past the first checks";
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Parser, testing::ValuesIn(Targets()));

// Here, since only its target sets up a decoder without a server.
TEST(Pgoutput, RefusesADeleteWithNoOldRow) {
  const Target target = Pgoutput();
  std::string input = target.seeds.front();
  input[input.find("\xfeI") + 1] = 'D';
  EXPECT_FALSE(target.Accepts(input));
}

}  // namespace
}  // namespace caravan::fuzz
