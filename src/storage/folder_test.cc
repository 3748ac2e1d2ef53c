#include "storage/folder.h"

#include <arrow/buffer.h>
#include <gmock/gmock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "core/error.h"
#include "storage/remote/upload.h"
#include "storage/workspace.h"

namespace {
/// Sees what is about to be synced, and makes that fail by returning false.
std::function<bool(const std::filesystem::path&)> before_sync;
}  // namespace

// NOLINTNEXTLINE(readability-*): it stands in for the C library's.
extern "C" int fsync(int descriptor) {
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  if (before_sync && !before_sync(std::filesystem::read_symlink(link))) {
    errno = EIO;
    return -1;
  }
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}

namespace caravan::storage {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

class DiskFolderTest : public testing::Test {
 protected:
  void TearDown() override { before_sync = nullptr; }

  Workspace workspace_{fs::temp_directory_path()};
  fs::path root_ = workspace_.path() / "store";
  std::unique_ptr<Folder> folder_ = Folder::Open(root_, {});
};

TEST_F(DiskFolderTest, ShowsAFileOnlyOnceItIsClosed) {
  const auto first = folder_->Write("a/b/c");
  const auto second = folder_->Write("a/b/c");
  first->Write({arrow::Buffer::FromString("first")});
  second->Write({arrow::Buffer::FromString("other")});
  EXPECT_THAT(folder_->List("", ""), IsEmpty());
  first->Close();
  EXPECT_EQ(folder_->Read("a/b/c"), "first");
  EXPECT_THAT(folder_->List("", ""), ElementsAre(Field(&Folder::Listed::name, "a/b/c")));
}

TEST_F(DiskFolderTest, CreatesOnlyOnceAndLeavesNoDraft) {
  EXPECT_TRUE(folder_->Create("log/1", "first"));
  EXPECT_FALSE(folder_->Create("log/1", "second"));
  EXPECT_THROW(folder_->CreateLarge("log/2", [](Output&) { throw Error("no rows"); }), Error);
  EXPECT_EQ(folder_->Read("log/1"), "first");
  EXPECT_EQ(folder_->Size("log/2"), std::nullopt);
  EXPECT_EQ(folder_->Size("log/1/below"), std::nullopt);
  EXPECT_TRUE(fs::is_empty(root_ / "_unfinished"));
}

TEST_F(DiskFolderTest, SyncsAFileBeforeItIsShownAndItsFolderAfter) {
  folder_->Create("log/0", "");
  std::vector<std::string> syncs;
  before_sync = [&](const fs::path& path) {
    syncs.push_back((fs::is_directory(path) ? path.filename().string() : "file") + " with " +
                    std::to_string(folder_->List("log/", "").size()));
    return true;
  };
  folder_->Create("log/1", "x");
  folder_->Write("log/2")->Close();
  folder_->Flush();
  EXPECT_THAT(syncs, ElementsAre("file with 1", "log with 2", "file with 2", "log with 3"));
}

TEST_F(DiskFolderTest, ShowsNoFileThatFailedToSync) {
  before_sync = [](const fs::path& path) { return fs::is_directory(path); };
  EXPECT_THROW(folder_->Create("log/1", "x"), Error);
  EXPECT_THROW(folder_->Write("log/2")->Close(), Error);
  EXPECT_THAT(folder_->List("", ""), IsEmpty());
}

TEST_F(DiskFolderTest, FlushesOwnFilesAlthoughSomeAreRemoved) {
  for (const char* name : {"a/kept/x", "a/dropped/x"}) {
    const auto output = folder_->WriteOwn(name);
    output->Write({arrow::Buffer::FromString(name)});
    output->Close();
  }
  folder_->Remove("a/dropped/x");
  folder_->Flush();
  EXPECT_EQ(folder_->Read("a/kept/x"), "a/kept/x");
  EXPECT_THROW(folder_->WriteOwn("a/kept/x"), Error);
}

TEST_F(DiskFolderTest, SweepsOnlyOldDrafts) {
  fs::create_directories(root_ / "_unfinished");
  for (const char* name : {"old", "new"}) std::ofstream(root_ / "_unfinished" / name) << name;
  fs::last_write_time(root_ / "_unfinished/old",
                      fs::file_time_type::clock::now() - std::chrono::hours(25));
  folder_->Overwrite("x", "");
  EXPECT_THAT(List(root_ / "_unfinished"), ElementsAre("new"));
}

TEST(PartBytes, FitsTheLargestFileInTheMostParts) {
  for (const int64_t first : {int64_t{16} << 20, int64_t{5} << 30}) {
    int64_t total = 0;
    for (int parts = 0; parts < 10'000; ++parts) {
      ASSERT_LE(PartBytes(first, parts), int64_t{5} << 30);
      total += PartBytes(first, parts);
    }
    EXPECT_GE(total, int64_t{5} << 40);
  }
}

TEST(Url, TakesThePathAsItIsWritten) {
  const Url url = Url::Parse("webhdfs://ann@[::1]:1,b//x/%20?y@z/");
  EXPECT_EQ(url.root(), "webhdfs://ann@[::1]:1,b");
  EXPECT_EQ(url.key, "x/%20?y@z");
  EXPECT_EQ(Url::Parse("s3://bucket").key, "");
}

}  // namespace
}  // namespace caravan::storage
