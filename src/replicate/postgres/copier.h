#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <set>
#include <vector>

#include "replicate/journal.h"
#include "replicate/postgres/slot.h"
#include "replicate/postgres/survey.h"
#include "warehouse/warehouse.h"

namespace caravan::replicate::wal {

/// Copies some tables into the store as of one position in the log, on a thread of its own.
class Copier {
 public:
  /// The tables at that position: those asked for that could be captured then.
  struct Start {
    pg::Lsn lsn = 0;
    std::vector<Found> found;
    std::vector<Table> tables;
  };
  /// For each of those. nullopt if another table had its name by the time it was read.
  using Files = std::vector<std::optional<std::vector<store::File>>>;

  struct Order {
    pg::Address address;
    Choice choice;
    std::string publication;
    std::set<uint32_t> oids;
    std::optional<SlotStart> slot;  // Otherwise it makes a temporary one.
  };

  Copier(Order order, Journal& journal, Job& job);
  ~Copier();

  /// Null until the position is known. Both throw if the copy has failed.
  const Start* AwaitStart(std::chrono::milliseconds patience);
  std::optional<Files> AwaitFiles(std::chrono::milliseconds patience);

 private:
  Files Copy(Order order);
  std::vector<std::unique_ptr<Source>> Open(const Order& order, warehouse::Warehouse& source,
                                            std::vector<size_t>& places);

  Journal& journal_;
  Job job_;
  Start start_;
  std::atomic<bool> has_started_ = false;
  std::future<Files> files_;
};

}  // namespace caravan::replicate::wal
