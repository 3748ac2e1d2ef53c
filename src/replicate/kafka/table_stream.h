#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "replicate/journal.h"
#include "replicate/kafka/base.h"
#include "replicate/kafka/feed.h"
#include "replicate/kafka/progress.h"
#include "replicate/kafka/row_reader.h"

namespace caravan::replicate {

/// What all the tables of a stream share.
struct StreamParts {
  const Dialect& dialect;
  Journal& journal;
  Base& base;
  Job& job;
};

/// Turns the events of one table into changes to its Track.
class TableStream {
 public:
  /// `progress` has the key already.
  TableStream(Track& track, TableProgress& progress, StreamParts parts);

  [[nodiscard]] Track& track() const { return track_; }
  [[nodiscard]] TableProgress& progress() const { return progress_; }

  /// Throws if the event cannot be followed exactly.
  void Take(const Delivery& delivery);

 private:
  void Define(Table table);
  /// Fills `cells_`, having brought the definition up to date.
  void ReadNewRow(const Delivery& delivery);
  /// Gives a new row what it has in the columns that its message lacks.
  void FillLacking(const Event& event, std::vector<pg::Cell>& cells) const;
  void Truncate(const Delivery& delivery);
  void Delete(const Delivery& delivery);
  void Write(const Delivery& delivery);
  void Move(const Event& event);
  void WriteKeyless(const Delivery& delivery);
  void Discard(std::span<const pg::Cell> key, const Event& event);
  /// The delete that waited for a create is made by itself.
  void GiveUpWaiting(const Event& event);
  /// Null unless the event may be older than the base.
  BaseKeys* OverlapOf(const Event& event);

  Track& track_;
  TableProgress& progress_;
  StreamParts parts_;
  std::optional<RowReader> reader_;
  std::optional<BaseKeys> base_keys_;
  /// Of the last row that the definition was checked against.
  std::shared_ptr<const Layout> layout_;
  std::optional<size_t> width_;
  bool has_dropped_ = false;
  std::vector<pg::Cell> cells_;
  std::vector<pg::Cell> old_cells_;
  std::vector<pg::Cell> key_;
  std::vector<pg::Cell> old_key_;
};

}  // namespace caravan::replicate
