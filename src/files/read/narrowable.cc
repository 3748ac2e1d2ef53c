#include "files/read/narrowable.h"

namespace caravan::files {
namespace {

class Projection final : public Narrowable {
 public:
  explicit Projection(std::unique_ptr<Source> source)
      : source_(std::move(source)), table_(source_->table()) {}

  void Narrow(const std::vector<std::string>& columns, Pruner /*pruner*/) override {
    table_ = table_.Select(columns);
  }

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return source_->label(); }
  [[nodiscard]] int64_t weight() const override { return source_->weight(); }
  [[nodiscard]] Route route() const override { return source_->route(); }
  int64_t Finish() override { return source_->Finish(); }

  std::optional<Slice> NextSlice() override {
    auto slice = source_->NextSlice();
    if (!slice) return std::nullopt;
    return Slice{slice->weight, [this, read = std::move(slice->read)](const BatchHandler& handle) {
                   read([&](const Batch& batch) { handle(Project(batch)); });
                 }};
  }

 private:
  [[nodiscard]] Batch Project(const Batch& batch) const {
    Batch narrow{.rows = batch.rows, .origin = batch.origin};
    for (const Column& column : table_.columns) {
      narrow.columns.push_back(batch.columns[source_->table().Require(column.name)]);
    }
    return narrow;
  }

  std::unique_ptr<Source> source_;
  Table table_;
};

}  // namespace

std::unique_ptr<Narrowable> MakeNarrowable(std::unique_ptr<Source> source) {
  return std::make_unique<Projection>(std::move(source));
}

}  // namespace caravan::files
