#include <gmock/gmock.h>

#include <random>

#include "changes/difference.h"
#include "changes/evolution.h"
#include "changes/matching.h"
#include "changes/overlay.h"
#include "changes/testing.h"

namespace caravan::changes::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Mode = ChangeSet::Mode;

constexpr int64_t kRoomy = 1 << 30;

Table Shape() { return MakeTable({{"id", "integer"}, {"a", "text"}, {"b", "numeric(9,2)"}}); }

Rows After(const Table& table, const Rows& base, const std::vector<Step>& steps, Job& job) {
  return SortedRowsOf(*Overlay(Opener(table, base)(), steps, job));
}

Step Group(const Table& table, Rows rows, std::optional<DeleteFilter> filter = {}) {
  const ChangeSet set{.mode = Mode::kKeyGroup, .key = {"id"}, .delete_filter = std::move(filter)};
  for (Row& row : rows) row.emplace_back("4");
  return {set, Opener(set.RowsFor(table), rows)};
}

/// Makes random changes to a table in memory, and tells a fold of each.
class Workload {
 public:
  Workload(Mode mode, int seed)
      : kind{.mode = mode}, random_(seed), keys_(seed % 2 == 0 ? 12 : 300) {
    if (mode != Mode::kKeyless) kind.key = {"id"};
    for (int id = 0; id < keys_; id += 2) rows.push_back(NewRow(std::to_string(id)));
  }

  Step Run(int64_t memory, Job& job) {
    if (kind.mode == Mode::kKeyGroup) return ReplaceGroups();
    Fold fold(Shape(), kind, memory, job);
    for (int left = Below(120); left > 0; --left) {
      if (Below(400) == 0) {
        fold.Truncate();
        rows.clear();
      }
      kind.mode == Mode::kKeyless ? ChangeKeyless(fold) : ChangeKeyed(fold);
    }
    return fold.Finish();
  }

  int Below(size_t limit) { return static_cast<int>(random_() % limit); }

  ChangeSet kind;
  Rows rows;

 private:
  Row NewRow(const Value& id) {
    const std::vector<Value> texts = {std::nullopt, "", "x", std::string(252 + Below(4), 'y')};
    const std::vector<Value> numbers = {std::nullopt, "NaN", "0.00",
                                        std::to_string(Below(99)) + ".50"};
    return {id, texts[Below(4)], numbers[Below(4)]};
  }

  Value NewKey() { return Below(50) == 0 ? Value() : std::to_string(Below(keys_)); }

  Rows::iterator Find(const Value& id) {
    return std::ranges::find(rows, id, [](const Row& row) { return row[0]; });
  }

  static std::vector<pg::Cell> CellsOf(const Row& row) {
    return {CellOf(row[0]), CellOf(row[1]), CellOf(row[2])};
  }

  void ChangeKeyless(Fold& fold) {
    if (rows.empty() || Below(2) == 0) {
      return fold.Add(
          {Action::kInsert, CellsOf(rows.emplace_back(NewRow(std::to_string(Below(3)))))});
    }
    const auto doomed = rows.begin() + Below(rows.size());
    fold.Add({Action::kDelete, CellsOf(*doomed)});
    rows.erase(doomed);
  }

  void ChangeKeyed(Fold& fold) {
    const bool sure = Below(4) > 0;
    Row fresh = NewRow(NewKey());
    const auto old = Find(fresh[0]);
    if (old == rows.end())
      return fold.Add(
          {sure ? Action::kInsert : Action::kUpsert, CellsOf(rows.emplace_back(fresh))});
    if (Below(4) == 0) {
      fold.Add({sure ? Action::kDelete : Action::kDiscard, CellsOf({fresh[0], {}, {}})});
      rows.erase(old);
      return;
    }
    if (const Value moved = NewKey(); Find(moved) == rows.end()) fresh[0] = moved;
    std::vector<pg::Cell> cells = CellsOf(fresh);
    Row next = fresh;
    for (const int column : {1, 2}) {
      if (Below(3) == 0) continue;
      cells[column] = kAbsent;
      next[column] = (*old)[column];
    }
    fold.Add({sure ? Action::kUpdate : Action::kUpsert, cells, std::array{CellOf((*old)[0])}});
    *old = next;
  }

