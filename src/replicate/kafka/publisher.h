#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "changes/fold.h"
#include "kafka/producer.h"
#include "replicate/kafka/encoder.h"
#include "replicate/kafka/markers.h"
#include "store/store.h"

namespace caravan::replicate {

/// Sends what takes one table's topic from its marker to `head`, within the producer's transaction.
///
/// A consumer that keeps the last message of each key ends up with the table: every row is whole,
/// and where the table was emptied or copied anew, each key that is gone gets a delete. A table
/// with no key gets a truncate instead.
class Publisher {
 public:
  /// `stamp` counts the messages.
  Publisher(const store::Store& store, const store::Head& head, kafka::Producer& producer,
            std::string topic, Stamp& stamp, Job& job);

  /// `before` is null if the topic has nothing of the table. Returns the key that it has now.
  std::vector<std::string> Publish(const Marker* before);
  [[nodiscard]] int64_t rows() const { return rows_; }

 private:
  [[nodiscard]] bool CanContinue(const Marker& before, std::span<const store::Entry> entries) const;
  void SendChanges(std::span<const store::Entry> entries, const std::vector<std::string>& key);
  void SendWhole(const std::vector<store::Entry>& chain, const Marker* before,
                 const std::vector<std::string>& key);
  void Send(Encoder& encoder, char operation, std::span<const pg::Cell> cells);

  const store::Store& store_;
  const store::Head& head_;
  Table table_;
  kafka::Producer& producer_;
  std::string topic_;
  Stamp& stamp_;
  Job& job_;
  int64_t rows_ = 0;
  bool has_read_ = false;
};

}  // namespace caravan::replicate
