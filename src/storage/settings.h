#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace caravan::storage {

/// How this process reaches S3 and HDFS.
struct Settings {
  /// How long a request that keeps failing is tried again.
  std::chrono::microseconds timeout = std::chrono::minutes(2);
  /// The pieces in which a large file is spooled and uploaded; 0 is each storage's usual size.
  int64_t part_bytes = 0;
  /// Both, or neither for the user's own Kerberos tickets.
  std::string keytab;
  std::string principal;
};

/// Change them only before the first use of a remote place.
Settings& ProcessSettings();

}  // namespace caravan::storage