  Step ReplaceGroups() {
    Rows fresh;
    for (int left = Below(80); left > 0; --left) fresh.push_back(NewRow(NewKey()));
    std::erase_if(rows, [&](const Row& row) {
      return std::ranges::any_of(fresh, [&](const Row& each) { return each[0] == row[0]; });
    });
    rows.insert(rows.end(), fresh.begin(), fresh.end());
    return Group(Shape(), fresh);
  }

  std::mt19937 random_;
  int keys_;
};

class FoldTest : public ::testing::TestWithParam<Mode> {};

TEST_P(FoldTest, EqualsApplyingEachChangeInTurn) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Job job({.memory = seed % 3 == 0 ? 0 : kRoomy});
    Workload workload(GetParam(), seed);
    const auto some_memory = [&] {
      return std::vector<int64_t>{0, 3000, 9000, kRoomy}[workload.Below(4)];
    };
    const Rows base = workload.rows;
    std::vector<Step> steps;
    Fold all(Shape(), workload.kind, some_memory(), job);
    for (int left = 1 + workload.Below(6); left > 0; --left) {
      const Rows before = workload.rows;
      all.Add(steps.emplace_back(workload.Run(some_memory(), job)));
      ASSERT_EQ(After(Shape(), before, {steps.back()}, job), Sorted(workload.rows));
    }
    ASSERT_EQ(After(Shape(), base, steps, job), Sorted(workload.rows));
    ASSERT_EQ(After(Shape(), base, {all.Finish()}, job), Sorted(workload.rows));
  }
}

INSTANTIATE_TEST_SUITE_P(Modes, FoldTest,
                         ::testing::Values(Mode::kUniqueKey, Mode::kKeyGroup, Mode::kKeyless));

TEST(Fold, KeepsOneNetActionForEachKey) {
  Job job;
  Fold fold(MakeTable({{"id", "integer"}, {"a", "text"}}), {.key = {"id"}}, kRoomy, job);
  const auto add = [&](Action action, std::vector<pg::Cell> cells, std::vector<pg::Cell> old = {}) {
    fold.Add({action, cells, old});
  };
  add(Action::kInsert, {"1", "gone again"});
  add(Action::kDelete, {"1", pg::kNull});
  add(Action::kUpdate, {"9", kAbsent}, {"2"});
  add(Action::kUpdate, {"2", kAbsent}, {"3"});
  add(Action::kUpdate, {"3", kAbsent}, {"9"});
  const Step swap = fold.Finish();
  EXPECT_EQ(SortedRowsOf(*swap.rows()),
            (Rows{{"2", {}, "2", "01", "3"}, {"3", {}, "2", "01", "2"}}));
  EXPECT_FALSE(swap.set.only_adds);
}

TEST(Fold, RefusesAnUpdateOfADeletedRow) {
  Job job;
  Fold fold(MakeTable({{"id", "integer"}}), {.key = {"id"}}, kRoomy, job);
  const std::array<pg::Cell, 1> key{"7"};
  fold.Add({Action::kDelete, key});
  EXPECT_THAT([&] { fold.Add({Action::kUpdate, key}); },
              ThrowsMessage<Contradiction>(HasSubstr("key \"7\" is changed, but is gone")));
}

TEST(Overlay, RefusesAChangeToARowThatIsNotThere) {
  Job job;
  Fold fold(Shape(), {.key = {"id"}}, kRoomy, job);
  fold.Add({Action::kUpsert, std::array<pg::Cell, 3>{"7", kAbsent, "1"}});
  EXPECT_THROW(After(Shape(), {{"8", "x", "1.00"}}, {fold.Finish()}, job), Contradiction);
}

TEST(Overlay, MatchesKeysByValue) {
  Job job;
  const Table table = MakeTable({{"id", "numeric"}, {"a", "text"}});
  EXPECT_EQ(After(table, {{"1.0", "old"}, {"10", "other"}}, {Group(table, {{"1.00", "new"}})}, job),
            (Rows{{"1.00", "new"}, {"10", "other"}}));
}

