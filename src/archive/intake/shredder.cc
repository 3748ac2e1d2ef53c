#include "archive/intake/shredder.h"

#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>

#include <algorithm>

#include "archive/intake/column.h"
#include "archive/intake/tape.h"
#include "archive/intake/values.h"

namespace caravan::archive::intake {
namespace {

using Kind = Member::Kind;

constexpr size_t kBatchRows = 2048;

/// Makes batches of one layout.
class Shredder {
 public:
  Shredder(std::shared_ptr<const Layout> layout, const Shredding& how, Counts& counts)
      : layout_(std::move(layout)),
        nodes_(layout_->nodes()),
        how_(how),
        counts_(counts),
        guesses_(nodes_.size()),
        string_bytes_(layout_->schema()->num_fields()) {}

  [[nodiscard]] const Layout& layout() const { return *layout_; }

  /// A row for each record; but past the first `surveyed`, it stops before one with a new field.
  std::shared_ptr<arrow::RecordBatch> Take(std::span<const Record> records, size_t surveyed) {
    const auto& schema = layout_->schema();
    columns_.clear();
    columns_.reserve(schema->num_fields());
    for (const auto& field : schema->fields()) {
      columns_.emplace_back(field->type(), records.size(), string_bytes_[columns_.size()] * 9 / 8);
    }
    for (row_ = 0; row_ < std::ssize(records); ++row_) {
      if (!AddRow(records[row_], std::cmp_greater_equal(row_, surveyed))) break;
    }
    arrow::ArrayVector arrays;
    for (SparseColumn& column : columns_) {
      string_bytes_[arrays.size()] = column.string_bytes();
      arrays.push_back(column.Finish(row_));
    }
    return arrow::RecordBatch::Make(schema, row_, std::move(arrays));
  }

 private:
  /// Messages mostly repeat their order of keys, which saves looking each one up.
  struct Guess {
    int first_child = 0;
    int next_sibling = 0;
  };

  bool AddRow(const Record& record, bool stop_at_new_field) {
    const bool is_parsed = !how_.raw && record.value && tape_.Parse(*record.value);
    rest_ = "{";
    if (is_parsed) {
      if (!Locate(tape_.members(), 0) && stop_at_new_field) return false;
      Place(tape_.members());
    } else if (record.value) {
      columns_[kRaw].Set(row_, *record.value);
      if (!how_.raw) ++counts_.unparsed;
    }
    columns_[kTopic].Set(row_, std::string_view(how_.topic));
    columns_[kPartition].Set(row_, int32_t{record.partition});
    columns_[kOffset].Set(row_, record.offset);
    columns_[kTombstone].Set(row_, !record.value);
    if (record.key) columns_[kKey].Set(row_, *record.key);
    if (record.headers) columns_[kHeaders].Set(row_, *record.headers);
    if (const auto time = KafkaTime(record.timestamp)) {
      columns_[kTimestamp].Set(row_, *time);
    } else if (record.timestamp != -1) {
      AppendKey("_kafka_timestamp") += std::to_string(record.timestamp);
    }
    if (rest_.size() > 1) {
      columns_[kRest].Set(row_, std::string_view(rest_ += '}'));
      ++counts_.with_rest;
    }
    return true;
  }

  /// Finds each member's node, or 0. Returns false if some value has none.
  bool Locate(Members members, int parent) {
    if (parent == 0) {
      first_ = members.data();
      if (located_.size() < members.size()) located_.resize(members.size());
    }
    bool is_known = true;
    int* guess = &guesses_[parent].first_child;
    for (size_t i = 0; i < members.size(); i += members[i].size) {
      const Member& member = members[i];
      int node = *guess;
      if (node == 0 || nodes_[node].key != member.key) {
        const auto found = nodes_[parent].children.find(member.key);
        node = found == nodes_[parent].children.end() ? 0 : found->second;
      }
      if (member.has_broken_key) node = 0;
      located_[&member - first_] = node;
      if (node == 0) {
        is_known &= member.kind == Kind::kNull;
        continue;
      }
      *std::exchange(guess, &guesses_[node].next_sibling) = node;
      if (IsOpened(member, node))
        is_known &= Locate(member.within(), node) || nodes_[node].column >= 0;
    }
    return is_known;
  }

  [[nodiscard]] bool IsOpened(const Member& member, int node) const {
    return member.size > 1 && node != 0 && !nodes_[node].children.empty();
  }

