#pragma once

#include <memory>
#include <string>

#include "replicate/capture.h"
#include "replicate/kafka/options.h"

namespace caravan::replicate {

/// The changes in the topics of a `kafka://` URL. Does not connect yet. Throws Error(kUsage).
std::unique_ptr<Capture> OpenKafkaCapture(const std::string& url, KafkaOptions options);

/// Whether that is the name of such a capture's stream in a store.
bool IsKafkaStream(const std::string& stream);

}  // namespace caravan::replicate
