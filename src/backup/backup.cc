#include "backup/backup.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backup/compare.h"
#include "backup/coverage.h"
#include "backup/diff.h"
#include "backup/parts.h"
#include "backup/reading.h"
#include "backup/segment_writer.h"
#include "backup/stamps.h"
#include "core/definition.h"
#include "core/pump.h"
#include "pg/url.h"
#include "store/compaction.h"
#include "store/log.h"

namespace caravan::backup {
namespace {

using Kind = Task::Kind;

void RequireSense(const Request& request) {
  const auto refuse_if = [](bool wrong, const std::string& message) {
    if (wrong) throw Error(ErrorKind::kUsage, message);
  };
  refuse_if(!pg::IsDatabaseUrl(request.database), "a backup reads a postgresql:// URL");
  refuse_if(pg::IsDatabaseUrl(request.store) || request.store == "-" || request.store.empty(),
            "a store is a folder");
  if (!request.has_diff()) return;
  const std::vector<std::string>& tables = request.choice.tables;
  refuse_if(tables.size() != 1 || TablePattern(tables.front()).has_wildcards() ||
                !request.choice.excluded.empty(),
            "a diff is to one whole table: name it with --table");
  refuse_if(request.diff.column.empty() || request.diff.value.empty(),
            "--diff-column and --diff-value must not be empty");
}

std::string WhySnapshot(const Run& run, const Task& task) {
  if (!task.head) return "it is new to the store";
  if (run.request.full) return "--full asks for it";
  if (!task.same_columns) return "its columns have changed";
  if (task.keeps_parts) return "so that its parts can be reused";
  if (task.key.empty()) return "it cannot be compared by a key";
  return run.request.dry_run ? "unless comparing finds few changes" : "much of it has changed";
}

/// Its members die in an order that removes whatever was not committed.
class Runner {
 public:
  Runner(Request request, store::Store* store, Job& job)
      : request_(std::move(request)),
        segments_(request_.on_segments ? std::make_unique<SegmentWriter>(request_, job) : nullptr),
        store_(store),
        database_(warehouse::Warehouse::Open(request_.database, request_.access, job)),
        source_(database_->OpenBackup()),
        run_{request_, job, *source_, "backup of " + database_->LastingIdentity()} {}

  Outcome Back() && {
    Survey();
    const std::vector<Reading> readings = Plan();
    if (!request_.dry_run) OpenAuthor();
    Read(run_, readings, segments_.get());
    source_->End();
    ReadSchemas();
    if (!request_.dry_run) {
      for (Task& task : tasks_) Settle(task);
      Commit();
      author_.reset();
    }
    Report();
    if (outcome_.committed) Rebase();
    return std::move(outcome_);
  }

 private:
  /// The heads are read before the snapshot is taken, so that no commit can follow a newer one.
  void Survey() {
    if (store_ == nullptr && store::Store::IsOne(request_.store, run_.job)) {
      opened_ = store::Store::Open(request_.store, run_.job);
      store_ = opened_.get();
    }
    if (store_ != nullptr) state_ = store_->state();
    run_.store = store_;
    if (request_.outline) {
      source_->Begin({.excluded = {"*"}}, {});
      dropped_ = FindDropped(run_, state_, {});
      return;
    }
    survey_ = source_->Begin(request_.choice, request_.diff.table);
    dropped_ = FindDropped(run_, state_, survey_.unmatched);
    if (survey_.tables.empty() && survey_.unreadable.empty() && dropped_.empty() &&
        !(request_.choice.tables.empty() && request_.choice.excluded.empty()) &&
        survey_.passed_over.empty()) {
      throw Error("the names and patterns leave no table");
    }
    tasks_.reserve(survey_.tables.size());
    for (Table& table : survey_.tables) {
      const store::Head* const head = state_.Find(table.name);
      tasks_.emplace_back(run_, tasks_.size(), std::move(table), head);
    }
    RequirePartitions(request_, tasks_);
    RequireKey(request_, tasks_);
    if (store_ != nullptr && !opened_) IncludePartitions();
  }

