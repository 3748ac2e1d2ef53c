#include "core/pump.h"

#include <gtest/gtest.h>

#include <set>

#include "core/error.h"

namespace caravan {
namespace {

/// Slices of one batch each, whose first row tells the slice's number.
class CountingSource final : public Source {
 public:
  CountingSource(int64_t slices, int64_t failing) : slices_(slices), failing_(failing) {}

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return "source"; }
  [[nodiscard]] int64_t weight() const override { return slices_; }

  std::optional<Slice> NextSlice() override {
    if (next_ == slices_) return std::nullopt;
    return Slice{1, [this, number = next_++](const BatchHandler& handle) {
                   if (number == failing_) throw Error("the disk is on fire");
                   handle({.rows = 10, .origin = {.first = number}});
                 }};
  }

 private:
  Table table_;
  int64_t slices_;
  int64_t failing_;
  int64_t next_ = 0;
};

struct Record {
  std::mutex mutex;
  std::multiset<int64_t> slices;
  int starts = 0;
  int finishes = 0;
  int64_t dropped_rows = 0;
};

class RecordingSink final : public Sink {
 public:
  explicit RecordingSink(Record& record) : record_(record) {}

  [[nodiscard]] std::string label() const override { return "sink"; }
  void Start() override { ++record_.starts; }
  std::unique_ptr<Writer> OpenWriter() override {
    return std::make_unique<RecordingWriter>(record_);
  }
  Staged Finish() override {
    ++record_.finishes;
    return {.rows = 10 * std::ssize(record_.slices) - record_.dropped_rows};
  }

 private:
  class RecordingWriter final : public Writer {
   public:
    explicit RecordingWriter(Record& record) : record_(record) {}
    void BeginSlice(int64_t number) override { number_ = number; }
    void Write(const Batch& batch) override {
      EXPECT_EQ(batch.origin.first, number_);
      const std::scoped_lock lock(record_.mutex);
      record_.slices.insert(number_);
    }

   private:
    Record& record_;
    int64_t number_ = -1;
  };

  Record& record_;
};

Transfer MakeTransfer(Record& record, int64_t slices, int64_t failing = -1) {
  return {std::make_shared<CountingSource>(slices, failing),
          std::make_unique<RecordingSink>(record)};
}

TEST(Pump, MovesEachSliceOfEachTableOnce) {
  std::vector<Record> records(40);
  std::vector<Transfer> transfers;
  transfers.reserve(records.size());
  for (int64_t i = 0; i < std::ssize(records); ++i) {
    transfers.push_back(MakeTransfer(records[i], i * i));
  }
  Job job({.jobs = 5});
  Pump(transfers, job);
  for (int64_t i = 0; i < std::ssize(records); ++i) {
    EXPECT_EQ(std::set(records[i].slices.begin(), records[i].slices.end()).size(), i * i);
    EXPECT_EQ(transfers[i].staged.rows, 10 * i * i);
    EXPECT_EQ(records[i].starts, 1);
    EXPECT_EQ(records[i].finishes, 1);
  }
  EXPECT_EQ(job.progress().done, job.progress().total);
}

TEST(Pump, ReportsTheFirstErrorAndNeverFinishesThatSink) {
  Record record;
  std::array transfers{MakeTransfer(record, 100000, 50)};
  Job job({.jobs = 4});
  try {
    Pump(transfers, job);
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "the disk is on fire");
  }
  EXPECT_EQ(record.finishes, 0);
}

TEST(Pump, FailsIfTheSinkTookFewerRowsThanWereRead) {
  Record record{.dropped_rows = 1};
  std::array transfers{MakeTransfer(record, 3)};
  Job job;
  EXPECT_THROW(Pump(transfers, job), Error);
}

}  // namespace
}  // namespace caravan
