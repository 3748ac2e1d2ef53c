#include "health/digest/tally.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <map>

#include "health/digest/advice.h"
#include "health/digest/shape.h"

namespace caravan::health::digest {
namespace {

constexpr size_t kLongestText = 4000;
constexpr size_t kLongestName = 256;
constexpr size_t kShapesOfUser = 3;
constexpr size_t kUsersOfShape = 5;

constexpr double kSmallQuerySeconds = 0.5;
constexpr int64_t kNotableQueries = 100;
constexpr int64_t kStormQueries = 500;
constexpr double kStormQueriesADay = 5000;

uint64_t Hash(std::string_view text, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

std::string Kept(std::string_view text, size_t most) {
  if (text.size() <= most) return std::string(text);
  while (most > 0 && (text[most] & 0xC0) == 0x80) --most;  // Not inside a character.
  return std::string(text.substr(0, most)) + " …";
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  calls += other.calls;
  seconds += other.seconds;
  max_seconds = std::max(max_seconds, other.max_seconds);
  errors += other.errors;
  cancelled += other.cancelled;
  temp_bytes += other.temp_bytes;
  lock_seconds += other.lock_seconds;
  return *this;
}

double Cost::mean_seconds() const {
  return seconds / static_cast<double>(std::max<int64_t>(calls, 1));
}

double Cost::weight() const {
  return seconds + 1e-5 * static_cast<double>(calls) + 1e-9 * static_cast<double>(temp_bytes);
}

uint64_t Tally::Add(std::string_view sql, const Client& client, const Cost& cost) {
  MakeShape(sql, shape_);
  if (shape_.empty()) return 0;  // A pool's ping.
  ShapeEntry& shape = shapes_.Admit(Hash(shape_), [&] {
    return ShapeDetails{Kept(shape_, kLongestText), ReadsOnlyCatalog(shape_)};
  });

  const bool is_slowest =
      cost.calls > 0 && (shape.cost.calls == 0 || cost.max_seconds > shape.cost.max_seconds);
  if (options_.literals && is_slowest && MayShowLiterals(sql)) {
    shape.details.slowest = Kept(sql, kLongestText);
  }
  Charge(&shape, client, cost);
  return shape.key;
}

void Tally::AddMore(uint64_t shape, const Client& client, const Cost& cost) {
  Charge(shapes_.Find(shape), client, cost);
}

void Tally::AddFailure(uint64_t shape, const Client& client, std::string_view state) {
  ShapeEntry* const entry = shapes_.Find(shape);
  Charge(entry, client, {.errors = 1, .cancelled = state == "57014" ? 1 : 0});
  if (entry == nullptr) return;
  entry->details.last_error = state.substr(0, 5);
  // But for a missing right, class 42 is about syntax and names. 25P02 is an aborted transaction.
  if ((state.starts_with("42") && state != "42501") || state == "25P02" || state == "3F000") {
    ++entry->details.misread;
  }
}

void Tally::Charge(ShapeEntry* shape, const Client& client, const Cost& cost) {
  total_ += cost;
  const uint64_t user = Hash(client.user);
  users_.Admit(user, [&] { return Kept(client.user, kLongestName); }).cost += cost;
  if (shape == nullptr) return;
  shape->cost += cost;
  uses_.Admit(shape->key ^ user, [&] { return Use{shape->key, user}; }).cost += cost;

  if (!shape->details.is_catalog || cost.mean_seconds() > kSmallQuerySeconds) return;
  const uint64_t key = Hash(client.host, Hash(client.application, Hash(client.database, user)));
  const auto describe = [&] {
    return Poller{{.user = Kept(client.user, kLongestName),
                   .database = Kept(client.database, kLongestName),
                   .application = Kept(client.application, kLongestName),
                   .host = Kept(client.host, kLongestName)}};
  };
  auto& poller = catalog_clients_.Admit(key, describe);
  poller.cost += cost;
  if (shape->cost.calls > poller.details.example_calls) {
    poller.details.example = shape->key;
    poller.details.example_calls = shape->cost.calls;
  }
}

Shape Tally::Describe(const ShapeEntry& entry, const Cost& cost) {
  const bool never_made_sense = entry.details.misread >= std::max<int64_t>(entry.cost.calls, 1);
  const std::string text = never_made_sense ? VerbOf(entry.details.text) : entry.details.text;
  Shape shape{.id = fmt::format("{:016x}", never_made_sense ? Hash(text) : entry.key).substr(0, 8),
              .text = text,
              .cost = cost,
              .partial = entry.credit > 0,
              .last_error = cost.errors > 0 ? entry.details.last_error : ""};
  // Parsing and binding are logged apart from the call that they belong to.
  shape.cost.max_seconds = std::max(cost.max_seconds, cost.mean_seconds());
  shape.advice = Advise(shape);
  return shape;
}

std::vector<Shape> Tally::Failing() const {
  std::vector<const ShapeEntry*> entries = shapes_.Ranked();
  std::erase_if(entries, [](const ShapeEntry* entry) { return entry->cost.errors == 0; });
  std::ranges::stable_sort(entries, std::greater(), [](const ShapeEntry* entry) {
    return std::pair(entry->cost.cancelled, entry->cost.errors);
  });
  entries.resize(std::min(entries.size(), options_.top));
  std::vector<Shape> shapes;
  shapes.reserve(entries.size());
  for (const ShapeEntry* entry : entries) shapes.push_back(Describe(*entry, entry->cost));
  return shapes;
}

void Tally::Finish(std::optional<double> period, Report& report) {
  report.total = total_;
  report.forgot = shapes_.has_forgotten();
  std::map<uint64_t, size_t> shape_places;
  for (const ShapeEntry* entry : shapes_.Ranked()) {
    if (report.shapes.size() == options_.top) break;
    shape_places[entry->key] = report.shapes.size();
    report.shapes.push_back(Describe(*entry, entry->cost));
    report.shapes.back().slowest = entry->details.slowest;
  }
  report.failing = Failing();
  std::map<uint64_t, size_t> user_places;
  for (const auto* entry : users_.Ranked()) {
    if (report.users.size() == options_.top) break;
    user_places[entry->key] = report.users.size();
    report.users.push_back({entry->details, entry->cost});
  }
  for (const auto* use : uses_.Ranked()) {
    const ShapeEntry* const shape = shapes_.Find(use->details.shape);
    const auto* const user = users_.Find(use->details.user);
    if (shape == nullptr || user == nullptr) continue;
    if (const auto place = shape_places.find(shape->key); place != shape_places.end()) {
      auto& users = report.shapes[place->second].users;
      if (users.size() < kUsersOfShape) users.emplace_back(user->details, use->cost);
    }
    if (const auto place = user_places.find(user->key); place != user_places.end()) {
      auto& shapes = report.users[place->second].shapes;
      if (shapes.size() < kShapesOfUser) shapes.push_back(Describe(*shape, use->cost));
    }
  }

  for (const auto* entry : catalog_clients_.Ranked()) {
    if (entry->cost.calls < kNotableQueries) continue;
    CatalogClient& client = report.catalog_clients.emplace_back(entry->details.client);
    if (const ShapeEntry* example = shapes_.Find(entry->details.example)) {
      client.example = Describe(*example, example->cost).text;
    }
    client.cost = entry->cost;
    if (period >= 3600) client.per_day = static_cast<double>(client.cost.calls) * 86400 / *period;
    client.is_storm = client.cost.calls >= kStormQueries &&
                      client.per_day.value_or(kStormQueriesADay) >= kStormQueriesADay;
  }
  std::ranges::stable_sort(report.catalog_clients, std::greater(),
                           [](const CatalogClient& client) { return client.cost.calls; });
  report.catalog_clients.resize(std::min(report.catalog_clients.size(), options_.top));
}

}  // namespace caravan::health::digest
