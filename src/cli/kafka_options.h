#pragma once

#include <string>

#include "cli/commands.h"
#include "replicate/kafka/options.h"

namespace caravan::cli {

/// --kafka-config
void AddKafkaConfig(CLI::App& command, std::string& file);
/// That, and all that says how to read a kafka:// source.
void AddKafkaSourceOptions(CLI::App& command, replicate::KafkaOptions& options);
/// After parsing: throws Error(kUsage) unless those options suit the kind of source.
void CheckKafkaSourceOptions(const CLI::App& command, bool is_kafka);

}  // namespace caravan::cli
