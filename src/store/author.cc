#include "store/author.h"

#include <arrow/buffer.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/pump.h"
#include "store/checksum.h"
#include "store/data_files.h"
#include "store/definitions.h"
#include "store/layout.h"
#include "store/log.h"

namespace caravan::store {
namespace {

constexpr size_t kPackBytes = 4 << 20;
constexpr int64_t kFilesInFolder = 10000;  // HDFS limits a folder to a million.

void RequireUnmoved(const Commit& commit, const State& state) {
  std::set<std::string> own;
  for (const Entry& entry : commit.entries) {
    if (!own.insert(entry.table).second)
      throw Error("a commit has two entries for " + entry.name.label());
  }
  std::vector<std::string> moved;
  std::string example;
  const auto require = [&](bool unmoved, const Entry& entry) {
    if (unmoved) return;
    moved.push_back(entry.table);
    example = entry.name.label();
  };
  const auto head_of = [&](const Entry& entry) {
    const auto head = state.tables.find(entry.table);
    return head == state.tables.end() ? Head() : head->second;
  };
  for (const Entry& entry : commit.entries) {
    const Head* const namesake =
        entry.kind == Entry::Kind::kDropped ? nullptr : state.Find(entry.name);
    require(head_of(entry).version == entry.parent &&
                (namesake == nullptr || own.contains(namesake->table)),
            entry);
    if (entry.parent == 0 && entry.kind != Entry::Kind::kSnapshot) {
      throw Error(fmt::format("the history of {} must start with a snapshot", entry.name.label()));
    }
  }
  for (const Rebase& rebase : commit.rebases)
    require(head_of(rebase.base).base == rebase.replaces, rebase.base);
  for (const std::string& table : commit.purged)
    require(head_of({.table = table}).dropped,
            {.table = table, .name = head_of({.table = table}).name});
  if (!moved.empty())
    throw Conflict(fmt::format("another writer has just committed {}", example), moved);

  for (const auto& [name, stream] : commit.streams) {
    const auto known = state.streams.find(name);
    if (stream.version == (known == state.streams.end() ? 0 : known->second.version)) continue;
    throw Conflict(fmt::format("another writer has just committed to the stream {}", name),
                   {own.begin(), own.end()});
  }
}

}  // namespace

Author::Author(Store& store) : store_(store), lease_(store.folder(), 0) {}

Author::~Author() {
  try {
    for (const std::string& path : uncommitted_) store_.folder().Remove(path);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): an expiry will do it.
  }
}

std::unique_ptr<Sink> Author::OpenSink(const Table& rows, std::vector<File>& files, Job& job) {
  return OpenFileSink(store_.folder(), [this] { return NewPath(); }, rows, files, job);
}

std::vector<File> Author::Write(std::unique_ptr<Source> source, Job& job) {
  std::vector<File> files;
  Transfer transfer{std::move(source)};
  transfer.sink = OpenSink(transfer.source->table(), files, job);
  Pump({&transfer, 1}, job);
  return files;
}

std::string Author::NewPath() { return NewPath(".parquet"); }

std::string Author::NewPath(std::string_view extension) {
  const std::scoped_lock lock(mutex_);
  const int64_t number = paths_++;
  const std::string folder =
      number < kFilesInFolder ? "" : fmt::format("{}/", number / kFilesInFolder);
  return *uncommitted_
              .insert(
                  fmt::format("{}{}/{}{}{}", kDataFolder, lease_.id(), folder, number, extension))
              .first;
}

void Author::Discard(std::span<const File> files) {
  for (const File& file : files) {
    std::unique_lock lock(mutex_);
    if (uncommitted_.erase(file.path) == 0) continue;
    lock.unlock();
    store_.folder().Remove(file.path);
  }
}

Blob Author::Keep(const Table& table, const Blob& known) {
  return KeepBytes(PackTable(table), known);
}

Blob Author::Keep(const Schema& schema, const Blob& known) {
  return KeepBytes(PackSchema(schema), known);
}

Blob Author::KeepBytes(const std::string& bytes, const Blob& known) {
  const std::string checksum = Checksum::Of(bytes);
  if (checksum == known.checksum) return known;
  const std::scoped_lock lock(pack_mutex_);
  if (pack_.size() > kPackBytes) ClosePack();
  if (pack_.empty()) pack_path_ = NewPath(".jsonl");
  Blob blob{pack_path_, std::ssize(pack_), std::ssize(bytes), checksum};
  pack_.append(bytes) += '\n';
  return blob;
}

void Author::ClosePack() {
  if (pack_.empty()) return;
  const auto output = store_.folder().WriteOwn(pack_path_);
  output->Write({std::make_shared<arrow::Buffer>(pack_)});
  output->Close();
  pack_.clear();
}

bool Author::Owns(const std::string& path) const { return AuthorOf(path) == lease_.id(); }

Version Author::Commit(store::Commit commit) {
  {
    const std::scoped_lock lock(pack_mutex_);
    ClosePack();
  }
  store_.folder().Flush();
  // Another's blob is as the store has it, or else older, and may since have expired.
  std::erase_if(commit.schemas, [this](const auto& schema) {
    return !schema.second.path.empty() && !Owns(schema.second.path);
  });
  store_.Refresh();
  for (const State& state = store_.state();;) {
    if (state.fenced.contains(lease_.id())) {
      throw Error(fmt::format("an expiry of {} took this process for dead, and removed its files",
                              store_.label()),
                  "run it again");
    }
    RequireUnmoved(commit, state);
    const Version version = state.version + 1;
    try {
      if (!store_.log().TryAppend(commit)) continue;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kOutcomeUnknown) throw;
      SetCommitted(commit);
      lease_.Abandon();
      throw;
    }
    SetCommitted(commit);
    return version;
  }
}

void Author::SetCommitted(const store::Commit& commit) {
  const std::scoped_lock lock(mutex_);
  for (const std::string& path : commit.paths()) uncommitted_.erase(path);
}

}  // namespace caravan::store