  /// A view did not know to have them, and any may once have been a table.
  void IncludePartitions() {
    std::vector<TableName> names;
    for (const Task& task : tasks_) {
      for (const Definition::Member& member : task.table.definition->members) {
        if (member.is_partition) names.push_back(member.name);
      }
    }
    if (names.empty()) return;
    store_->log().Include(names);
    for (const TableName& name : names) {
      if (const store::Head* const head = store_->state().Find(name))
        state_.tables.try_emplace(head->table, *head);
    }
    state_.IndexNames();
  }

  std::vector<Reading> Plan() {
    std::vector<Reading> readings;
    for (Task& task : tasks_) {
      if (task.needs_entry() && survey_.diff_table) {
        if (auto rows = JudgeDiff(run_, task, *survey_.diff_table))
          readings.push_back(std::move(*rows));
      }
      if (task.outcome.kind != Kind::kSnapshot) continue;
      ChooseParts(run_, task);
      ChooseKey(run_, task);
      MarkSnapshot(run_, task);
      if (!task.must_be_snapshot) task.outcome.reason = WhySnapshot(run_, task);
      if (request_.dry_run && !task.must_be_snapshot && task.outcome.taken == 0 &&
          task.outcome.reused > 0 && !task.lost_partitions) {
        task.End(Kind::kUnchanged, "its counters prove it");
      }
      run_.job.progress().total += task.outcome.source_bytes;
      for (const size_t part : task.to_take) {
        readings.push_back({&task,
                            [this, &task, part] { return source_->OpenPart(task.place, part); },
                            &task.entry.parts[part].files});
      }
    }
    return readings;
  }

  void OpenAuthor() {
    if (store_ == nullptr) {
      opened_ = store::Store::OpenOrCreate(request_.store, run_.job);
      run_.store = store_ = opened_.get();
    }
    run_.author = &author_.emplace(*store_);
  }

  void ReadSchemas() {
    try {
      commit_.schemas = KeepSchemas(run_, *database_, state_, outcome_);
    } catch (const Error& error) {
      run_.job.ThrowIfCancelled();
      outcome_.schemas.clear();
      outcome_.failed.push_back({"the schemas' views, types and functions", error.what()});
    }
  }

  void Settle(Task& task) {
    if (!task.needs_entry()) return;
    task.entry.definition = author_->Keep(task.table, task.last.definition);
    if (task.outcome.kind == Kind::kSnapshot) Shrink(run_, task);
  }

  void Commit() {
    run_.job.ThrowIfCancelled();
    for (std::set<std::string> beaten;;) {
      store::Commit commit = Compose();
      if (commit.entries.empty() && commit.schemas.empty() && !DeservesEmptyCommit()) return;
      try {
        outcome_.version = author_->Commit(std::move(commit));
        outcome_.committed = true;
        return;
      } catch (const store::Conflict& conflict) {
        const size_t before = beaten.size();
        beaten.insert(conflict.tables().begin(), conflict.tables().end());
        if (beaten.size() == before) throw;
        GiveWay(beaten);
      }
    }
  }

  [[nodiscard]] store::Commit Compose() const {
    store::Commit commit = commit_;
    for (const Task& task : tasks_) {
      if (task.needs_entry()) commit.entries.push_back(task.entry);
    }
    for (const store::Head& head : Gone()) {
      commit.entries.push_back({.table = head.table,
                                .name = head.name,
                                .kind = store::Entry::Kind::kDropped,
                                .parent = head.version,
                                .producer = run_.producer});
    }
    return commit;
  }

  [[nodiscard]] std::vector<store::Head> Gone() const {
    std::vector<store::Head> gone = FindAttached(run_, state_, tasks_);
    gone.insert(gone.end(), dropped_.begin(), dropped_.end());
    std::erase_if(gone, [this](const store::Head& head) { return moved_.contains(head.table); });
    return gone;
  }

