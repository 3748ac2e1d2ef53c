#include "warehouse/postgres/router.h"

#include <algorithm>

namespace caravan::postgres {

bool CanRoute(const Definition::Distribution& distribution, std::span<const Column> columns) {
  return distribution.routable &&
         std::ranges::all_of(distribution.key, [&](const std::string& name) {
           const auto column = std::ranges::find(columns, name, &Column::name);
           // By its own type: an enum travels as text, but is not hashed as text.
           return column != columns.end() && !column->generated &&
                  FindColumnHash(column->type) != nullptr;
         });
}

Router::Router(const Load& load, Plan plan, Job& job)
    : plan_(std::move(plan)),
      conformer_(load.columns, pg::Conformer::Goal::kBaseType, job, load.hint),
      encoder_(pg::TypesOf(load.columns)),
      format_(load.as_text ? pg::CopyFormat::kText : pg::CopyFormat::kBinary),
      blocks_(plan_.parts) {
  for (const std::string& name : plan_.key) {
    const auto column = std::ranges::find(load.columns, name, &Column::name);
    key_.push_back({static_cast<size_t>(column - load.columns.begin()), pg::Type(column->type),
                    FindColumnHash(column->type)});
  }
}

void Router::Write(const Batch& batch) {
  const Batch conformed = conformer_.Conform(batch);
  if (format_ == pg::CopyFormat::kBinary &&
      encoder_.FormatFor(conformed) == pg::CopyFormat::kText) {
    SendAll();
    format_ = pg::CopyFormat::kText;
  }
  const std::string_view rows = encoder_.Encode(conformed, format_);
  rows_ += conformed.rows;
  if (key_.empty()) {
    blocks_.front() = rows;
    return Send(0);
  }

  HashKeys(conformed);
  size_t start = 0;
  for (size_t row = 0; row < hashes_.size(); ++row) {
    const size_t part = plan_.part_of(hashes_[row]);
    const size_t end = encoder_.row_ends()[row];
    std::string& block = blocks_[part];
    if (block.size() + (end - start) > plan_.block_bytes) {
      Send(part);
      block.reserve(plan_.block_bytes);
    }
    block += rows.substr(start, end - start);
    start = end;
  }
}

void Router::Close() {
  SendAll();
  plan_.close({.rows = rows_, .rejected = conformer_.rejected()});
}

void Router::HashKeys(const Batch& batch) {
  hashes_.assign(batch.rows, 0);
  for (const KeyColumn& column : key_) {
    key_cells_.Clear();
    column.type.ToBinary(*batch.columns[column.index], key_cells_);
    for (size_t row = 0; row < hashes_.size(); ++row) {
      const pg::Cell cell = key_cells_[row];
      hashes_[row] = CombineHash(hashes_[row], pg::IsNull(cell) ? 0 : column.hash(cell));
    }
  }
}

void Router::Send(size_t part) {
  std::string& block = blocks_[part];
  if (block.empty()) return;
  plan_.send(part, block, format_);
  block.clear();
  if (block.capacity() > 2 * plan_.block_bytes + kBatchBytes) {
    block.shrink_to_fit();  // After a huge row.
  }
}

void Router::SendAll() {
  for (size_t part = 0; part < blocks_.size(); ++part) Send(part);
}

}  // namespace caravan::postgres
