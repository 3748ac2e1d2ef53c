#include "warehouse/citus/definitions.h"

#include <fmt/format.h>

#include <algorithm>

namespace caravan::citus {
namespace {

/// Citus will not change the type of the column that places the rows.
postgres::Dialect::Detour Retype(const Table& table, std::span<const std::string> columns) {
  const Definition::Distribution& distribution = table.definition->distribution;
  if (std::ranges::find_first_of(columns, distribution.key) == columns.end()) return {};
  const std::string name = QuoteLiteral(table.name.sql());
  return {{fmt::format("SELECT undistribute_table({})", name)},
          {fmt::format("SET LOCAL citus.shard_count = {}", distribution.parts),
           fmt::format("SELECT create_distributed_table({}, {})", name,
                       QuoteLiteral(distribution.key.front())),
           fmt::format("SELECT truncate_local_data_after_distributing_table({})", name)}};
}

}  // namespace

void AdaptDefinitions(postgres::Dialect& dialect) {
  dialect.takes_scripts = false;
  dialect.share_settings = {"SET LOCAL citus.propagate_set_commands = local"};
  dialect.before_ddl = {"SET LOCAL citus.multi_shard_modify_mode = sequential"};
  dialect.count_samples = [](const Definition& table) -> int64_t {
    constexpr int kUsualShards = 32;
    return table.is_hashed() ? std::max(table.distribution.parts, kUsualShards) : 1;
  };
  dialect.retype = Retype;
}

}  // namespace caravan::citus
