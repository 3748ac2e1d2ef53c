#include "changes/spill.h"

#include <arrow/buffer.h>
#include <unistd.h>

#include <algorithm>

#include "core/batch.h"

namespace caravan::changes {
namespace {

constexpr size_t kBuckets = 128;

/// What a record starts with. Only this process ever reads it.
struct Header {
  int64_t change;
  int64_t level;
  uint64_t row;
  uint64_t key;
  uint32_t donor;
  uint32_t has_absent;
};

void Serialise(const Record& record, std::string& out) {
  // A keyless row is its own key.
  const std::string_view row = record.row.data() == record.key.data() ? "" : record.row;
  const Header header{record.change,
                      record.level,
                      row.size(),
                      record.key.size(),
                      static_cast<uint32_t>(record.donor.size()),
                      record.has_absent ? 1U : 0U};
  out.append(reinterpret_cast<const char*>(&header), sizeof header);
  out.append(record.key).append(row).append(record.donor);
}

/// Takes the first record off `bytes`.
Record Deserialise(std::string_view& bytes) {
  const auto take = [&bytes](size_t size) {
    return std::exchange(bytes, bytes.substr(size)).substr(0, size);
  };
  Header header{};
  std::memcpy(&header, take(sizeof header).data(), sizeof header);
  const std::string_view key = take(header.key);
  return {key,
          header.row == 0 ? key : take(header.row),
          take(header.donor),
          header.change,
          header.level,
          header.has_absent != 0};
}

}  // namespace

void SpillingNet::Add(const Record& record) {
  net_.Add(record);
  if (held() > memory_) Spill();
}

void SpillingNet::AddTogether(std::span<const Record> records) {
  net_.AddTogether(records);
  if (held() > memory_) Spill();
}

void SpillingNet::Spill() {
  if (net_.empty()) return;
  if (!file_) {
    const auto folder = storage::fs::temp_directory_path();
    file_ = storage::Descriptor::Open(folder, O_RDWR | O_TMPFILE);
    if (!file_) storage::Fail("make a temporary file in", folder);
    buckets_.resize(kBuckets);
  }
  ++spills_;
  std::vector<std::vector<Record>> sorted(kBuckets);
  std::vector<pg::Cell> cells;
  std::string donor;
  net_.ForEach(false, [&](Record record) {
    if (rules_.mode == ChangeSet::Mode::kUniqueKey) record.level = spills_;
    sorted[HashOf(record.key, depth_ + 1) % kBuckets].push_back(record);
    has_absent_ |= record.has_absent;
    if (record.donor.empty()) return;
    Unpack(record.donor, cells);
    rules_.keys.Make(cells, donor);
    linked_.insert({HashOf(record.key), HashOf(donor)});
  });
  for (size_t i = 0; i < kBuckets; ++i) Write(buckets_[i], sorted[i]);
  net_.Clear();
}

void SpillingNet::Write(Bucket& bucket, std::span<const Record> records) {
  std::string bytes;
  for (const Record& record : records) {
    if (!bucket.first_key) bucket.first_key = record.key.substr(0, kBatchBytes / kBuckets);
    bucket.has_other_keys |= bucket.first_key != record.key;
    bucket.top_level = std::max(bucket.top_level, record.level);
    Serialise(record, bytes);
    if (std::ssize(bytes) < kBatchBytes && &record != &records.back()) continue;
    storage::WriteAll(file_, {std::make_shared<arrow::Buffer>(bytes)}, "a temporary file",
                      job_.stop_token());
    bucket.extents.emplace_back(written_, bytes.size());
    written_ += std::ssize(bytes);
    bytes.clear();
  }
}

void SpillingNet::Read(const Bucket& bucket, const RecordHandler& handle) const {
  std::string bytes;
  for (const auto& [offset, size] : bucket.extents) {
    job_.ThrowIfCancelled();
    bytes.resize(size);
    for (int64_t got = 0; got < size;) {
      const ssize_t more = pread(file_.number(), &bytes[got], size - got, offset + got);
      if (more <= 0) storage::Fail("read", "a temporary file");
      got += more;
    }
    for (std::string_view rest = bytes; !rest.empty();) handle(Deserialise(rest));
  }
}

void SpillingNet::Clear() {
  net_.Clear();
  file_ = storage::Descriptor();
  written_ = 0;
  buckets_.clear();
  has_absent_ = false;
  linked_.clear();
}

void SpillingNet::Close(ChangeSet& set) {
  if (!buckets_.empty()) Spill();
  set.has_absent = has_absent_;
  set.has_moves = !linked_.empty();
  set.only_adds = buckets_.empty();
  net_.ForEach(true, [&](const Record& record) {
    set.has_absent |= record.has_absent;
    set.has_moves |= !record.donor.empty();
    set.only_adds &= !record.has_absent && record.change == static_cast<int64_t>(Action::kInsert);
  });
}

void SpillingNet::ForEach(const RecordHandler& handle) const {
  // Rows that are each larger than the memory would be sorted again for ever.
  constexpr int kDeepest = 4;
  net_.ForEach(true, handle);
  std::vector<std::string> linked;
  for (const Bucket& bucket : buckets_) {
    if (rules_.mode == ChangeSet::Mode::kKeyGroup && !bucket.has_other_keys) {
      Read(bucket, [&](const Record& record) {
        if (record.level == bucket.top_level) handle(record);
      });
      continue;
    }
    SpillingNet part(rules_, depth_ < kDeepest ? memory_ : INT64_MAX, job_, depth_ + 1);
    Read(bucket, [&](const Record& record) {
      const bool is_linked = !linked_.empty() && linked_.contains(HashOf(record.key));
      is_linked ? Serialise(record, linked.emplace_back()) : part.Add(record);
    });
    if (!part.buckets_.empty()) part.Spill();
    part.ForEach(handle);
  }
  if (!linked.empty()) FoldLinked(linked, handle);
}

void SpillingNet::FoldLinked(const std::vector<std::string>& linked,
                             const RecordHandler& handle) const {
  std::vector<std::vector<Record>> by_spill(spills_ + 1);
  for (std::string_view bytes : linked) {
    const Record record = Deserialise(bytes);
    by_spill[record.level].push_back(record);
  }
  Net net(rules_);
  for (const auto& records : by_spill) net.AddTogether(records);
  net.ForEach(true, handle);
}

}  // namespace caravan::changes
