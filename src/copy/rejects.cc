#include "copy/rejects.h"

#include <fmt/format.h>

#include <array>

#include "core/error.h"
#include "files/write/destination.h"
#include "pg/render.h"

namespace caravan::copy {

RejectsFile::RejectsFile(const std::string& path, std::optional<int64_t> most, Job& job)
    : most_(most),
      job_(job),
      own_job_({.memory = 0}),
      table_{.name = {"", "rejects"}, .ordered = true} {
  for (const char* name : {"file", "line", "column", "value", "error", "record"}) {
    table_.columns.push_back(
        pg::Type(name == std::string_view("line") ? "bigint" : "text").MakeColumn(name));
  }
  const files::FileKind kind =
      files::FileKind::OfPath(path).value_or(files::FileKind{files::Format::kCsv});
  destination_ = files::OpenDestination(path, {.kind = kind, .mode = Mode::kReplace}, own_job_);
  sink_ = destination_->OpenSink(table_);
}

void RejectsFile::Start() {
  sink_->Start();
  writer_ = sink_->OpenWriter();
  writer_->BeginSlice(0);
  job_.KeepRejects([this](const BadRow& row) { Add(row); });
}

void RejectsFile::Publish() {
  Flush();
  writer_->EndSlice();
  writer_->Close();
  writer_.reset();
  sink_->Finish();
  destination_->Publish();
}

void RejectsFile::Add(const BadRow& row) {
  if (most_ && ++count_ > *most_) {
    throw Error(fmt::format("more than {} row{} bad; the last was {}", *most_,
                            most_ == 1 ? " is" : "s are", Describe(row)),
                row.hint.empty() ? "mend the input, or raise --max-rejects" : row.hint);
  }
  pending_.push_back(row);
  pending_bytes_ += std::ssize(row.record) + std::ssize(row.reason);
  if (pending_bytes_ > kBatchBytes) Flush();
}

void RejectsFile::Flush() {
  if (pending_.empty()) return;
  std::array<pg::Cells, 6> columns;
  for (const BadRow& row : pending_) {
    auto& [file, line, column, value, error, record] = columns;
    file.Add(row.place);
    row.unit.empty() ? line.Add(pg::kNull) : line.AddCopy(std::to_string(row.number));
    column.Add(row.column.empty() ? pg::kNull : row.column);
    value.Add(row.value ? *row.value : pg::kNull);
    error.Add(row.reason);
    record.Add(row.record);
  }
  Batch batch{.rows = std::ssize(pending_), .origin = {"the rejects"}};
  for (const pg::Cells& cells : columns) batch.columns.push_back(pg::TextArray(cells.span()));
  writer_->Write(batch);
  pending_.clear();
  pending_bytes_ = 0;
}

}  // namespace caravan::copy