  /// It is the record that the tables were looked at, and found as they were.
  [[nodiscard]] bool DeservesEmptyCommit() const {
    const auto is_unchanged = [](const Task& task) {
      return task.outcome.kind == Kind::kUnchanged;
    };
    return !request_.has_diff() &&
           (std::ranges::any_of(tasks_, is_unchanged) ||
            (tasks_.empty() && survey_.unreadable.empty() && moved_.empty()));
  }

  void GiveWay(const std::set<std::string>& beaten) {
    constexpr const char* kReason = "another writer committed it first; run this again";
    for (const store::Head& head : Gone()) {
      if (beaten.contains(head.table)) survey_.unreadable.push_back({head.name, kReason});
    }
    moved_ = beaten;
    for (Task& task : tasks_) {
      if (beaten.contains(task.entry.table)) task.End(Kind::kFailed, kReason);
    }
  }

  void Report() {
    outcome_.store = store_ != nullptr ? store_->label() : request_.store;
    if (!outcome_.committed) outcome_.version = state_.version;
    for (const Task& task : tasks_) {
      TableOutcome& table = outcome_.tables.emplace_back(task.outcome);
      if (table.kind == Kind::kFailed) continue;
      for (const std::string& what : task.table.definition->left_behind) {
        outcome_.not_kept.push_back({table.name.label(), what});
      }
      const auto count = [&](const std::vector<store::File>& files) {
        for (const store::File& file : files) {
          table.rows += file.rows;
          table.bytes += file.bytes;
        }
      };
      for (const size_t part : task.to_take) count(task.entry.parts[part].files);
      for (const store::Changes& changes : task.entry.changes) count(changes.files);
    }
    for (const store::Head& head : Gone()) {
      outcome_.tables.push_back({head.name, Kind::kDropped, "the source has no such table"});
    }
    for (const auto& [name, reason] : survey_.unreadable) {
      outcome_.tables.push_back({name, Kind::kFailed, reason});
    }
    std::ranges::sort(outcome_.tables, {}, &TableOutcome::name);
    for (const TableOutcome& table : outcome_.tables) {
      if (table.kind == Kind::kFailed)
        outcome_.failed.push_back({table.name.label(), table.reason});
    }
    for (const auto& [name, what] : survey_.passed_over)
      outcome_.not_kept.push_back({name.label(), what});
  }

  /// The commit stands whatever happens here.
  void Rebase() {
    std::vector<store::Head> heads;
    for (const Task& task : tasks_) {
      if (task.outcome.kind != Kind::kFailed)
        heads.push_back(store_->state().tables.at(task.entry.table));
    }
    std::erase_if(heads, std::mem_fn(&store::Head::dropped));
    try {
      for (const store::Head& head :
           store::RebaseLongChains(*store_, heads, request_.max_chain, run_.job)) {
        outcome_.rebased.push_back(head.name);
      }
    } catch (const Error& error) {
      run_.job.Note(fmt::format("long chains were not rebased: {}", error.what()));
    }
  }

  Request request_;
  std::unique_ptr<SegmentWriter> segments_;
  std::unique_ptr<store::Store> opened_;
  store::Store* store_;  // Null while there is none.
  std::optional<store::Author> author_;
  std::unique_ptr<warehouse::Warehouse> database_;
  std::unique_ptr<warehouse::Backup> source_;
  Run run_;
  store::State state_;
  warehouse::Backup::Survey survey_;
  std::vector<Task> tasks_;
  std::vector<store::Head> dropped_;
  std::set<std::string> moved_;  // The ids of tables that another writer has committed meanwhile.
  store::Commit commit_{.command = "backup"};
  Outcome outcome_;
};

}  // namespace

Outcome Backup(Request request, Job& job) {
  RequireSense(request);
  return Runner(std::move(request), nullptr, job).Back();
}

Outcome Backup(Request request, store::Store& store, Job& job) {
  RequireSense(request);
  return Runner(std::move(request), &store, job).Back();
}

}  // namespace caravan::backup
