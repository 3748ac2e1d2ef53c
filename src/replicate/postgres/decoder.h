#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "replicate/postgres/labels.h"
#include "replicate/postgres/pgoutput.h"
#include "replicate/postgres/roster.h"

namespace caravan::replicate::wal {

/// Turns pgoutput's messages into changes to a roster's tables.
class Decoder {
 public:
  /// Called when a transaction shows a relation or layout that the roster lacks, to bring that up
  /// to date. Returns false if the catalog does not show the transaction yet.
  using Inquire = std::function<bool(uint32_t transaction, uint32_t relation)>;

  Decoder(Roster& roster, pg::Lsn position, Inquire inquire)
      : roster_(roster), inquire_(std::move(inquire)), position_(position) {}

  void Take(const pg::LogStream::Message& message);

  [[nodiscard]] bool is_in_transaction() const { return commit_ != 0; }
  /// Each transaction whose commit begins before this has been taken.
  [[nodiscard]] pg::Lsn position() const { return position_; }
  /// The transactions taken so far. The caller removes those that it is done with.
  std::vector<uint32_t>& transactions() { return transactions_; }

 private:
  /// How one relation's rows reach their table.
  struct Feed {
    Layout layout;
    bool is_surveyed = false;  // The roster is known to be no older than the layout.
    int64_t generation = -1;   // Of the roster, when the rest was worked out.
    Watched* table = nullptr;
    bool is_exact = false;        // The rows have just the table's columns, in their order.
    std::vector<size_t> places;   // Of each field in the table; past its end for one that is gone.
    std::vector<pg::Cell> blank;  // What each column holds if the rows lack it.
    std::vector<size_t> key;
    Labels labels;
  };

  /// Null if this transaction's changes to the relation are not wanted.
  Feed* FindFeed(uint32_t relation);
  /// False if the layout cannot be that of the table.
  static bool Bind(Feed& feed, Watched& table);
  [[nodiscard]] bool Wants(const Watched* table) const;
  void TakeChange(char kind, MessageReader& reader);
  void TakeRow(MessageReader& reader, const Feed& feed, std::vector<pg::Cell>& row);
  void TakeTruncate(MessageReader& reader);

  Roster& roster_;
  Inquire inquire_;
  pg::Lsn position_;
  pg::Lsn commit_ = 0;  // Where that of the current transaction begins.
  std::vector<uint32_t> transactions_;
  uint32_t transaction_ = 0;
  std::unordered_map<uint32_t, Feed> feeds_;
  std::vector<pg::Cell> fields_;
  std::vector<pg::Cell> old_;
  std::vector<pg::Cell> new_;
  std::vector<pg::Cell> old_key_;
};

}  // namespace caravan::replicate::wal
