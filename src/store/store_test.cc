#include "store/store.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "changes/testing.h"
#include "store/check.h"
#include "store/compaction.h"
#include "store/documents.h"
#include "store/expiry.h"
#include "store/layout.h"
#include "store/log.h"
#include "store/mirror.h"
#include "store/rows.h"

namespace caravan::store {
namespace {

namespace fs = std::filesystem;
using changes::testing::MakeTable;
using changes::testing::Opener;
using changes::testing::Rows;
using changes::testing::Sorted;
using changes::testing::SortedRowsOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

class StoreTest : public ::testing::Test {
 protected:
  ~StoreTest() override { fs::remove_all(root_); }

  std::unique_ptr<Store> Open() { return Store::OpenOrCreate(place_, job_); }

  /// An entry for `name` after its head in `store`: a snapshot, or rows to upsert.
  Entry Plan(Store& store, Author& author, const std::string& name, Rows rows,
             bool snapshot = true) {
    const Head* const head = store.state().Find({"public", name});
    Entry entry{.table = head != nullptr ? head->table : RandomId(),
                .name = {"public", name},
                .parent = head != nullptr ? head->version : 0};
    entry.definition =
        author.Keep(table_, head != nullptr ? store.EntryOf(*head).definition : Blob());
    if (snapshot) {
      entry.parts = {{.files = author.Write(Opener(table_, rows)(), job_)}};
      return entry;
    }
    const ChangeSet set{.key = {"id"}};
    for (auto& row : rows) row.emplace_back("4");
    entry.kind = Entry::Kind::kChanges;
    entry.changes = {{set, author.Write(Opener(set.RowsFor(table_), rows)(), job_)}};
    return entry;
  }

  Version Put(Store& store, const std::string& name, const Rows& rows, bool snapshot = true) {
    Author author(store);
    return author.Commit({.entries = {Plan(store, author, name, rows, snapshot)}});
  }

  Rows Read(const Store& store, const std::string& name, Version version) {
    return SortedRowsOf(
        *ReadTable(store, store.Chain(Choose(store.StateAt(version), {name}, {}).at(0)), job_));
  }

  Expiry ExpireAll(Store& store) {
    return Expire(store, {.keep_since = Now() + std::chrono::hours(1), .apply = true}, job_);
  }

  std::vector<std::string> Problems(const std::string& place) {
    return CheckStore(place, {}, {}, job_).problems;
  }

