#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/source.h"
#include "files/read/file_reader.h"
#include "files/read/listing.h"
#include "files/read/narrowable.h"
#include "files/read/open.h"
#include "files/read/text_column.h"

namespace caravan::files {

/// The files of one table, one after the other, with the columns that their folders give.
class FileSetSource final : public Narrowable {
 public:
  /// Works out the columns. Of the selection it applies nothing: see Narrow().
  FileSetSource(const FileSet& files, ReadOptions options, Job& job);

  void Narrow(const std::vector<std::string>& columns, Pruner pruner) override;

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return label_; }
  [[nodiscard]] int64_t weight() const override;
  std::optional<Slice> NextSlice() override;
  int64_t Finish() override { return reading_.rejected; }

 private:
  /// Sets the stored columns, and returns what the files say of the partitioned whole.
  std::optional<Table> DescribeFiles();
  void AddPartitions(const std::optional<Table>& whole);
  void ChooseTypes();
  void Start();
  [[nodiscard]] std::vector<pg::Cell> PartitionValues(const std::string& key) const;
  /// Puts a batch from one of the files into the shape of the table.
  [[nodiscard]] Batch Complete(const Batch& batch, const InputFile& file) const;

  std::string label_;
  Reading reading_;
  std::vector<InputFile> files_;
  Table table_;
  std::vector<std::string> guessed_;  // The columns whose types come from a sample.
  ReadPlan plan_;
  bool started_ = false;
  std::vector<bool> may_match_;  // By file.
  size_t next_ = 0;
  std::unique_ptr<FileReader> reader_;
  std::vector<std::unique_ptr<FileReader>> pipes_;  // By file: what cannot be opened again.
};

}  // namespace caravan::files
