#pragma once

#include <deque>
#include <memory>
#include <string>

#include "pg/copy_format.h"
#include "warehouse/postgres/scan.h"
#include "warehouse/warehouse.h"

namespace caravan::postgres {

/// Of the pages of a part. One with no end has all the rest.
struct PageRange {
  int64_t from = 0;
  std::optional<int64_t> to;

  [[nodiscard]] std::string condition() const;
};

/// What every route's Source knows from its Scan.
class ScanSource : public warehouse::TableSource {
 public:
  ScanSource(Scan scan, Route route, Job& job)
      : scan_(std::move(scan)), route_(std::move(route)), job_(job) {}

  [[nodiscard]] const Table& table() const final { return scan_.table; }
  [[nodiscard]] std::string label() const final;
  [[nodiscard]] int64_t weight() const override { return scan_.bytes(); }
  [[nodiscard]] Route route() const final { return route_; }

  std::vector<std::vector<std::optional<std::string>>> Ask(const std::string& before,
                                                           const std::string& after) final;

 protected:
  [[nodiscard]] const Scan& scan() const { return scan_; }
  [[nodiscard]] Job& job() const { return job_; }
  /// Returns how many rows the batch has.
  [[nodiscard]] int64_t HandOver(Batch batch, const BatchHandler& handle) const;
  void RequireAllArrived(int64_t sent, int64_t received) const;
  /// A session in which to read `parts` of `piece`. If there are several, all must be lockable.
  [[nodiscard]] pg::Pool::Lease Reader(const Scan& piece, std::span<const Scan::Part> parts) const;
  /// Call it once `reader` has read `parts`. Gives `reader` back if it throws.
  void RequireUnswapped(const Scan& piece, std::span<const Scan::Part> parts,
                        pg::Pool::Lease& reader) const;
  /// Call Snapshot::Mend() first.
  [[noreturn]] void ThrowUnreadable(const pg::ServerError& error) const;

 private:
  Scan scan_;
  Route route_;
  Job& job_;
};

/// Reads with COPY TO, over as many sessions as there are threads.
class CopySource : public ScanSource {
 public:
  /// `pieces` give the rows of `scan`: itself, or its shards on their own servers.
  CopySource(Scan scan, std::vector<Scan> pieces, Route route, Job& job);
  CopySource(Scan whole, Route route, Job& job);

  void AllowRaw() override { raw_ = true; }
  std::optional<Slice> NextSlice() override;
  /// Makes it ready to be read once more.
  int64_t Finish() override;

 protected:
  virtual void Read(const Scan& piece, const Scan::Part& part, PageRange range,
                    pg::Connection& session, const BatchHandler& handle) const;
  /// `subject` is what goes between COPY and TO.
  void Copy(pg::Connection& session, const std::string& subject, const BatchHandler& handle) const;

 private:
  struct Cursor {
    const Scan* piece = nullptr;
    size_t part = 0;
    int64_t range = 0;
  };

  /// Into how many ranges of pages a part is cut.
  [[nodiscard]] int64_t CountRanges(const Scan::Part& part) const;

  std::vector<Scan> pieces_;
  std::deque<Cursor> cursors_;
  bool started_ = false;
  bool raw_ = false;
};

}  // namespace caravan::postgres
