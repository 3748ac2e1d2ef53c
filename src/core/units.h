#pragma once

// Amounts as people write and read them. The parsers throw Error(kUsage).

#include <chrono>
#include <cstdint>
#include <string>

namespace caravan {

/// `256MiB`, `1.5GB`, `64k`, `1000`. A bare K, M, G or T is a power of 1024.
int64_t ParseSize(const std::string& text);
/// `500ms`, `10s`, `30m`, `12h`, `30d`, `2w`, `3y`, or a sum such as `1h30m`.
std::chrono::microseconds ParseDuration(const std::string& text);

/// `1,234,567`
std::string Count(int64_t number);
/// `1 row`, `2 rows`
std::string Count(int64_t number, const std::string& noun);
/// `1.9 GiB`
std::string Bytes(int64_t bytes);
/// `0.04s`, `31s`, `2m05s`, `1h12m`
std::string Duration(double seconds);

}  // namespace caravan
