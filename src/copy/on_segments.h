#pragma once

#include <span>
#include <string>
#include <vector>

#include "copy/copy.h"
#include "copy/segment_runner.h"
#include "core/pump.h"
#include "warehouse/segment_work.h"

namespace caravan::copy {

/// --on-segments: each of Greenplum's segments runs Caravan, and writes or reads Parquet on storage
/// that all share. This process gives the orders, counts the rows and publishes.
class OnSegments final : public warehouse::SegmentWork {
 public:
  /// Refuses what cannot be done that way, and makes `request` open its ends for it.
  OnSegments(CopyRequest& request, Job& job);

  /// The files that each transfer reads, in their order.
  void AddFiles(const files::FileSet& files);
  /// Throws unless the database took the route.
  static void RequireTaken(const Route& route) { SegmentRunner::RequireTaken(route); }

  /// In place of Pump(): one table after the other, each on all segments.
  void Move(std::span<Transfer> transfers);

  void Export(const Table& rows, const warehouse::Segments& segments) override;
  int64_t Load(const std::vector<Column>& columns, const std::string& hint,
               const warehouse::Segments& segments) override;

 private:
  class FolderSink;

  struct Input {
    std::string path;
    uint64_t fingerprint = 0;
    int64_t rows = 0;
  };

  const CopyRequest& request_;
  Job& job_;
  SegmentRunner runner_;
  std::vector<Input> inputs_;
  std::vector<FolderSink*> outputs_;
  size_t current_ = 0;  // Of the transfers.
  const Source* source_ = nullptr;
};

}  // namespace caravan::copy
