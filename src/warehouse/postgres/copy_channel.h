#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>

#include "pg/conformer.h"
#include "pg/copy_format.h"
#include "warehouse/postgres/copy_sink.h"

namespace caravan::postgres {

/// One session's COPY FROM into one relation. Several threads may share it.
class CopyChannel {
 public:
  CopyChannel(pg::Pool::Lease session, TableName relation, const Load& load, Job& job);

  /// Sends a batch that `conformer` made, or a raw one. A row that the server refuses is rejected
  /// through it.
  void Send(const Batch& batch, pg::CopyEncoder& encoder, pg::Conformer& conformer);
  /// Returns how many rows the server has stored.
  int64_t Close(pg::Conformer& conformer);

 private:
  void Transmit(const Batch& batch, std::string_view rows, pg::CopyFormat format,
                std::span<const size_t> row_ends, pg::Conformer& conformer);
  void Begin(pg::CopyFormat format);
  void End();
  void EndOrExplain(pg::Conformer& conformer);
  void Remember(const Batch& batch, size_t bytes);
  /// Stores the good rows from `first` up to `last`, halving the range until the bad ones are
  /// alone.
  void Sift(const Batch& batch, int64_t first, int64_t last,
            const std::function<void(int64_t, int64_t)>& send, pg::Conformer& conformer);
  [[nodiscard]] BadRow Explain(const pg::ServerError& error, const Batch& batch, int64_t row) const;

  struct Sent {
    int64_t rows_before;  // In this COPY.
    size_t bytes;
    Batch batch;
  };

  pg::Pool::Lease session_;
  TableName relation_;
  const Load& load_;
  Job& job_;
  std::mutex mutex_;
  std::optional<pg::CopyFormat> open_;
  std::atomic<bool> needed_text_;
  std::exception_ptr failure_;
  int64_t sent_ = 0;
  int64_t stored_ = 0;
  std::deque<Sent> recent_;
  size_t recent_bytes_ = 0;
};

}  // namespace caravan::postgres
