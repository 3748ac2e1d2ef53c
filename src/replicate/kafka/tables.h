#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "replicate/kafka/table_stream.h"

namespace caravan::replicate {

/// `--key a,b` and `--key TABLE=a,b`.
class KeyChoice {
 public:
  /// Throws Error(kUsage).
  explicit KeyChoice(const std::vector<std::string>& keys);
  /// Empty if none was given for it.
  [[nodiscard]] std::vector<std::string> For(const TableName& table) const;

 private:
  std::vector<std::pair<TablePattern, std::vector<std::string>>> particular_;
  std::vector<std::string> general_;
};

/// Finds each event its table, and starts a table with its first.
class Tables {
 public:
  /// `commit` ends the batch; it is told whether rows were just read from the base.
  Tables(const KafkaOptions& options, KafkaProgress& progress, StreamParts parts,
         std::function<void(bool after_copy)> commit);

  /// Copies the tables that --table names, which may have no messages for long.
  void CopyChosen();
  /// Copies from the base again the tables for which `caravan resync` has asked.
  void Resync();
  void Take(const Delivery& delivery);

 private:
  /// Null for a table that is left out, or has no row yet.
  TableStream* Route(const Delivery& delivery);
  TableStream* Start(const TableName& source, const Delivery& delivery);
  /// For a snapshot that Caravan sent, which stands for the whole table.
  TableStream& Replace(TableStream& stream, const Delivery& delivery);
  void Copy(const warehouse::TableChoice& choice, bool again = false);
  [[nodiscard]] bool IsChosen(const TableName& source, const TableName& local) const;
  [[nodiscard]] std::vector<std::string> KeyOf(const Table& table, const Event& event) const;

  const KafkaOptions& options_;
  KafkaProgress& progress_;
  StreamParts parts_;
  std::function<void(bool)> commit_;
  KeyChoice keys_;
  std::vector<TablePattern> chosen_;
  std::vector<TablePattern> excluded_;
  std::map<TableName, std::unique_ptr<TableStream>> streams_;  // By their names in messages.
  TableName name_;                                             // Of the event at hand.
};

}  // namespace caravan::replicate
