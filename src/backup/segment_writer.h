#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backup/backup.h"
#include "copy/segment_runner.h"
#include "core/pump.h"
#include "store/author.h"

namespace caravan::backup {

/// --on-segments: each of Greenplum's segments writes store files, on storage that all share. This
/// process counts their rows and moves them into the store.
class SegmentWriter final : public warehouse::SegmentWork {
 public:
  /// Refuses what cannot be done that way, and makes `request` open its database for it.
  SegmentWriter(Request& request, Job& job);

  /// Only for Move().
  std::unique_ptr<Sink> OpenSink(store::Author& author, std::vector<store::File>& files);
  /// In place of Pump(): one after the other, each on all segments.
  void Move(std::span<Transfer> transfers);

  void Export(const Table& rows, const warehouse::Segments& segments) override;
  int64_t Load(const std::vector<Column>& columns, const std::string& hint,
               const warehouse::Segments& segments) override;

 private:
  class FileSink;

  std::string store_;
  Job& job_;
  copy::SegmentRunner runner_;
  FileSink* sink_ = nullptr;  // That was started last.
};

}  // namespace caravan::backup
