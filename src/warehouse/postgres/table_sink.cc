#include "warehouse/postgres/table_sink.h"

namespace caravan::postgres {
namespace {

class ProjectingWriter final : public Writer {
 public:
  ProjectingWriter(std::unique_ptr<Writer> writer, const std::vector<size_t>& columns)
      : writer_(std::move(writer)), columns_(columns) {}

  void Write(const Batch& batch) override {
    if (columns_.size() >= batch.columns.size()) return writer_->Write(batch);
    Batch projected{.rows = batch.rows, .origin = batch.origin};
    for (const size_t column : columns_) projected.columns.push_back(batch.columns[column]);
    writer_->Write(projected);
  }
  void EndSlice() override { writer_->EndSlice(); }
  void Close() override { writer_->Close(); }

 private:
  std::unique_ptr<Writer> writer_;
  const std::vector<size_t>& columns_;
};

}  // namespace

TableSink::TableSink(std::string label, Route route, std::function<Loading()> start,
                     std::function<void(const Staged&)> finish)
    : label_(std::move(label)),
      route_(std::move(route)),
      start_(std::move(start)),
      finish_(std::move(finish)) {}

void TableSink::Start() {
  loading_ = start_();
  loading_.loader->Start();
}

std::unique_ptr<Writer> TableSink::OpenWriter() {
  return std::make_unique<ProjectingWriter>(loading_.loader->OpenWriter(), loading_.columns);
}

Staged TableSink::Finish() {
  const Staged staged = loading_.loader->Finish();
  loading_ = {};
  finish_(staged);
  return staged;
}

}  // namespace caravan::postgres
