#include "cli/kafka_options.h"

#include <CLI/CLI.hpp>

#include "cli/values.h"
#include "core/error.h"

namespace caravan::cli {
namespace {

constexpr const char* kGroup = "From Kafka";

}  // namespace

void AddKafkaConfig(CLI::App& command, std::string& file) {
  command.add_option("--kafka-config", file, "librdkafka's properties, a NAME=VALUE on each line")
      ->type_name("FILE");
}

void AddKafkaSourceOptions(CLI::App& command, replicate::KafkaOptions& options) {
  AddKafkaConfig(command, options.config);
  AddParsed(command, "--format", "FORMAT", "debezium or goldengate",
            [&](const std::string& name) { options.format = replicate::ParseFormat(name); });
  command.add_option("--base", options.base, "Where definitions and first rows come from")
      ->type_name("DB|empty");
  command
      .add_option("--base-position", options.base_position,
                  "The base is from before all messages, or from this GoldenGate pos or Oracle SCN")
      ->type_name("start|N");
  AddList(command, "--key", options.keys, "[TABLE=]A,B", "The key, where messages name none");
  AddList(command, "--setting", options.settings, "NAME=VALUE",
          "A setting of the producer that its messages do not show");
  AddList(command, "--skip", options.skips, "TOPIC:PARTITION:OFFSET", "Leave out this message");
  command
      .add_option_function<std::vector<std::string>>(
          "--accept",
          [&](const std::vector<std::string>& names) {
            for (const std::string& name : names)
              options.accepted.insert(replicate::ParseRisk(name));
          },
          "Go on despite: gap, new-partitions, flat-intervals, null-arrays")
      ->type_name("RISK")
      ->allow_extra_args(false)
      ->delimiter(',');
  for (const char* const name :
       {"--format", "--base", "--base-position", "--key", "--setting", "--skip", "--accept"}) {
    command.get_option(name)->group(kGroup);
  }
}

void CheckKafkaSourceOptions(const CLI::App& command, bool is_kafka) {
  if (is_kafka && command.count("--format") == 0) {
    throw Error(ErrorKind::kUsage,
                "a kafka:// source needs --format debezium or --format goldengate");
  }
  for (const CLI::Option* const option : command.get_options()) {
    if (!is_kafka && option->get_group() == kGroup && option->count() > 0) {
      throw Error(ErrorKind::kUsage, option->get_name() + " goes only with a kafka:// source");
    }
  }
}

}  // namespace caravan::cli
