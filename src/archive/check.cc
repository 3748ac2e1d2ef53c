#include "archive/check.h"

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <ranges>

#include "archive/archive.h"
#include "archive/data_file.h"
#include "archive/layout.h"
#include "archive/ledger.h"
#include "archive/plans.h"
#include "core/pump.h"
#include "delta/log.h"
#include "delta/schema.h"
#include "delta/statistics.h"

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
  const auto files = [](const State& state) {
    return state.files | std::views::values | std::views::transform([](const delta::Add& file) {
             return std::tie(file.path, file.size, file.partition_values, file.stats, file.tags);
           });
  };
  return std::ranges::equal(files(a), files(b)) && std::ranges::equal(versions(a), versions(b));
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

/// Readers skip a file by the bounds in the log.
void CheckBounds(const DataFile& file, const delta::Add& entry, const arrow::Schema& schema) {
  const auto logged = delta::DecodeBounds(entry.stats);
  arrow::FieldVector fields(file.footer().num_columns());
  std::vector<int> places;
  for (const auto& field : schema.fields()) {
    const int place = logged.contains(field->name()) ? file.Find(field->name()) : -1;
    if (place >= 0) fields[places.emplace_back(place)] = field;
  }
  delta::Statistics statistics(fields, places);
  for (const int group : file.all_groups()) statistics.Add(*file.footer().RowGroup(group));
  auto found = delta::DecodeBounds(statistics.Encode());
  for (const auto& [column, bounds] : logged) {
    if (bounds.min == found[column].min && bounds.max == found[column].max) continue;
    throw Damage(fmt::format("the log has wrong statistics for column {} of {}", Excerpt(column),
                             file.label()));
  }
}

/// Of the file's messages, each of which some commit must cover.
Tally CountMessages(const DataFile& file, const Positions& positions) {
  static const auto kSchema =
      arrow::schema({{kPartitionColumn, arrow::int32()}, {kOffsetColumn, arrow::int64()}});
  Tally tally;
  file.Read(file.all_groups(), kSchema, 1 << 16,
            [&](const std::shared_ptr<arrow::RecordBatch>& rows) {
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
                                         file.label(), offset, partitions->Value(row)));
              }
            });
  return tally;
}

void CheckFile(storage::Folder& folder, const delta::Add& entry, const arrow::Schema& schema,
               const Positions& positions) {
  const Facts facts = Facts::Of(entry).value();
  const auto file = DataFile::OpenWhole(folder, entry);
  if (CountMessages(*file, positions) != facts.tally)
    throw Damage(file->label() + " does not hold the messages that the log says");
  RequireDay(entry.path, facts.day);
  CheckBounds(*file, entry, schema);
}

/// Returns what is wrong, by path.
std::map<std::string, std::string> CheckFiles(storage::Folder& folder, const State& state,
                                              const Checked& checked, Job& job) {
  const arrow::Schema schema(delta::DecodeSchema(state.metadata.schema));
  std::vector<const delta::Add*> files;
  for (const delta::Add& file : state.files | std::views::values) {
    if (Facts::Of(file)) files.push_back(&file);
  }
  job.progress().total += checked.bytes;
  std::mutex mutex;
  std::map<std::string, std::string> faults;
  RunSideBySide(files.size(), job, [&](size_t i) {
    try {
      CheckFile(folder, *files[i], schema, checked.positions);
    } catch (const Damage& damage) {
      const std::scoped_lock lock(mutex);
      faults[files[i]->path] = damage.what();
    }
    job.progress().done += files[i]->size;
  });
  return faults;
}

/// A sealer has published it, and has yet to commit it.
void CheckOutput(storage::Folder& folder, const Plan& plan, int64_t bytes, const State& state,
                 Problems& problems) {
  try {
    const auto file = DataFile::OpenWhole(folder, {.path = plan.output, .size = bytes});
    if (CountMessages(*file, ReadPositions(state)) != plan.Without(file->left_out()).whole.tally)
      throw Damage(file->label() + " does not hold the messages of the files that it replaces");
  } catch (const Damage& damage) {
    problems.push_back(fmt::format("{}; delete it, and it is sealed again", damage.what()));
  }
}

/// What a reader of the glob would meet besides the table's files.
void CheckStrangers(storage::Folder& folder, delta::Log& log, Problems& problems) {
  const auto listed = folder.List(kClosedFolder, "");
  log.Refresh();
  std::map<std::string, Plan> plans;
  for (const Plan& plan : PendingPlans(log.state())) plans[plan.output] = plan;
  for (const auto& [path, bytes] : listed) {
    if (!path.ends_with(".parquet") || log.state().files.contains(path) || !folder.Size(path))
      continue;
    if (plans.contains(path)) {
      CheckOutput(folder, plans[path], bytes, log.state(), problems);
      continue;
    }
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