  void Place(Members members) {
    for (size_t i = 0; i < members.size(); i += members[i].size) {
      const Member& member = members[i];
      const int index = located_[&member - first_];
      const Layout::Node& node = nodes_[index];
      const bool is_repeat = node.column >= 0 && columns_[node.column].has(row_);
      if (member.kind == Kind::kNull && !is_repeat) continue;
      const bool is_placed =
          node.column >= 0 && !is_repeat && Fill(columns_[node.column], node.form, member);
      if (IsOpened(member, index)) {
        const size_t before = rest_.size();
        const size_t opened = (AppendKey(member.json_key) += '{').size();
        Place(member.within());
        if (is_placed || rest_.size() == opened) {
          rest_.resize(before);
        } else {
          rest_ += '}';
        }
      } else if (!is_placed) {
        AppendKey(member.json_key) += member.json;
      }
    }
  }

  bool Fill(SparseColumn& column, Form form, const Member& member) const {
    const auto set = [&](const auto& value) {
      if (value) column.Set(row_, *value);
      return value.has_value();
    };
    switch (form) {
      case Form::kText:
        return member.kind == Kind::kString && set(std::optional(member.text));
      case Form::kJson:
        return set(std::optional(member.json));
      case Form::kBool:
        return member.kind == Kind::kBool && set(std::optional(member.json.front() == 't'));
      case Form::kInteger:
        return set(AsInteger(member));
      case Form::kDouble:
        return set(AsDouble(member));
      case Form::kDecimal:
        return set(AsDecimal(member, static_cast<const arrow::Decimal128Type&>(column.type())));
      case Form::kDate:
        return set(AsDate(member));
      case Form::kTimestamp:
        return set(AsTimestamp(member, /*needs_zone=*/false));
    }
    return false;
  }

  std::string& AppendKey(std::string_view json_key) {
    return rest_.append(rest_.back() == '{' ? "\"" : ",\"").append(json_key).append("\":");
  }

  std::shared_ptr<const Layout> layout_;
  const std::vector<Layout::Node>& nodes_;
  const Shredding& how_;
  Counts& counts_;
  Tape tape_;
  std::vector<Guess> guesses_;         // By node.
  std::vector<int64_t> string_bytes_;  // By column, in the last batch.
  const Member* first_ = nullptr;
  std::vector<int> located_;  // By member.
  std::vector<SparseColumn> columns_;
  int64_t row_ = 0;
  std::string rest_;
};

/// Gives the batch the columns that were added after it was made.
void Widen(std::shared_ptr<arrow::RecordBatch>& batch,
           const std::shared_ptr<arrow::Schema>& schema) {
  arrow::ArrayVector arrays = batch->columns();
  for (int i = batch->num_columns(); i < schema->num_fields(); ++i) {
    arrays.push_back(Unwrap(arrow::MakeArrayOfNull(schema->field(i)->type(), batch->num_rows())));
  }
  batch = arrow::RecordBatch::Make(schema, batch->num_rows(), std::move(arrays));
}

}  // namespace

Counts Shred(std::span<const Record> records, const Shredding& how, Surveyor& surveyor,
             const std::function<void(const arrow::RecordBatchVector&)>& emit) {
  Counts counts{.rows = std::ssize(records)};
  auto shredder = std::make_unique<Shredder>(surveyor.layout(), how, counts);
  arrow::RecordBatchVector batches;
  int64_t bytes = 0;
  size_t surveyed = 0;  // Of the records that are left.
  while (!records.empty()) {
    if (!surveyor.has_room(shredder->layout())) surveyed = records.size();
    const size_t wanted = std::min(records.size(), kBatchRows);
    const auto batch = shredder->Take(records.first(wanted), surveyed);
    const auto taken = static_cast<size_t>(batch->num_rows());
    records = records.subspan(taken);
    surveyed -= std::min(surveyed, taken);
    if (taken > 0) {
      batches.push_back(batch);
      bytes += arrow::util::TotalBufferSize(*batch);
    }
    if (taken < wanted) {
      surveyed = std::min(records.size(), Surveyor::kSample);
      shredder = std::make_unique<Shredder>(surveyor.Extend(records.first(surveyed)), how, counts);
    }
    if (records.empty() || bytes >= how.file_bytes) {
      for (auto& each : batches) Widen(each, shredder->layout().schema());
      emit(std::exchange(batches, {}));
      bytes = 0;
    }
  }
  return counts;
}

}  // namespace caravan::archive::intake
