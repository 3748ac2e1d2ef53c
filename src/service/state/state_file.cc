#include "service/state/state_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "core/error.h"
#include "service/state/schema.h"

namespace caravan::service {
namespace {

constexpr size_t kMostIdleReaders = 4;

storage::Descriptor Lock(const std::string& path) {
  storage::MakeFolders(storage::fs::path(path).parent_path());
  storage::Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) storage::Fail("open", path);
  if (flock(file.number(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) storage::Fail("lock", path);
  throw Error("another caravan serve is using " + path, "stop it, or name another state file");
}

}  // namespace

StateFile::StateFile(std::shared_ptr<const Config> config)
    : path_(config->state), lock_(Lock(path_)), writer_(path_), config_(std::move(config)) {
  const bool has_schema = HasSchema(writer_, path_);
  writer_.Execute(R"(PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                     PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 3000;
                     PRAGMA temp_store = MEMORY)");
  if (!has_schema) CreateSchema(writer_);
}

void StateFile::Check(const std::string& path) {
  storage::NearestFolder(path);
  if (!storage::Stat(path)) return;
  sqlite::Connection db(path);
  HasSchema(db, path);
}

void StateFile::Read(const Work& work) {
  std::unique_ptr<sqlite::Connection> reader;
  if (const std::scoped_lock lock(mutex_); !readers_.empty()) {
    reader = std::move(readers_.back());
    readers_.pop_back();
  }
  if (!reader) reader = std::make_unique<sqlite::Connection>(path_);
  reader->Run("BEGIN");
  work({*reader, *config(), Now()});
  reader->Run("COMMIT");
  const std::scoped_lock lock(mutex_);
  if (readers_.size() < kMostIdleReaders) readers_.push_back(std::move(reader));
}

void StateFile::Reconfigure(std::shared_ptr<const Config> config, const Work& adapt) {
  Post(adapt, /*durable=*/true, std::move(config));
}

std::shared_ptr<const Config> StateFile::config() const {
  const std::scoped_lock lock(mutex_);
  return config_;
}

std::string StateFile::ailment() const {
  const std::scoped_lock lock(mutex_);
  return ailment_;
}

void StateFile::Trim() {
  const std::scoped_lock lock(mutex_);
  readers_.clear();
}

/// Whoever finds no commit under way makes the next one, for all who have come since the last.
void StateFile::Post(const Work& work, bool durable, std::shared_ptr<const Config> config) {
  Posted posted{work, durable, std::move(config)};
  std::unique_lock lock(mutex_);
  waiting_.push_back(&posted);
  committed_.wait(lock, [&] { return posted.done || !is_committing_; });
  if (!posted.done) {
    is_committing_ = true;
    const std::vector<Posted*> group = std::exchange(waiting_, {});
    lock.unlock();
    Commit(group);
    lock.lock();
    for (Posted* each : group) each->done = true;
    is_committing_ = false;
    committed_.notify_all();
  }
  if (posted.failure) std::rethrow_exception(posted.failure);
}

void StateFile::Commit(const std::vector<Posted*>& group) {
  try {
    if (writer_.is_in_transaction()) writer_.Run("ROLLBACK");
    if (const bool syncs = std::ranges::any_of(group, &Posted::durable); syncs != syncs_) {
      writer_.Execute(syncs ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
      syncs_ = syncs;
    }
    std::shared_ptr<const Config> latest = config();
    const int64_t changes = writer_.Int("SELECT total_changes()");
    writer_.Run("BEGIN IMMEDIATE");
    for (Posted* posted : group) Apply(*posted, latest);
    writer_.Run("COMMIT");
    const bool has_changed = writer_.Int("SELECT total_changes()") > changes;
    const std::scoped_lock lock(mutex_);
    config_ = std::move(latest);
    if (has_changed) ailment_.clear();
  } catch (const std::exception& error) {
    for (Posted* posted : group) posted->failure = std::current_exception();
    const std::scoped_lock lock(mutex_);
    ailment_ = error.what();
  }
}

void StateFile::Apply(Posted& posted, std::shared_ptr<const Config>& config) {
  writer_.Run("SAVEPOINT one");
  try {
    posted.work({writer_, posted.config ? *posted.config : *config, Now()});
    if (posted.config) config = posted.config;
  } catch (...) {
    if (!writer_.is_in_transaction()) throw;  // A full disk undoes the others' work too.
    posted.failure = std::current_exception();
    writer_.Run("ROLLBACK TO one");
  }
  writer_.Run("RELEASE one");
}

}  // namespace caravan::service
