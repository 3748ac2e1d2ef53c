#include "replicate/kafka/options.h"

#include <map>

#include "core/error.h"

namespace caravan::replicate {

MessageFormat ParseFormat(const std::string& name) {
  if (name == "debezium") return MessageFormat::kDebezium;
  if (name == "goldengate") return MessageFormat::kGoldenGate;
  throw Error(ErrorKind::kUsage, "--format takes debezium or goldengate");
}

Risk ParseRisk(const std::string& name) {
  const std::map<std::string, Risk> risks{{"gap", Risk::kGap},
                                          {"new-partitions", Risk::kNewPartitions},
                                          {"flat-intervals", Risk::kFlatIntervals},
                                          {"null-arrays", Risk::kNullArrays}};
  if (const auto risk = risks.find(name); risk != risks.end()) return risk->second;
  throw Error(ErrorKind::kUsage,
              "--accept takes gap, new-partitions, flat-intervals or null-arrays");
}

}  // namespace caravan::replicate
