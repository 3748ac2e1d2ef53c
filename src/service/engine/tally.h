#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "service/views.h"

namespace caravan::service {

/// Counters since the start, for the metrics. Safe from any thread.
class Tally {
 public:
  using Labels = decltype(Metric::Sample::labels);

  void Add(const std::string& name, const Labels& labels, int64_t more) {
    const std::scoped_lock lock(mutex_);
    counts_[name][labels] += more;
  }

  [[nodiscard]] std::vector<Metric::Sample> Samples(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    std::vector<Metric::Sample> samples;
    for (const auto& [labels, count] : counts_[name])
      samples.push_back({labels, static_cast<double>(count)});
    return samples;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::map<Labels, int64_t>> counts_;
};

}  // namespace caravan::service
