#include <algorithm>
#include <array>
#include <mutex>

#include "copy/canonical.h"
#include "copy/digest.h"
#include "core/pump.h"
#include "pg/render.h"

namespace caravan::copy {
namespace {

constexpr uint64_t kHashMask = (uint64_t{1} << kHashBits) - 1;

/// Adds a cell to a row's hash, so that every bit and the order of the cells matter.
uint64_t Mix(uint64_t hash, uint64_t cell) {
  hash = (hash ^ cell) + 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
  return hash ^ hash >> 31;
}

/// Hands each batch to a function, on the pump's threads.
class HandlerSink final : public Sink {
 public:
  explicit HandlerSink(BatchHandler handle) : handle_(std::move(handle)) {}

  [[nodiscard]] std::string label() const override { return "the comparison"; }
  std::unique_ptr<Writer> OpenWriter() override { return std::make_unique<HandlerWriter>(*this); }
  Staged Finish() override { return {.rows = rows_}; }

 private:
  class HandlerWriter final : public Writer {
   public:
    explicit HandlerWriter(HandlerSink& sink) : sink_(sink) {}
    void Write(const Batch& batch) override {
      sink_.handle_(batch);
      sink_.rows_ += batch.rows;
    }

   private:
    HandlerSink& sink_;
  };

  BatchHandler handle_;
  std::atomic<int64_t> rows_ = 0;
};

class LocalDigest final : public Digest {
 public:
  LocalDigest(std::function<std::shared_ptr<Source>()> open, Shape shape, Job& job)
      : open_(std::move(open)),
        shape_(std::move(shape)),
        types_(shape_.types.begin(), shape_.types.end()),
        job_(job) {}

  std::map<int64_t, Tally> Buckets(const Scope& scope, int bits) override {
    std::map<int64_t, Tally> buckets;
    Visit(scope, [&](const Hashed& hashed, int64_t row) {
      Tally& tally = buckets[LowBits(hashed.keys[row], bits)];
      ++tally.rows;
      tally.sum += hashed.rows[row];
    });
    return buckets;
  }

  std::vector<HashedRow> Rows(const Scope& scope, int64_t most) override {
    std::vector<HashedRow> rows;
    Visit(scope, [&](const Hashed& hashed, int64_t row) {
      if (std::ssize(rows) == most) return;
      HashedRow& kept =
          rows.emplace_back(hashed.keys[row] & kHashMask, hashed.rows[row] & kHashMask);
      for (size_t i = 0; i < types_.size(); ++i) {
        kept.cells.push_back(pg::TextOf(*hashed.batch.columns[shape_.columns[i]], row));
        kept.cell_hashes.push_back(hashed.cells[i][row]);
      }
    });
    return rows;
  }

 private:
  struct Hashed {
    const Batch& batch;
    std::vector<std::vector<uint64_t>> cells;
    std::vector<uint64_t> keys;
    std::vector<uint64_t> rows;
  };

  static int64_t LowBits(uint64_t hash, int bits) {
    return static_cast<int64_t>(hash & ((uint64_t{1} << bits) - 1));
  }

  [[nodiscard]] Hashed Hash(const Batch& batch) const {
    Hashed hashed{batch, {}, std::vector<uint64_t>(batch.rows), std::vector<uint64_t>(batch.rows)};
    for (size_t i = 0; i < types_.size(); ++i) {
      hashed.cells.push_back(HashValues(batch.columns[shape_.columns[i]], types_[i]));
      std::ranges::transform(hashed.rows, hashed.cells[i], hashed.rows.begin(), Mix);
    }
    for (const size_t i : shape_.key) {
      std::ranges::transform(hashed.keys, hashed.cells[i], hashed.keys.begin(), Mix);
    }
    return hashed;
  }

  /// One pass. Calls `visit(hashed, row)` for each row in scope, one call at a time.
  template <typename VisitRow>
  void Visit(const Scope& scope, VisitRow visit) {
    std::mutex mutex;
    const auto handle = [&](const Batch& batch) {
      const Hashed hashed = Hash(batch);
      const std::scoped_lock lock(mutex);
      for (int64_t row = 0; row < batch.rows; ++row) {
        if (std::ranges::count(scope.buckets, LowBits(hashed.keys[row], scope.bits)) > 0) {
          visit(hashed, row);
        }
      }
    };
    std::array transfers{Transfer{open_(), std::make_unique<HandlerSink>(handle)}};
    Pump(transfers, job_);
  }

  std::function<std::shared_ptr<Source>()> open_;
  Shape shape_;
  std::vector<pg::Type> types_;
  Job& job_;
};

}  // namespace

std::unique_ptr<Digest> DigestHere(std::function<std::shared_ptr<Source>()> open, Shape shape,
                                   Job& job) {
  return std::make_unique<LocalDigest>(std::move(open), std::move(shape), job);
}

}  // namespace caravan::copy
