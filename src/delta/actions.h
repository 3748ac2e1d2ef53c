#pragma once

// What a Delta Lake log is made of. Times are milliseconds since 1970.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace caravan::delta {

using Version = int64_t;
using Strings = std::map<std::string, std::string>;

struct Protocol {
  int reader = 1;
  int writer = 2;
};

struct Metadata {
  std::string id;
  std::string schema;  // See schema.h.
  std::vector<std::string> partition_columns;
  Strings configuration;
  int64_t created = 0;
  std::string name;
  std::string description;
};

struct Add {
  std::string path;  // A relative URI.
  Strings partition_values;
  int64_t size = 0;
  int64_t modified = 0;
  bool data_change = true;
  std::string stats;  // See statistics.h.
  Strings tags;
};

struct Remove {
  std::string path;
  Strings partition_values;
  int64_t size = 0;
  int64_t deleted = 0;
  bool data_change = true;
};

/// A number that an application keeps in the table.
struct Txn {
  std::string app;
  int64_t version = 0;
  int64_t updated = 0;
};

struct Commit {
  std::string id;  // Tells whose it is.
  int64_t time = 0;
  std::string operation;
  Strings parameters;  // Checkpoints do not keep them.
  std::optional<Protocol> protocol;
  std::optional<Metadata> metadata;
  std::vector<Txn> txns;
  std::vector<Remove> removes;
  std::vector<Add> adds;
};

}  // namespace caravan::delta
