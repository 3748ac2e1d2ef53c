#include "kafka/address.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <vector>

#include "core/error.h"

namespace caravan::kafka {
namespace {

constexpr std::string_view kScheme = "kafka://";

bool IsMadeOf(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) != 0 || marks.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

std::vector<std::string> Split(std::string_view list) {
  std::vector<std::string> items;
  for (const auto item : std::views::split(list, ',')) items.emplace_back(item.begin(), item.end());
  return items;
}

bool IsListOf(std::string_view list, std::string_view marks) {
  return !list.empty() &&
         std::ranges::all_of(Split(list), [&](const auto& item) { return IsMadeOf(item, marks); });
}

}  // namespace

bool IsKafkaUrl(std::string_view place) { return place.starts_with(kScheme); }

bool IsTopicName(std::string_view name) {
  constexpr size_t kLongest = 249;
  return IsMadeOf(name, "._-") && name.size() <= kLongest && name != "." && name != "..";
}

Address Address::Parse(std::string_view url) {
  const std::string_view rest = IsKafkaUrl(url) ? url.substr(kScheme.size()) : "";
  if (rest.find('@') != std::string_view::npos) {
    throw Error(ErrorKind::kUsage, "a kafka:// URL cannot hold a user or a password",
                "put sasl.username and sasl.password in the file of --kafka-config");
  }
  const size_t slash = rest.find('/');
  if (slash == std::string_view::npos || !IsListOf(rest.substr(0, slash), "._-:[]") ||
      !IsListOf(rest.substr(slash + 1), "._-*")) {
    throw Error(ErrorKind::kUsage, "a Kafka place is spelled kafka://host:port[,host:port]/topic",
                "a topic has letters, digits, '.', '_' and '-'; '*' stands for any text");
  }
  return {std::string(rest.substr(0, slash)), std::string(rest.substr(slash + 1))};
}

bool Address::Matches(const std::string& topic) const {
  return std::ranges::any_of(Split(topics), [&](const std::string& pattern) {
    return topic.starts_with('_') == pattern.starts_with('_') &&
           fnmatch(pattern.c_str(), topic.c_str(), 0) == 0;
  });
}

}  // namespace caravan::kafka
