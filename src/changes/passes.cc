#include "changes/passes.h"

#include <mutex>
#include <numeric>
#include <utility>

#include "core/pump.h"
#include "pg/render.h"

namespace caravan::changes {
namespace {

class MappedSource final : public Source {
 public:
  MappedSource(std::unique_ptr<Source> inner, Table table, std::function<Batch(const Batch&)> map)
      : inner_(std::move(inner)), table_(std::move(table)), map_(std::move(map)) {}

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return table_.name.label(); }
  [[nodiscard]] int64_t weight() const override { return inner_->weight(); }
  int64_t Finish() override { return inner_->Finish(); }

  std::optional<Slice> NextSlice() override {
    std::optional<Slice> slice = inner_->NextSlice();
    if (!slice) return slice;
    return Slice{slice->weight, [this, read = std::move(slice->read)](const BatchHandler& handle) {
                   read([&](const Batch& batch) {
                     if (const Batch mapped = map_(batch); mapped.rows > 0) handle(mapped);
                   });
                 }};
  }

 private:
  std::unique_ptr<Source> inner_;
  Table table_;
  std::function<Batch(const Batch&)> map_;
};

}  // namespace

void ReadAll(Source& source, const BatchHandler& handle) {
  while (const auto slice = source.NextSlice()) slice->read(handle);
  source.Finish();
}

void ReadSideBySide(Source& source, Job& job, const BatchHandler& handle) {
  std::mutex mutex;
  bool open = true;
  const auto next = [&]() -> std::optional<Slice> {
    const std::scoped_lock lock(mutex);
    if (!std::exchange(open, false)) return std::nullopt;
    std::optional<Slice> slice = source.NextSlice();
    open = slice.has_value();
    return slice;
  };
  constexpr int64_t kWorthThreads = 1 << 20;
  RunSideBySide(source.weight() < kWorthThreads ? 1 : job.limits().jobs, job, [&](size_t) {
    while (const auto slice = next()) slice->read(handle);
  });
  source.Finish();
}

std::unique_ptr<Source> MapBatches(std::unique_ptr<Source> source, Table table,
                                   std::function<Batch(const Batch&)> map) {
  return std::make_unique<MappedSource>(std::move(source), std::move(table), std::move(map));
}

TextRows::TextRows(const Batch& batch, const std::vector<size_t>& columns)
    : columns_(columns.size()), row_(columns.size()) {
  for (size_t i = 0; i < columns.size(); ++i) pg::ToText(*batch.columns[columns[i]], columns_[i]);
}

TextRows::TextRows(const Batch& batch) : TextRows(batch, FirstPlaces(batch.columns.size())) {}

std::span<pg::Cell> TextRows::operator[](int64_t row) {
  for (size_t i = 0; i < row_.size(); ++i) row_[i] = columns_[i][row];
  return row_;
}

std::vector<size_t> FirstPlaces(size_t count) {
  std::vector<size_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

}  // namespace caravan::changes