  fs::path root_ = fs::temp_directory_path() / ("caravan-store-" + RandomId());
  std::string place_ = root_ / "store";
  Job job_{{.jobs = 2}};
  Table table_ = MakeTable({{"id", "integer"}, {"value", "numeric(9,2)"}});
};

TEST_F(StoreTest, KeepsValuesThatArrowCannotHold) {
  table_ =
      MakeTable({{"id", "integer"}, {"n", "numeric(9,2)"}, {"day", "date"}, {"list", "integer[]"}});
  Rows rows;
  for (int id = 0; id < 200; ++id)
    rows.push_back({std::to_string(id), "1.50", "2026-01-31", "{1,NULL}"});
  rows[50][1] = "NaN";
  rows[100][2] = "infinity";
  rows[150][3] = "{{1},{2}}";
  const auto store = Open();
  EXPECT_EQ(Read(*store, "t", Put(*store, "t", rows)), Sorted(rows));
}

TEST_F(StoreTest, AClockThatGoesBackChangesNoOrder) {
  const auto store = Open();
  Put(*store, "t", {{"1", "1.00"}});
  const Time tomorrow = Now() + std::chrono::hours(24);
  ASSERT_TRUE(store->log().TryCopy({.command = "backup",
                                    .version = 2,
                                    .id = RandomId(),
                                    .previous = store->state().commit,
                                    .site = store->log().Read(1)->site,
                                    .time = tomorrow}));
  ASSERT_EQ(Put(*store, "t", {{"1", "3.00"}}), 3);

  const auto reopened = Open();
  EXPECT_EQ(reopened->VersionAt(Now()), 1);
  EXPECT_EQ(reopened->VersionAt(tomorrow), 2);
  EXPECT_EQ(reopened->VersionAt(tomorrow + std::chrono::seconds(1)), 3);
  EXPECT_EQ(Read(*reopened, "t", reopened->state().version), Rows({{"1", "3.00"}}));
}

TEST_F(StoreTest, EveryKeptVersionReadsAsItWasOnBothSites) {
  for (const int seed : {1, 2}) {
    place_ = root_ / std::to_string(seed);
    const std::string site = place_ + "-site";
    std::mt19937 random(seed);
    const auto store = Open();
    std::map<std::string, std::map<std::string, std::string>> tables;
    std::map<Version, decltype(tables)> history;
    for (int step = 0; step < 90; ++step) {
      const std::string name(1, static_cast<char>('a' + random() % 3));
      const std::string id = std::to_string(random() % 5);
      const std::string value = std::to_string(step) + ".00";
      const auto action = step == 0 ? 0 : random() % 20;
      if (action < 14) {
        const bool snapshot = !tables.contains(name) || action < 2;
        if (snapshot) tables[name].clear();
        tables[name][id] = value;
        Put(*store, name, {{id, value}}, snapshot);
      } else if (action < 16) {
        RebaseLongChains(*store, Choose(store->state(), {}, {}), 1, job_);
      } else if (action < 18) {
        const Version version = store->state().version;
        const State kept = store->StateAt(std::max(
            {version - static_cast<Version>(random() % 9), store->state().floor, Version{1}}));
        Expire(*store, {.keep_since = kept.time, .apply = true}, job_);
      } else {
        Mirror(place_, site, false, job_);
        ExpireAll(*Store::Open(site, job_));
      }
      while (std::ssize(history) < store->state().version)
        history[std::ssize(history) + 1] = tables;
    }
    Mirror(place_, site, false, job_);
    for (const std::string& place : {place_, site}) {
      EXPECT_THAT(Problems(place), IsEmpty());
      const auto opened = Store::Open(place, job_);
      ASSERT_GT(opened->state().floor, 1);
      EXPECT_THROW(std::ignore = opened->StateAt(opened->state().floor - 1), Error);
      for (Version version = opened->state().floor; version <= std::ssize(history); ++version) {
        for (const auto& [name, values] : history[version]) {
          Rows rows;
          for (const auto& [id, value] : values) rows.push_back({id, value});
          ASSERT_EQ(Read(*opened, name, version), rows) << place << " " << version;
        }
      }
    }
  }
}

TEST_F(StoreTest, TheLoserOfARaceGoesOnOnlyIfItsTablesAreUnmoved) {
  const auto first = Open();
  Put(*first, "a", {});
  const auto second = Open();
  Author author(*second);
  const Entry same = Plan(*second, author, "a", {{"1", "1.00"}});
  const Entry namesake = Plan(*second, author, "b", {});
  const Entry other = Plan(*second, author, "c", {{"3", "3.00"}});
  Put(*first, "a", {});
  Put(*first, "b", {});
  EXPECT_THROW(author.Commit({.entries = {same}}), Conflict);
  EXPECT_THROW(author.Commit({.entries = {namesake}}), Conflict);
  EXPECT_EQ(author.Commit({.entries = {other}}), 4);
}

TEST_F(StoreTest, AWriterThatSleptThroughAnExpiryTakesTheNextNumber) {
  const auto busy = Open();
  Put(*busy, "a", {});
  const auto sleeper = Open();
  Author author(*sleeper);
  const Entry entry = Plan(*sleeper, author, "b", {{"1", "1.00"}});
  for (int i = 0; i < 5; ++i) Put(*busy, "a", {{"1", "1.00"}});
  EXPECT_EQ(ExpireAll(*busy).files, 4);
  EXPECT_EQ(author.Commit({.entries = {entry}}), 8);
  EXPECT_EQ(Read(*Open(), "b", 8), (Rows{{"1", "1.00"}}));
}

TEST_F(StoreTest, AWriterThatWasTakenForDeadCannotCommit) {
  const auto store = Open();
  Put(*store, "a", {});
  const auto frozen = Open();
  Author author(*frozen);
  const Entry entry = Plan(*frozen, author, "b", {{"1", "1.00"}});
  Lease::Held lease = Lease::List(store->folder()).at(0);
  lease.renewed -= std::chrono::hours(2);
  store->folder().Overwrite(kLeaseFolder + lease.id + ".json", Encode(lease));
  EXPECT_EQ(ExpireAll(*store).files, 1);
  EXPECT_THAT([&] { author.Commit({.entries = {entry}}); },
              ThrowsMessage<Error>(HasSubstr("for dead")));
  EXPECT_THAT(Problems(place_), IsEmpty());
}

TEST_F(StoreTest, ExpiryFreesWhatALivingAuthorCommittedAndSparesWhatIsNeeded) {
  const auto store = Open();
  Author author(*store);
  for (int i = 0; i < 6; ++i)
    author.Commit({.entries = {Plan(*store, author, "a", {{"1", "1.00"}})}});
  Register(*store, {.target = "standby", .needs = 2});
  auto reader = Lease::TryToRead(store->folder(), 4);
  EXPECT_EQ(ExpireAll(*store).floor, 2);
  Forget(*store, "standby");
  EXPECT_EQ(ExpireAll(*store).files, 2);
  reader.reset();
  EXPECT_EQ(ExpireAll(*store).files, 2);
  EXPECT_THAT(Problems(place_), IsEmpty());
}

TEST_F(StoreTest, AStreamIsPublishedAsItWasLastWhole) {
  const auto store = Open();
  Author author(*store);
  for (const bool whole : {true, false}) {
    Entry entry = Plan(*store, author, "a", {});
    entry.stream = "s";
    author.Commit(
        {.entries = {entry}, .streams = {{"s", {store->state().version, "here", whole}}}});
  }
  EXPECT_THROW(author.Commit({.streams = {{"s", {1}}}}), Conflict);
  ExpireAll(*store);
  EXPECT_EQ(store->Published(store->state()).Find({"public", "a"})->version, 1);
}

TEST_F(StoreTest, OpensFromACheckpointOrWithoutOne) {
  const auto store = Open();
  Author author(*store);
  for (int i = 0; i < 100; ++i) author.Commit({.command = "test"});
  const std::vector<Version> checkpoints = ListNumbered(store->folder(), kCheckpointFolder);
  ASSERT_EQ(checkpoints.size(), 2);
  store->folder().Overwrite(Numbered(kCheckpointFolder, checkpoints.back()), "{}");
  EXPECT_EQ(Open()->state().version, 100);
  store->folder().Remove(Numbered(kLogFolder, 98));
  EXPECT_THAT([&] { Open(); }, ThrowsMessage<Damage>(HasSubstr("98.json is missing")));
}

TEST_F(StoreTest, APathCannotLeaveTheStore) {
  for (const char* path : {"/etc/passwd", "../x.parquet", "data/0123456789abcdef/../../../x"}) {
    const Commit commit{.entries = {{.parts = {{.files = {{path}}}}}}};
    EXPECT_THROW(Decode<Commit>(Encode(commit), "a commit"), Damage) << path;
  }
}

TEST_F(StoreTest, AHistoryThatCannotBeIsDamageWhateverItsChecksums) {
  EXPECT_THROW(Decode<Commit>(Encode(Commit{.version = INT64_MAX}), "a commit"), Damage);
  EXPECT_THROW(State().Apply({.rebases = {{.base = {.table = "t"}}}, .version = 1}), Damage);
  State state;
  state.Apply({.entries = {{.table = "t"}}, .purged = {"t"}, .version = 1});
  EXPECT_THAT(state.names, IsEmpty());

  const auto store = Open();
  const Commit commit{.entries = {{.table = "t", .parent = 1}}, .version = 1};
  store->folder().Create(Numbered(kLogFolder, 1), Encode(commit));
  store->folder().Create(Numbered(kCheckpointFolder, 1), Encode(Checkpoint{{.version = 1}}));
  EXPECT_THROW(std::ignore = Open()->Chain({.table = "t", .version = 1}), Damage)
      << "its own parent";
  EXPECT_THROW(std::ignore = Open()->Chain({.table = "t"}), Damage) << "no base";
}

TEST_F(StoreTest, ASiteWithVersionsOfItsOwnIsNotOverwritten) {
  const auto store = Open();
  const std::string site = root_ / "site";
  Put(*store, "a", {});
  Mirror(place_, site, false, job_);
  Put(*Store::Open(site, job_), "a", {{"1", "1.00"}});
  EXPECT_THROW(Mirror(place_, site, false, job_), Error);
  EXPECT_EQ(Mirror(site, place_, false, job_).versions, 1);
}

}  // namespace
}  // namespace caravan::store
