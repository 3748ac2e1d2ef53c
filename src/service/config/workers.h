#pragma once

// The entries of caravan.toml that run under supervision.

#include <string>
#include <variant>
#include <vector>

#include "archive/intake/intake.h"
#include "health/doctor/doctor.h"
#include "health/guard/guard.h"
#include "replicate/kafka/options.h"
#include "replicate/postgres/database.h"
#include "replicate/replicate.h"
#include "service/config/config.h"
#include "service/config/section.h"

namespace caravan::service {

struct ReplicateEntry {
  std::string url;
  replicate::ReplicateRequest request;
  replicate::wal::SourceOptions database;
  replicate::KafkaOptions kafka;
};

struct ArchiveEntry {
  archive::intake::Request request;
};

struct DoctorEntry {
  health::doctor::Options options;
  Schedule schedule{std::chrono::hours(1)};
};

struct WorkerEntry {
  std::string kind;  // The name of its table in the file.
  std::string name;  // One of its kind has it.
  std::string source;
  std::string store;
  std::vector<std::string> targets;
  Limits limits;
  std::string kafka_config;
  /// Changes with anything that it was read from. It may hold secrets.
  std::string signature;
  std::variant<ReplicateEntry, ArchiveEntry, health::guard::Options, DoctorEntry> work;
};

/// `config` has its places and clusters by now.
void ReadWorkers(const Section& file, Config& config);

}  // namespace caravan::service
