#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/definition.h"
#include "pg/conformer.h"
#include "pg/copy_format.h"
#include "warehouse/postgres/copy_sink.h"
#include "warehouse/postgres/key_hash.h"

namespace caravan::postgres {

/// Whether Caravan can tell, from these columns, which segment or shard each row belongs to.
bool CanRoute(const Definition::Distribution& distribution, std::span<const Column> columns);

/// One thread's way of turning batches into blocks of COPY rows, each for one segment or shard.
class Router final : public Writer {
 public:
  struct Plan {
    std::vector<std::string> key;  // Empty: each batch is one block, for nobody in particular.
    size_t parts = 1;
    std::function<size_t(uint32_t)> part_of;  // From the key's hash.
    size_t block_bytes = 0;
    /// Takes a block; it may keep the string or leave it.
    std::function<void(size_t part, std::string& rows, pg::CopyFormat format)> send;
    /// Called last, with how many rows were sent and rejected.
    std::function<void(const Staged&)> close;
  };

  Router(const Load& load, Plan plan, Job& job);

  void Write(const Batch& batch) override;
  void Close() override;

 private:
  struct KeyColumn {
    size_t index;
    pg::Type type;
    ColumnHash hash;
  };

  void HashKeys(const Batch& batch);
  void Send(size_t part);
  void SendAll();

  Plan plan_;
  pg::Conformer conformer_;
  pg::CopyEncoder encoder_;
  pg::CopyFormat format_;
  std::vector<KeyColumn> key_;
  pg::Cells key_cells_;
  std::vector<uint32_t> hashes_;
  std::vector<std::string> blocks_;
  int64_t rows_ = 0;
};

}  // namespace caravan::postgres
