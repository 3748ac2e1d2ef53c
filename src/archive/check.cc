#include "archive/check.h"

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "archive/archive.h"
#include "archive/data_file.h"
#include "archive/layout.h"
#include "archive/ledger.h"
#include "archive/plans.h"
#include "core/pump.h"
#include "delta/log.h"

namespace caravan::archive {
namespace {

using delta::Damage;
using delta::State;
using Problems = std::vector<std::string>;

void CheckSteps(const Positions& before, const delta::Commit& commit, const State& state,
                Problems& problems) {
  const auto steps = ReadSteps(commit);
  for (const auto& [partition, position] : ReadPositions(state)) {
    const int64_t was = before.contains(partition) ? before.at(partition).next : position.first;
    const Gap step = steps.contains(partition) ? steps.at(partition) : Gap{was, was};
    for (const auto& [covered, next] : {Gap{was, step.from}, Gap{step.to, position.next}}) {
      if (covered == next) continue;
      problems.push_back(fmt::format("partition {}: offsets {} to {} are covered {}, at version {}",
                                     partition, std::min(covered, next),
                                     std::max(covered, next) - 1,
                                     covered < next ? "by no commit" : "twice", state.version));
    }
  }
}

bool HaveSameContents(const State& a, const State& b) {
  const auto versions = [](const State& state) {
    return state.txns | std::views::transform([](const auto& txn) {
             return std::tie(txn.first, txn.second.version);
           });
  };
  return std::ranges::equal(a.files | std::views::keys, b.files | std::views::keys) &&
         std::ranges::equal(versions(a), versions(b));
}

/// Each commit that is still there starts where the one before ended, and each checkpoint agrees.
void CheckLog(const delta::Log& log, storage::Folder& folder, Problems& problems, Job& job) {
  const auto listing = log.List();
  const auto has_commit = [&](delta::Version version) {
    return std::ranges::binary_search(listing.commits, version);
  };
  // A clean-up deletes from the start, and a frozen writer may have left a commit before that.
  const auto start = std::ranges::find_if(listing.checkpoints, [&](delta::Version version) {
    return has_commit(version) && (has_commit(version + 1) || version == log.state().version);
  });
  State state;
  if (!has_commit(0) || (!has_commit(1) && log.state().version > 0)) {
    if (start == listing.checkpoints.end())
      throw Damage(folder.label() + " has neither its first commits nor a checkpoint");
    auto checkpoint = log.ReadCheckpoint(*start);
    if (!checkpoint) return;
    state = std::move(*checkpoint);
  }
  while (state.version < log.state().version) {
    job.ThrowIfCancelled();
    const auto commit = log.Read(state.version + 1);
    if (!commit && !log.Read(state.version)) return;  // A clean-up has overtaken this.
    if (!commit)
      throw Damage(fmt::format("version {} of {} is missing", state.version + 1, folder.label()));
    const Positions before = ReadPositions(state);
    state.Apply(*commit);
    ++state.version;
    state.removed.clear();
    CheckSteps(before, *commit, state, problems);
    if (!std::ranges::binary_search(listing.checkpoints, state.version)) continue;
    const auto checkpoint = log.ReadCheckpoint(state.version);
    if (checkpoint && !HaveSameContents(*checkpoint, state)) {
      problems.push_back(fmt::format(
          "the checkpoint of version {} differs from the commits before it", state.version));
    }
  }
}

void CheckAccounts(const State& state, Checked& checked) {
  Tally found = ReadAccount(Account::kExpired, state);
  checked.expired_rows = found.rows;
  for (const auto& [path, file] : state.files) {
    const auto facts = Facts::Of(file);
    if (!facts)
      checked.problems.push_back(fmt::format("{} was added by another program", Excerpt(path)));
    if (facts) found += facts->tally;
    checked.bytes += file.size;
  }
  checked.files = std::ssize(state.files);
  checked.rows = found.rows - checked.expired_rows;
  const Tally archived = ReadAccount(Account::kArchived, state);
  if (found != archived) {
    checked.problems.push_back(
        fmt::format("messages are lost or doubled: {} were archived and {} have expired, and the "
                    "files hold {}{}",
                    archived.rows, checked.expired_rows, checked.rows,
                    found.rows == archived.rows ? ", but not the same ones" : ""));
  }
  for (const auto& [partition, position] : checked.positions) {
    for (const auto& [from, to] : position.gaps) {
      checked.problems.push_back(
          fmt::format("partition {}: offsets {} to {} are a gap: Kafka had deleted them before "
                      "they were archived",
                      partition, from, to - 1));
    }
  }
}

void CheckFile(storage::Folder& folder, const delta::Add& entry, const Positions& positions) {
  static const auto kSchema =
      arrow::schema({{kPartitionColumn, arrow::int32()}, {kOffsetColumn, arrow::int64()}});
  const auto file = DataFile::OpenWhole(folder, entry);
  Tally tally;
  file->Read(
      file->all_groups(), kSchema, 1 << 16, [&](const std::shared_ptr<arrow::RecordBatch>& rows) {
        tally += Tally::Of(*rows);
        const auto partitions = std::static_pointer_cast<arrow::Int32Array>(rows->column(0));
        const auto offsets = std::static_pointer_cast<arrow::Int64Array>(rows->column(1));
        for (int64_t row = 0; row < rows->num_rows(); ++row) {
          const auto position = positions.find(partitions->Value(row));
          const int64_t offset = offsets->Value(row);
          if (position != positions.end() && offset >= position->second.first &&
              offset < position->second.next)
            continue;
          throw Damage(fmt::format("{} has offset {} of partition {}, which no commit covers",
                                   file->label(), offset, partitions->Value(row)));
        }
      });
  if (tally != Facts::Of(entry).value().tally)
    throw Damage(file->label() + " does not hold the messages that the log says");
}

/// Returns what is wrong, by path.
std::map<std::string, std::string> CheckFiles(storage::Folder& folder, const State& state,
                                              const Checked& checked, Job& job) {
  std::vector<const delta::Add*> files;
  for (const delta::Add& file : state.files | std::views::values) {
    if (Facts::Of(file)) files.push_back(&file);
  }
  job.progress().total += checked.bytes;
  std::mutex mutex;
  std::map<std::string, std::string> faults;
  RunSideBySide(files.size(), job, [&](size_t i) {
    try {
      CheckFile(folder, *files[i], checked.positions);
    } catch (const Damage& damage) {
      const std::scoped_lock lock(mutex);
      faults[files[i]->path] = damage.what();
    }
    job.progress().done += files[i]->size;
  });
  return faults;
}

/// What a reader of the glob would meet besides the table's files.
void CheckStrangers(storage::Folder& folder, delta::Log& log, Problems& problems) {
  const auto listed = folder.List(kClosedFolder, "");
  log.Refresh();
  std::set<std::string> outputs;
  for (const Plan& plan : PendingPlans(log.state())) outputs.insert(plan.output);
  for (const auto& [path, bytes] : listed) {
    if (!path.ends_with(".parquet") || log.state().files.contains(path) || outputs.contains(path) ||
        !folder.Size(path))
      continue;
    const auto name = ParseClosedPath(path);
    const bool has_expired = name && HasExpired(name->day, log.state());
    problems.push_back(delta::Locate(folder, path) +
                       (has_expired ? " has expired but is still there; expire --apply deletes it"
                                    : " is not in the log, but readers of closed/ meet it"));
  }
}

}  // namespace

Checked CheckArchive(storage::Folder& folder, Job& job) {
  Checked checked;
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Damage& damage) {
      checked.problems.emplace_back(damage.what());
    }
  };
  attempt([&] {
    Archive::Require(folder);
    delta::Log log(folder);
    checked.positions = ReadPositions(log.state());
    attempt([&] { CheckLog(log, folder, checked.problems, job); });
    CheckAccounts(log.state(), checked);
    const auto faults = CheckFiles(folder, log.state(), checked, job);
    CheckStrangers(folder, log, checked.problems);
    for (const auto& [path, fault] : faults) {
      // It may have been sealed or have expired meanwhile.
      if (log.state().files.contains(path)) checked.problems.push_back(fault);
    }
  });
  return checked;
}

}  // namespace caravan::archive
