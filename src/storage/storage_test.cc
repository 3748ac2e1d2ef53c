#include "storage/storage.h"

#include <arrow/buffer.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "core/error.h"
#include "core/names.h"

namespace caravan::storage {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

class StagingTest : public testing::Test {
 protected:
  void SetUp() override { fs::create_directory(root_); }
  void TearDown() override { fs::remove_all(root_); }

  [[nodiscard]] std::string Path(const std::string& name) const { return root_ / name; }
  [[nodiscard]] std::string Read(const std::string& name) const {
    std::ifstream file(Path(name));
    return {std::istreambuf_iterator<char>(file), {}};
  }
  [[nodiscard]] auto EntryCount() const { return std::distance(fs::directory_iterator(root_), {}); }

  [[nodiscard]] auto File(const std::string& name, IfExists if_exists,
                          const std::string& text) const {
    auto staging = StageFile(Path(name), if_exists);
    Put(*staging, "", text);
    return staging;
  }
  [[nodiscard]] auto Folder(IfExists if_exists, const std::vector<std::string>& names) const {
    auto staging = StageFolder(Path("out"), if_exists, {});
    for (const std::string& name : names) Put(*staging, name, name);
    return staging;
  }

 private:
  static void Put(Staging& staging, const std::string& name, const std::string& text) {
    const auto output = staging.Create(name);
    output->Write({arrow::Buffer::FromString(text)});
    output->Close();
  }

  fs::path root_ = fs::temp_directory_path() / ("caravan-" + RandomId());
};

TEST_F(StagingTest, AbandonedWorkLeavesNothing) {
  EXPECT_NE(File("new/a", IfExists::kRefuse, "x"), nullptr);
  EXPECT_NE(Folder(IfExists::kRefuse, {"a", "b/c"}), nullptr);
  EXPECT_EQ(EntryCount(), 0);
}

TEST_F(StagingTest, OnlyTheFirstOfTwoCreatesOfAFileWins) {
  const auto first = File("a", IfExists::kRefuse, "first");
  const auto second = File("a", IfExists::kRefuse, "second");
  first->Publish();
  EXPECT_THAT([&] { second->Publish(); }, ThrowsMessage<Error>(HasSubstr("already exists")));
  EXPECT_EQ(Read("a"), "first");
}

TEST_F(StagingTest, OnlyTheFirstOfTwoCreatesOfAFolderWins) {
  const auto first = Folder(IfExists::kRefuse, {"a"});
  const auto second = Folder(IfExists::kRefuse, {"b"});
  first->Publish();
  EXPECT_THAT([&] { second->Publish(); }, ThrowsMessage<Error>(HasSubstr("already exists")));
  EXPECT_THAT(List(Path("out")), ElementsAre("a"));
}

TEST_F(StagingTest, OverlappingAdditionsKeepEachOthersFiles) {
  const auto first = Folder(IfExists::kAdd, {"k/a", "b"});
  const auto second = Folder(IfExists::kAdd, {"k/c", "d"});
  const auto third = Folder(IfExists::kAdd, {"e"});
  EXPECT_THAT(List(Path("")), IsEmpty());
  for (Staging* staging : {first.get(), second.get(), third.get()}) staging->Publish();
  EXPECT_THAT(List(Path("out")), ElementsAre("b", "d", "e", "k/", "k/a", "k/c"));
  EXPECT_EQ(Read("out/k/a"), "k/a");
}

TEST_F(StagingTest, ReplacingAFolderDropsItsFilesAndKeepsItsPermissions) {
  Folder(IfExists::kRefuse, {"a", "k/b"})->Publish();
  fs::permissions(Path("out"), fs::perms::owner_all);
  Folder(IfExists::kReplace, {"c"})->Publish();
  EXPECT_THAT(List(Path("out")), ElementsAre("c"));
  EXPECT_EQ(fs::status(Path("out")).permissions(), fs::perms::owner_all);
  EXPECT_EQ(EntryCount(), 1);
}

TEST_F(StagingTest, ADanglingLinkLeadsToTheNewFile) {
  fs::create_symlink("deep/real", Path("link"));
  File("link", IfExists::kRefuse, "x")->Publish();
  EXPECT_TRUE(fs::is_symlink(Path("link")));
  EXPECT_EQ(Read("deep/real"), "x");
}

TEST_F(StagingTest, ALoopOfLinksIsAnError) {
  fs::create_symlink("loop", Path("loop"));
  EXPECT_THROW(StageFile(Path("loop"), IfExists::kReplace), Error);
}

}  // namespace
}  // namespace caravan::storage
