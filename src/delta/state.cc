#include "delta/state.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "core/names.h"

namespace caravan::delta {
namespace {

using std::chrono::seconds;

/// `interval 30 days 12 hours`. One that cannot be read keeps everything.
seconds ParseInterval(const std::string& text, seconds if_unset) {
  constexpr seconds kForever = std::chrono::years(200);
  static const std::map<std::string, seconds> kUnits = {{"second", seconds(1)},
                                                        {"minute", std::chrono::minutes(1)},
                                                        {"hour", std::chrono::hours(1)},
                                                        {"day", std::chrono::days(1)},
                                                        {"week", std::chrono::weeks(1)}};
  if (text.empty()) return if_unset;
  std::istringstream words(ToLower(text));
  std::string word;
  if (ToLower(text).starts_with("interval ")) words >> word;
  seconds sum(0);
  do {
    int count = -1;
    if (!(words >> count >> word) || count < 0) return kForever;
    if (word.ends_with('s')) word.pop_back();
    const auto unit = kUnits.find(word);
    if (unit == kUnits.end()) return kForever;
    sum = std::min(sum + count * unit->second, kForever);
  } while (!(words >> std::ws).eof());
  return sum;
}

}  // namespace

Time FromMillis(int64_t millis) {
  return Time(
      std::chrono::milliseconds(std::clamp(millis, -62'167'219'200'000, 253'402'300'799'999)));
}

void State::Apply(Commit commit) {
  if (commit.protocol) protocol = *commit.protocol;
  if (commit.metadata) metadata = std::move(*commit.metadata);
  for (const Txn& txn : commit.txns) txns[txn.app] = txn;
  for (Remove& remove : commit.removes) {
    files.erase(remove.path);
    Remove& kept = removed[remove.path];
    kept = std::move(remove);
  }
  for (Add& add : commit.adds) {
    removed.erase(add.path);
    Add& kept = files[add.path];
    kept = std::move(add);
  }
}

int64_t State::txn(const std::string& app, int64_t otherwise) const {
  const auto found = txns.find(app);
  return found == txns.end() ? otherwise : found->second.version;
}

std::string State::property(const std::string& name) const {
  const auto found = metadata.configuration.find(name);
  return found == metadata.configuration.end() ? "" : found->second;
}

int64_t State::checkpoint_interval() const {
  const std::string text = property(kCheckpointInterval);
  int64_t interval = 0;
  std::from_chars(text.data(), text.data() + text.size(), interval);
  return interval > 0 ? interval : 10;
}

seconds State::log_retention() const {
  return ParseInterval(property(kLogRetention), std::chrono::days(30));
}

seconds State::file_retention() const {
  return ParseInterval(property(kFileRetention), std::chrono::weeks(1));
}

Remove Removal(const Add& file, bool data_change) {
  return {file.path, file.partition_values, file.size, ToMillis(Now()), data_change};
}

}  // namespace caravan::delta
