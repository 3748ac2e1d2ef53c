// What no run of the program can stage at will: lost replies, frozen processes and races.

#include "archive/archive.h"

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/record_batch.h>
#include <arrow/util/io_util.h>
#include <gmock/gmock.h>

#include <thread>

#include "archive/check.h"
#include "archive/data_file.h"
#include "archive/expiry.h"
#include "archive/layout.h"
#include "archive/ledger.h"
#include "archive/sealer.h"
#include "archive/sweep.h"
#include "delta/log.h"

namespace caravan::archive {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

constexpr Day kDay = std::chrono::January / 1 / 2020;

/// A disk folder that lets a test act just before or just after a file is created.
class StagedFolder final : public storage::Folder {
 public:
  explicit StagedFolder(const std::string& path) : disk_(storage::OpenDiskFolder(path)) {}

  // Each runs once.
  std::function<void()> before_commit;
  std::function<void()> after_commit;
  std::function<void()> before_publishing;

  bool Create(const std::string& name, std::string_view bytes) override {
    Run(before_commit);
    const bool created = disk_->Create(name, bytes);
    Run(after_commit);
    return created;
  }
  bool CreateLarge(const std::string& name,
                   const std::function<void(storage::Output&)>& write) override {
    return disk_->CreateLarge(name, [&](storage::Output& output) {
      write(output);
      Run(before_publishing);
    });
  }
  [[nodiscard]] std::string label() const override { return disk_->label(); }
  [[nodiscard]] bool is_remote() const override { return false; }
  std::optional<int64_t> Size(const std::string& name) override { return disk_->Size(name); }
  std::optional<std::string> Read(const std::string& name) override { return disk_->Read(name); }
  std::shared_ptr<arrow::io::RandomAccessFile> Fetch(const std::string& name) override {
    return disk_->Fetch(name);
  }
  std::vector<Listed> List(const std::string& prefix, const std::string& after) override {
    return disk_->List(prefix, after);
  }
  void Overwrite(const std::string& name, std::string_view bytes) override {
    disk_->Overwrite(name, bytes);
  }
  std::unique_ptr<storage::Output> Write(const std::string& name) override {
    return disk_->Write(name);
  }
  void Flush() override { disk_->Flush(); }
  void Remove(const std::string& name) override { disk_->Remove(name); }

 private:
  static void Run(std::function<void()>& step) {
    if (step) std::exchange(step, nullptr)();
  }

  std::unique_ptr<storage::Folder> disk_;
};

std::shared_ptr<arrow::Schema> Columns() {
  return arrow::schema({{kPartitionColumn, arrow::int32()},
                        {kOffsetColumn, arrow::int64()},
                        {"user", arrow::int64()},
                        {"note", arrow::utf8()}});
}

/// Half of the rows have one user, and some have none.
std::optional<int64_t> UserOf(int64_t offset) {
  if (offset % 11 == 0) return std::nullopt;
  return offset % 2 == 0 ? 7 : offset * 7919 % 1000 - 500;
}

std::string NoteOf(int64_t offset) {
  return std::to_string(offset) + std::string(offset % 200, 'x');
}

struct Process {
  explicit Process(const std::string& path)
      : folder(path),
        archive(Archive::OpenToWrite(folder, {.topic = "t", .sort_by = {"user"}},
                                     Columns()->fields())) {}

  Delivery Upload(int64_t from, int64_t to) const {
    arrow::Int32Builder partitions;
    arrow::Int64Builder offsets;
    arrow::Int64Builder users;
    arrow::StringBuilder notes;
    for (int64_t offset = from; offset < to; ++offset) {
      Check(partitions.Append(0) & offsets.Append(offset) & users.AppendOrNull(UserOf(offset)) &
            notes.Append(NoteOf(offset)));
    }
    FreshFile file = EncodeFresh(
        kDay, {arrow::RecordBatch::Make(
                  Columns(), to - from,
                  {*partitions.Finish(), *offsets.Finish(), *users.Finish(), *notes.Finish()})});
    archive->Upload(file);
    return {{file.entry}, {{.from = from, .to = to}}};
  }

  Receipt Deliver(int64_t from, int64_t to) const {
    Delivery delivery = Upload(from, to);
    return archive->Deliver(delivery);
  }

  Sealed Seal() const {
    Job job({.jobs = 2, .memory = 96 << 20});
    return Sealer(*archive, {}).SealAll(job);
  }

