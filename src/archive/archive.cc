#include "archive/archive.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "archive/layout.h"
#include "archive/ledger.h"
#include "archive/properties.h"
#include "core/names.h"
#include "delta/log.h"
#include "delta/schema.h"

namespace caravan::archive {
namespace {

using delta::Commit;
using delta::State;

void RequireFormat(const State& state, const std::string& label) {
  const std::string format = state.property(kFormatProperty);
  if (format.empty())
    throw Error(fmt::format("{} is a Delta table, but not an archive that Caravan made", label),
                "read it with a program that follows its log");
  if (format == std::to_string(kFormat)) return;
  throw Error(fmt::format("{} is an archive of format {}, and this Caravan knows only format {}",
                          label, Excerpt(format), kFormat),
              "use a newer Caravan");
}

std::string WithDay(arrow::FieldVector columns) {
  columns.push_back(arrow::field(kDayColumn, arrow::date32()));
  return delta::EncodeSchema(columns);
}

arrow::FieldVector ColumnsOf(const State& state) {
  arrow::FieldVector columns = delta::DecodeSchema(state.metadata.schema);
  std::erase_if(columns, [](const auto& column) { return column->name() == kDayColumn; });
  return columns;
}

Commit FirstCommit(const Settings& settings, const arrow::FieldVector& columns) {
  const std::string id = RandomId() + RandomId();
  delta::Metadata metadata{
      .id = fmt::format("{}-{}-4{}-8{}-{}", id.substr(0, 8), id.substr(8, 4), id.substr(13, 3),
                        id.substr(17, 3), id.substr(20)),
      .schema = WithDay(columns),
      .partition_columns = {kDayColumn},
      // With a commit every few seconds, Delta's usual weeks would mean millions of files.
      .configuration = {{kFormatProperty, std::to_string(kFormat)},
                        {delta::kCheckpointInterval, "50"},
                        {delta::kLogRetention, "interval 6 hours"},
                        {delta::kFileRetention, "interval 6 hours"}},
      .created = delta::ToMillis(Now())};
  WriteSettings(settings, metadata.configuration);
  return {.id = RandomId(),
          .operation = "CREATE TABLE",
          .protocol = delta::Protocol(),
          .metadata = std::move(metadata)};
}

}  // namespace

Archive::Archive(storage::Folder& folder, std::unique_ptr<delta::Log> log)
    : folder_(folder), log_(std::move(log)) {
  RequireFormat(log_->state(), folder_.label());
}

Archive::~Archive() = default;

bool Archive::IsAt(storage::Folder& folder) { return delta::HasLog(folder); }

std::unique_ptr<Archive> Archive::Open(storage::Folder& folder) {
  auto log = std::make_unique<delta::Log>(folder);
  if (log->state().version < 0) return nullptr;
  return std::unique_ptr<Archive>(new Archive(folder, std::move(log)));
}

std::unique_ptr<Archive> Archive::Require(storage::Folder& folder) {
  if (auto archive = Open(folder)) return archive;
  throw Error(fmt::format("there is no archive at {}", folder.label()));
}

std::unique_ptr<Archive> Archive::OpenToWrite(storage::Folder& folder, const Settings& settings,
                                              const arrow::FieldVector& columns) {
  auto log = std::make_unique<delta::Log>(folder);
  if (log->state().version < 0) {
    const auto strangers = folder.List("", "");
    log->Refresh();  // They may be those of a process that was quicker.
    if (log->state().version < 0 && !strangers.empty()) {
      throw Error(fmt::format("{} is not an archive, and not empty: it has {}", folder.label(),
                              Excerpt(strangers.front().name)),
                  "name a new or empty folder");
    }
    if (log->state().version < 0) log->TryAppend(FirstCommit(settings, columns));
  }
  std::unique_ptr<Archive> archive(new Archive(folder, std::move(log)));
  archive->Update([&](const State& state) -> std::optional<Commit> {
    const Settings stored = ReadSettings(state.metadata.configuration);
    const Settings adopted = Adopt(stored, settings, folder.label());
    if (adopted == stored) return std::nullopt;
    delta::Metadata metadata = state.metadata;
    WriteSettings(adopted, metadata.configuration);
    return Commit{.operation = "SET TBLPROPERTIES", .metadata = std::move(metadata)};
  });
  return archive;
}

void Archive::RequireCompatible(const Settings& wanted) const {
  Adopt(settings(), wanted, folder_.label());
}

void Archive::Refresh() {
  Update([](const State&) { return std::nullopt; });
}

void Archive::Inspect(const std::function<void(const State&)>& look) const {
  const std::scoped_lock lock(mutex_);
  look(log_->state());
}

bool Archive::Update(const std::function<std::optional<Commit>(const State&)>& change) {
  const std::scoped_lock lock(mutex_);
  log_->Refresh();
  while (true) {
    RequireFormat(log_->state(), folder_.label());
    auto commit = change(log_->state());
    if (!commit) return false;
    if (commit->id.empty()) commit->id = RandomId();
    if (log_->TryAppend(std::move(*commit))) return true;
  }
}

Settings Archive::settings() const {
  const std::scoped_lock lock(mutex_);
  return ReadSettings(log_->state().metadata.configuration);
}

Positions Archive::positions() const {
  const std::scoped_lock lock(mutex_);
  return ReadPositions(log_->state());
}

std::shared_ptr<arrow::Schema> Archive::schema() const {
  const std::scoped_lock lock(mutex_);
  if (!schema_ || schema_text_ != log_->state().metadata.schema) {
    schema_ = arrow::schema(ColumnsOf(log_->state()));
    schema_text_ = log_->state().metadata.schema;
  }
  return schema_;
}

std::shared_ptr<arrow::Schema> Archive::AddColumns(const arrow::FieldVector& columns, int most) {
  Update([&](const State& state) -> std::optional<Commit> {
    arrow::FieldVector all = ColumnsOf(state);
    const size_t before = all.size();
    std::set<std::string> names;
    for (const auto& column : all) names.insert(ToLower(column->name()));
    for (const auto& column : columns) {
      if (std::ssize(all) < most && names.insert(ToLower(column->name())).second)
        all.push_back(column);
    }
    if (all.size() == before) return std::nullopt;
    delta::Metadata metadata = state.metadata;
    metadata.schema = WithDay(std::move(all));
    return Commit{.operation = "ADD COLUMNS", .metadata = std::move(metadata)};
  });
  return schema();
}

void Archive::Upload(FreshFile& file) {
  Time stamp = Now();
  // Else a process whose clock is far behind could never deliver.
  Inspect([&](const State& state) {
    stamp = std::max(stamp, delta::FromMillis(state.txn(kSweptBefore)));
  });
  file.entry.path = FreshPath(Facts::Of(file.entry).value().day, stamp);
  const auto output = folder_.Write(file.entry.path);
  output->Write(file.bytes);
  output->Close();
}

Receipt Archive::Deliver(Delivery& delivery) {
  if (delivery.id.empty()) delivery.id = RandomId();
  folder_.Flush();
  const auto has_landed = [&](const State& state) {
    if (!delivery.tried || *delivery.tried > state.version) return false;
    const auto commit = log_->Read(*delivery.tried);
    if (!commit || commit->id != delivery.id) return false;
    // One that is not in the table's history took a number that a clean-up had freed.
    const Positions positions = ReadPositions(state);
    const auto is_covered = [&](const Advance& advance) {
      return positions.contains(advance.partition) &&
             positions.at(advance.partition).next >= advance.to;
    };
    return (*delivery.tried == state.version || log_->Read(*delivery.tried + 1)) &&
           std::ranges::all_of(delivery.advances, is_covered);
  };
  Receipt receipt;
  Update([&](const State& state) -> std::optional<Commit> {
    if (has_landed(state)) return std::nullopt;
    Commit commit{.id = delivery.id, .operation = "STREAMING UPDATE", .adds = delivery.files};
    for (const Advance& advance : delivery.advances) {
      if (!Record(advance, state, commit)) receipt.fenced.push_back(advance.partition);
    }
    Tally tally;
    for (const delta::Add& file : delivery.files) {
      tally += Facts::Of(file).value().tally;
      receipt.swept |= StampOf(file.path).value() < delta::FromMillis(state.txn(kSweptBefore));
    }
    if (!receipt.committed()) return std::nullopt;
    Credit(Account::kArchived, tally, state, commit);
    delivery.tried = state.version + 1;
    return commit;
  });
  return receipt;
}

}  // namespace caravan::archive
