#include "health/digest/log_time.h"

#include <algorithm>
#include <array>
#include <string>

namespace caravan::health::digest {
namespace {

constexpr std::string_view kPattern = "0000-00-00 00:00:00";

struct Zone {
  std::string_view name;
  int minutes;
};

// Not CST, IST, PST or CDT, each of which names zones on two continents.
constexpr auto kZones = std::to_array<Zone>({
    {"UTC", 0},    {"GMT", 0},    {"WET", 0},    {"WEST", 60},  {"BST", 60},   {"CET", 60},
    {"CEST", 120}, {"EET", 120},  {"EEST", 180}, {"MSK", 180},  {"SAST", 120}, {"HKT", 480},
    {"JST", 540},  {"KST", 540},  {"AWST", 480}, {"AEST", 600}, {"AEDT", 660}, {"NZST", 720},
    {"NZDT", 780}, {"EST", -300}, {"EDT", -240}, {"MST", -420}, {"MDT", -360}, {"PDT", -420},
});

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

int Number(std::string_view digits) {
  int number = 0;
  for (const char c : digits) number = number * 10 + c - '0';
  return number;
}

}  // namespace

bool IsLogTime(std::string_view text) {
  constexpr size_t kLongestZone = 6;
  const auto fits = [](char pattern, char c) { return pattern == '0' ? IsDigit(c) : c == pattern; };
  if (!std::ranges::equal(kPattern, text.substr(0, kPattern.size()), fits)) return false;
  const size_t space = text.find_first_not_of(".0123456789", kPattern.size());
  return space < kPattern.size() + 8 && space == text.rfind(' ') &&
         text.size() - space - 1 <= kLongestZone;
}

Time WallClock(std::string_view text) {
  namespace chrono = std::chrono;
  const auto part = [&](size_t at, size_t size = 2) { return Number(text.substr(at, size)); };
  const std::string_view point_on = text.substr(kPattern.size(), text.rfind(' ') - kPattern.size());
  const std::string_view fraction = point_on.substr(point_on.empty() ? 0 : 1);
  int microseconds = Number(fraction);
  for (size_t digits = fraction.size(); digits < 6; ++digits) microseconds *= 10;
  return chrono::sys_days(chrono::year(part(0, 4)) / part(5) / part(8)) + chrono::hours(part(11)) +
         chrono::minutes(part(14)) + chrono::seconds(part(17)) + chrono::microseconds(microseconds);
}

std::optional<std::chrono::minutes> OffsetOf(std::string_view text) {
  const std::string_view name = text.substr(text.rfind(' ') + 1);
  const auto* const zone = std::ranges::find(kZones, name, &Zone::name);
  return zone == kZones.end() ? ParseOffset(name) : std::chrono::minutes(zone->minutes);
}

std::optional<std::chrono::minutes> ParseOffset(std::string_view text) {
  if (!text.starts_with('+') && !text.starts_with('-')) return std::nullopt;
  std::string digits(text.substr(1));
  std::erase(digits, ':');
  if ((digits.size() != 2 && digits.size() != 4) || !std::ranges::all_of(digits, IsDigit)) {
    return std::nullopt;
  }
  const std::chrono::minutes offset(Number(digits.substr(0, 2)) * 60 + Number(digits.substr(2)));
  return text.front() == '-' ? -offset : offset;
}

}  // namespace caravan::health::digest