TEST(Overlay, DeletesOnlyWhatMeetsTheFilter) {
  Job job;
  const Table table = MakeTable({{"id", "integer"}, {"day", "date"}});
  const Rows base = {
      {"1", "2026-01-01"}, {"1", "2026-02-01"}, {"1", "infinity"}, {"1", {}}, {"2", "2026-02-01"}};
  const Step step =
      Group(table, {{"1", "2026-03-01"}}, ParseDeleteFilter("DAY>='2026-02-01'", table));
  EXPECT_EQ(After(table, base, {step}, job),
            (Rows{{"1", {}}, {"1", "2026-01-01"}, {"1", "2026-03-01"}, {"2", "2026-02-01"}}));
}

TEST(DeleteFilter, OrdersNumbersAsPostgresDoes) {
  const std::vector<std::string> ascending = {"-Infinity", "-10", "-9.5",     "0",  "0.05",
                                              "9.5",       "10",  "Infinity", "NaN"};
  for (size_t a = 0; a < ascending.size(); ++a) {
    for (size_t b = 0; b < ascending.size(); ++b) {
      const auto meets = [&](const char* operation) {
        return Meets({"n", operation, ascending[b]}, pg::Type("numeric"), ascending[a]);
      };
      EXPECT_EQ((std::array{meets("<"), meets("<="), meets("="), meets("<>"), meets(">")}),
                (std::array{a<b, a <= b, a == b, a != b, a> b}));
    }
  }
}

TEST(DeleteFilter, TakesOneLiteralThatCanBeJudgedHere) {
  const Table table = MakeTable({{"a=b", "text"}, {"n", "integer"}, {"at", "timestamptz"}});
  EXPECT_EQ(ParseDeleteFilter(R"("a=b" != 'it''s')", table), (DeleteFilter{"a=b", "<>", "it's"}));
  for (const char* text : {"n", "= 1", "n = 1 OR true", "n = 1.5", "n = NULL", "x = 1", "n >< 1",
                           R"("a=b" < 'x')", R"("a=b" = 'x' OR 'y')", R"("a=b" = 'x'')",
                           "at > '2026-01-01'", "at > '2026-01-01 10:00'"}) {
    EXPECT_THROW(ParseDeleteFilter(text, table), Error) << text;
  }
}

TEST(Evolve, FollowsColumnsByNumber) {
  Job job;
  Table before = MakeTable({{"id", "integer"}, {"a", "text"}, {"b", "text"}});
  Table after = MakeTable({{"key", "bigint"}, {"a", "text"}, {"b", "date"}});
  for (const int i : {0, 1, 2}) {
    before.columns[i].number = i + 1;
    after.columns[i].number = i == 0 ? 1 : i + 2;
  }
  after.columns[2].missing = "2026-01-31";
  Fold fold(before, {.key = {"id"}}, kRoomy, job);
  fold.Add({Action::kUpdate, std::array<pg::Cell, 3>{"2", "dropped", kAbsent},
            std::array<pg::Cell, 1>{"1"}});
  const auto rows = Overlay(Evolve(Opener(before, {{"1", "dropped", "kept"}})(), after),
                            std::array{Evolve(fold.Finish(), before, after)}, job);
  EXPECT_EQ(SortedRowsOf(*rows), (Rows{{"2", "kept", "2026-01-31"}}));
}

TEST(Difference, HasJustTheRowsThatChanged) {
  Job job;
  Rows before;
  for (int id = 0; id < 2000; ++id)
    before.push_back({std::to_string(id), "x", id == 500 ? "NaN" : "1.00"});
  Rows after = before;
  after[3][1] = "";
  after[4][1] = std::nullopt;
  after[5][0] = "5000";
  const auto differ = [&] {
    return Difference(Opener(Shape(), before), Opener(Shape(), after), 2000, {"id"}, job);
  };
  EXPECT_EQ(SortedRowsOf(*differ().value().rows()), (Rows{{"3", "", "1.00", "2"},
                                                          {"4", {}, "1.00", "2"},
                                                          {"5", {}, {}, "3"},
                                                          {"5000", "x", "1.00", "1"}}));

  for (Row& row : after) row[1] = "all new";
  EXPECT_FALSE(differ());
  after = before;
  after.push_back({"7", "twice", {}});
  EXPECT_THROW(differ(), Contradiction);
}

}  // namespace
}  // namespace caravan::changes::testing
