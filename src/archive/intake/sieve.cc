#include "archive/intake/sieve.h"

#include <arrow/util/base64.h>

#include <algorithm>

#include "archive/intake/record.h"
#include "archive/intake/values.h"
#include "pg/calendar.h"
#include "pg/render.h"

namespace caravan::archive::intake {
namespace {

bool HeadersMatch(const std::vector<Match>& matches, const kafka::Message& message) {
  if (matches.empty()) return true;
  const std::vector<kafka::Header> headers = message.headers();
  return std::ranges::all_of(matches, [&](const Match& match) {
    return std::ranges::find(headers, kafka::Header(match.name, match.value)) != headers.end();
  });
}

void AppendBytes(std::string_view name, kafka::Bytes bytes, std::string& json) {
  json.append("\"").append(name);
  if (!bytes) {
    json += "\":null";
  } else if (IsUtf8(*bytes)) {
    json += "\":";
    pg::AppendJsonString(*bytes, json);
  } else {
    json.append("_base64\":\"").append(arrow::util::base64_encode(*bytes)).append("\"");
  }
}

/// `[{"key":"trace","value":"7f"}]`, or nothing if it has none.
std::string HeadersAsJson(const kafka::Message& message) {
  std::string json;
  for (const auto& [key, value] : message.headers()) {
    json += json.empty() ? "[{" : ",{";
    AppendBytes("key", key, json);
    json += ',';
    AppendBytes("value", value, json);
    json += '}';
  }
  if (!json.empty()) json += ']';
  return json;
}

}  // namespace

Sieve::Sieve(const Rules& rules) : rules_(rules) {
  for (const Match& match : rules.fields) {
    const std::string object = R"({"":)" + match.value + "}";
    const bool is_json = tape_.Parse(object) && tape_.members().size() == 1;
    numbers_.push_back(is_json ? AsDouble(tape_.members().front()) : std::nullopt);
  }
}

Sifted Sieve::Sift(std::span<const kafka::Feed::Delivery> deliveries) {
  // First the sizes, so that each day's block is allocated once.
  struct Kept {
    Day day;
    const kafka::Feed::Delivery* delivery;
    std::string headers;
  };
  std::vector<Kept> kept;
  std::map<Day, size_t> sizes;
  const auto record_of = [](const Kept& each) {
    const auto& [partition, message] = *each.delivery;
    return Record{
        partition,           message.offset(),
        message.timestamp(), message.key(),
        message.value(),     each.headers.empty() ? kafka::Bytes() : kafka::Bytes(each.headers)};
  };
  for (const auto& delivery : deliveries) {
    const std::optional<Day> day = Judge(delivery.message);
    if (!day) continue;
    kept.push_back({*day, &delivery, HeadersAsJson(delivery.message)});
    sizes[*day] += record_of(kept.back()).packed_size();
  }
  Sifted sifted;
  for (const auto& [day, size] : sizes) sifted[day].reserve(size);
  for (const Kept& each : kept) record_of(each).PackOnto(sifted[each.day]);
  return sifted;
}

bool Sieve::FieldsMatch() const {
  for (size_t i = 0; i < numbers_.size(); ++i) {
    const Match& match = rules_.fields[i];
    const auto is_equal = [&](const Member& member) {
      return member.text == match.value || (numbers_[i] && AsDouble(member) == numbers_[i]);
    };
    if (Find(tape_.members(), match.name, is_equal) == nullptr) return false;
  }
  return true;
}

std::optional<Day> Sieve::Judge(const kafka::Message& message) {
  if (!HeadersMatch(rules_.headers, message)) return std::nullopt;
  std::optional<int64_t> time;
  const kafka::Bytes value = message.value();
  // What cannot be parsed cannot be judged, and is kept.
  if ((!rules_.fields.empty() || !rules_.time_field.empty()) && value && tape_.Parse(*value)) {
    if (!FieldsMatch()) return std::nullopt;
    if (!rules_.time_field.empty()) {
      Find(tape_.members(), rules_.time_field,
           [&](const Member& member) { return (time = RoughTime(member)).has_value(); });
    }
  }
  if (!time) time = KafkaTime(message.timestamp());
  return Day(std::chrono::days(pg::FloorDivide(time.value_or(0), pg::kMicrosPerDay)));
}

}  // namespace caravan::archive::intake