  StagedFolder folder;
  std::unique_ptr<Archive> archive;
};

class ArchiveTest : public testing::Test {
 protected:
  void Forget() const {
    a.archive->Update([](const delta::State& state) {
      delta::Commit commit{.metadata = state.metadata};
      commit.metadata->configuration[delta::kCheckpointInterval] = "2";
      commit.metadata->configuration[delta::kLogRetention] = "interval 0 seconds";
      commit.metadata->configuration[delta::kFileRetention] = "interval 0 seconds";
      return commit;
    });
  }

  void SweepLater() {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    Sweep(*b.archive, job);
  }

  void ExpectWhole(int64_t rows) {
    const Checked checked = CheckArchive(b.folder, job);
    EXPECT_THAT(checked.problems, IsEmpty());
    EXPECT_EQ(checked.rows, rows);
  }

 public:
  std::unique_ptr<arrow::internal::TemporaryDir> place =
      Unwrap(arrow::internal::TemporaryDir::Make("archive-"));
  Process a{place->path().ToString()};
  Process b{place->path().ToString()};
  Job job;
};

TEST_F(ArchiveTest, FencesAFormerOwner) {
  a.folder.before_commit = [&] { EXPECT_TRUE(b.Deliver(0, 7).committed()); };
  EXPECT_THAT(a.Deliver(0, 10).fenced, ElementsAre(0));
  EXPECT_EQ(a.archive->positions().at(0).next, 7);
  ExpectWhole(7);
}

TEST_F(ArchiveTest, RecognisesItsCommitAfterALostReply) {
  Delivery delivery = a.Upload(0, 10);
  a.folder.after_commit = [] { throw Error(ErrorKind::kOutcomeUnknown, "lost"); };
  EXPECT_THROW(a.archive->Deliver(delivery), Error);
  EXPECT_TRUE(b.Deliver(10, 20).committed());
  EXPECT_TRUE(a.archive->Deliver(delivery).committed());
  ExpectWhole(20);
}

TEST_F(ArchiveTest, AFrozenWriterCannotUseANumberThatWasCleanedUp) {
  Forget();
  a.folder.before_commit = [&] {
    for (int i = 0; i < 12; ++i) b.Deliver(i, i + 1);
  };
  EXPECT_FALSE(a.Deliver(0, 100).committed());
  EXPECT_LT(b.folder.List(delta::kLogFolder, "").size(), 10);
  EXPECT_TRUE(a.Deliver(12, 15).committed());
  ExpectWhole(15);
}

TEST_F(ArchiveTest, AFrozenWriterCannotDeliverASweptFile) {
  Delivery delivery = a.Upload(0, 10);
  SweepLater();
  EXPECT_THAT(b.folder.List(kFreshFolder, ""), SizeIs(1));
  Forget();
  a.folder.before_commit = [&] { SweepLater(); };
  EXPECT_TRUE(a.archive->Deliver(delivery).swept);
  EXPECT_THAT(b.folder.List(kFreshFolder, ""), IsEmpty());
  EXPECT_TRUE(a.Deliver(0, 10).committed());
  ExpectWhole(10);
}

TEST_F(ArchiveTest, AnotherFinishesTheSealOfOneThatDiedAfterPublishing) {
  a.Deliver(0, 50'000);
  a.folder.before_publishing = [&] { a.folder.before_commit = [] { throw Error("killed"); }; };
  EXPECT_THROW(a.Seal(), Error);
  ExpectWhole(50'000);
  b.archive->AddColumns({arrow::field("later", arrow::utf8())}, 10);
  EXPECT_EQ(b.Seal().rows, 50'000);
  EXPECT_THAT(b.folder.List(kClosedFolder, ""), SizeIs(1));
  ExpectWhole(50'000);
}

TEST_F(ArchiveTest, AFrozenSealerAddsNoSecondFile) {
  a.Deliver(0, 10);
  a.folder.before_publishing = [&] { EXPECT_EQ(b.Seal().files, 1); };
  EXPECT_EQ(a.Seal().files, 0);
  EXPECT_THAT(b.folder.List(kClosedFolder, ""), SizeIs(1));
  ExpectWhole(10);
}

TEST_F(ArchiveTest, AnotherFinishesASealThatLeftOutADamagedFile) {
  Delivery damaged = a.Upload(0, 10);
  a.archive->Deliver(damaged);
  a.Deliver(10, 30);
  const std::string& path = damaged.files[0].path;
  const std::string bytes = a.folder.Read(path).value_or("");
  a.folder.Overwrite(path, "damaged");
  a.folder.before_publishing = [&] { a.folder.before_commit = [] { throw Error("killed"); }; };
  EXPECT_THROW(a.Seal(), Error);
  a.folder.Overwrite(path, bytes);
  ExpectWhole(30);
  EXPECT_EQ(b.Seal().rows, 30);
  EXPECT_THAT(b.folder.List(kClosedFolder, ""), SizeIs(2));
  ExpectWhole(30);
}

TEST_F(ArchiveTest, ASealerThatFindsDamageYieldsToOneThatDidNot) {
  Delivery damaged = a.Upload(0, 10);
  a.archive->Deliver(damaged);
  a.Deliver(10, 30);
  const std::string& path = damaged.files[0].path;
  const std::string bytes = a.folder.Read(path).value_or("");
  a.folder.Overwrite(path, "damaged");
  a.folder.before_publishing = [&] {
    a.folder.Overwrite(path, bytes);
    b.folder.before_publishing = [&] { b.folder.before_commit = [] { throw Error("killed"); }; };
    EXPECT_THROW(b.Seal(), Error);
  };
  EXPECT_EQ(a.Seal().rows, 30);
  EXPECT_THAT(b.folder.List(kClosedFolder, ""), SizeIs(1));
  ExpectWhole(30);
}

TEST_F(ArchiveTest, AFrozenSealerLeavesNoExpiredRows) {
  a.Deliver(0, 10);
  a.folder.before_publishing = [&] {
    EXPECT_EQ(Expire(*b.archive, std::chrono::days(1), true, job).rows, 10);
  };
  a.Seal();
  EXPECT_THAT(b.folder.List(kClosedFolder, ""), IsEmpty());
  ExpectWhole(0);
}

TEST_F(ArchiveTest, MergesSmallFilesAndDeletesThemOnlyLater) {
  for (int i = 0; i < 60; ++i) a.Deliver(i, i + 1);
  EXPECT_EQ(Sealer(*a.archive, {}).Tend(job).files, 0);
  a.archive->Inspect([](const delta::State& state) { EXPECT_THAT(state.files, SizeIs(1)); });
  SweepLater();
  EXPECT_THAT(b.folder.List(kFreshFolder, ""), SizeIs(61));
  Forget();
  SweepLater();
  EXPECT_THAT(b.folder.List(kFreshFolder, ""), SizeIs(1));
  ExpectWhole(60);
}

TEST_F(ArchiveTest, SortsMoreThanFitsInMemory) {
  constexpr int64_t kRows = 200'000;
  for (int64_t from = 0; from < kRows; from += kRows / 8) a.Deliver(from, from + kRows / 8);
  a.Seal();
  ExpectWhole(kRows);
  std::vector<std::pair<int64_t, int64_t>> keys;
  a.archive->Inspect([&](const delta::State& state) {
    const auto file = DataFile::OpenWhole(a.folder, state.files.begin()->second);
    file->Read(file->all_groups(), Columns(), kRows, [&](const auto& rows) {
      const auto& users = static_cast<const arrow::Int64Array&>(*rows->column(2));
      for (int64_t row = 0; row < rows->num_rows(); ++row) {
        const int64_t offset = static_cast<const arrow::Int64Array&>(*rows->column(1)).Value(row);
        ASSERT_EQ(users[row], UserOf(offset));
        ASSERT_EQ(static_cast<const arrow::StringArray&>(*rows->column(3)).GetView(row),
                  NoteOf(offset));
        keys.emplace_back(users[row].value_or(INT64_MAX), offset);
      }
    });
  });
  EXPECT_THAT(keys, SizeIs(kRows));
  EXPECT_TRUE(std::ranges::is_sorted(keys));
}

TEST(ReadPositions, RefusesAnEndPastTheLastOffset) {
  delta::State state;
  state.Apply(
      {.txns = {{"caravan.partition.0.next", INT64_MAX}, {"caravan.partition.0.behind", 1}}});
  EXPECT_THROW(ReadPositions(state), delta::Damage);
}

}  // namespace
}  // namespace caravan::archive
