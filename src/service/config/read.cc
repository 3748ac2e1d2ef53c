// Reads the whole of caravan.toml.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/retention.h"
#include "kafka/address.h"
#include "pg/url.h"
#include "service/config/config.h"
#include "service/config/endpoint.h"
#include "service/config/names.h"
#include "service/config/places.h"
#include "service/config/workers.h"

namespace caravan::service {
namespace {

using enum PlaceKind;

constexpr int kMostPriority = 1000;

class Reader {
 public:
  Reader(const std::string& path, const Limits& limits) : file_(Section::Load(path)) {
    config_.limits = limits;
  }

  Config Read() && {
    file_.Allow({"serve", "token", "places", "clusters", "stores", "mirror", "queue", "replicate",
                 "archive", "guard", "doctor"});
    ReadServe(file_.Child("serve"));
    ReadAllPlaces(file_.Child("places"));
    const Section clusters = file_.Child("clusters");
    for (const std::string& name : clusters.keys()) ReadCluster(clusters, name);
    for (const Section& entry : file_.Children("mirror")) ReadMirror(entry);
    ReadWorkers(file_, config_);
    const Section stores = file_.Child("stores");
    for (const std::string& name : stores.keys()) ReadShelf(stores, name);
    AddOwnQueues();
    for (const Section& entry : file_.Children("queue")) ReadQueue(entry);
    SettleLags(clusters);
    config_.endpoint = ReadEndpoint(file_);
    return std::move(config_);
  }

 private:
  void ReadServe(const Section& serve) {
    serve.Allow({"listen", "state", "token_env", "token_file", "no_token", "tls_cert", "tls_key",
                 "hosts", "webhook", "webhook_env", "webhook_file", "max_lag", "attempts",
                 "retry_after", "check_every", "history", "jobs", "memory", "max_rate"});
    config_.state = serve.folder() + "/caravan.db";
    serve.ReadPath("state", config_.state);
    serve.Read("max_lag", max_lag_);
    serve.Read("attempts", config_.attempts, 1, 1000);
    serve.Read("retry_after", config_.retry_after);
    serve.Read("check_every", config_.check_every);
    serve.Parse("history",
                [&](const std::string& text) { config_.history = ParseRetention(text); });
    ReadLimits(serve, config_.limits);

    const auto secret = serve.Secret("webhook_env", "webhook_file");
    if (secret && serve.Has("webhook")) serve.Fail("webhook", "there can be just one webhook");
    config_.webhook = secret.value_or("");
    serve.Read("webhook", config_.webhook);
    for (const char* const key : {"webhook", "webhook_env", "webhook_file"}) {
      const std::string& url = config_.webhook;
      if (serve.Has(key) && !url.starts_with("http://") && !url.starts_with("https://"))
        serve.Fail(key, "the webhook must be an http:// or https:// URL");
    }
  }

  void ReadAllPlaces(const Section& places) {
    for (const std::string& name : places.keys()) {
      const std::string& url = config_.places[name] = ReadPlace(places, name);
      places.Blame(name, [&] {
        RequireKnownKind(url);
        if (KindOf(url) == kDatabase) pg::DescribeUrl(url);
        if (KindOf(url) == kKafka) kafka::Address::Parse(url);
      });
      if (KindOf(url) == kDatabase)
        config_.clusters[name] = {.limits = config_.limits, .options = {.repair = true}};
    }
  }

  void ReadCluster(const Section& clusters, const std::string& name) {
    if (!config_.clusters.contains(name))
      clusters.Fail(name, "[places] has no database called " + Excerpt(name));
    const Section section = clusters.Child(name);
    section.Allow({"backup",          "restore",     "max_lag",         "jobs",      "memory",
                   "max_rate",        "route",       "listen",          "advertise", "tls",
                   "allow_plaintext", "on_segments", "segment_program", "take_over", "adopt",
                   "apply_drops",     "land_diffs",  "no_owner",        "no_grants", "with",
                   "tablespaces"});
    Cluster& cluster = config_.clusters.at(name);
    ReadLimits(section, cluster.limits);
    section.Read("backup", limits_[name][JobKind::kBackup], 1, kMaxLimit);
    section.Read("restore", limits_[name][JobKind::kRestore], 1, kMaxLimit);
    section.Read("on_segments", cluster.on_segments);
    section.Read("segment_program", cluster.segment_program);
    section.Read("take_over", cluster.take_over);

    follow::DatabaseOptions& options = cluster.options;
    section.Parse("route", [&](const std::string& route) {
      const std::set<std::string> routes = {"copy", "gpfdist", "segments", "shards", "coordinator"};
      if (!routes.contains(route))
        throw Error(fmt::format("it is one of {}", fmt::join(routes, ", ")));
      if (cluster.on_segments) throw Error("it does not go with on_segments");
      options.access.route = route;
    });
    section.Read("listen", options.access.listen);
    section.Read("advertise", options.access.advertise);
    section.ReadPath("tls", options.access.tls_folder);
    section.Read("allow_plaintext", options.access.allow_plaintext);
    section.Read("adopt", options.adopt);
    section.Read("apply_drops", options.apply_drops);
    section.Read("land_diffs", options.land_diffs);
    section.Read("no_owner", options.load.no_owner);
    section.Read("no_grants", options.load.no_grants);
    section.Read("with", options.load.with);
    const Section tablespaces = section.Child("tablespaces");
    for (const std::string& old : tablespaces.keys())
      tablespaces.Read(old, options.load.tablespaces[old]);
  }

  void ReadMirror(const Section& entry) {
    entry.Allow({"source", "store", "targets", "tables", "exclude", "schedule"});
    Mirror mirror{.source = RequirePlace(entry, "source", {kDatabase}, config_)};
    mirror.store = ClaimShelf(entry, "store", Shelf::Use::kMirrors, mirror.source, config_);
    const auto earlier = std::ranges::count(config_.mirrors, mirror.store, &Mirror::store);
    mirror.name = fmt::format("{} {}", mirror.store, earlier + 1);
    mirror.targets = ReadPlaces(entry, "targets", {kDatabase}, config_);
    for (const std::string& target : mirror.targets) {
      if (config_.places.at(target) == config_.places.at(mirror.source))
        entry.Fail("targets", "the source cannot be a target too");
      config_.max_lags[target] = {};
    }
    mirror.patterns = ReadPatterns(entry, "tables", mirror.choice.tables);
    mirror.excluded = ReadPatterns(entry, "exclude", mirror.choice.excluded);
    entry.Parse("schedule", [&](const std::string& text) { mirror.backups.emplace(text); });
    for (const Mirror& other : config_.mirrors) {
      if (other.source == mirror.source && other.store != mirror.store &&
          (TakesIn(other, mirror) || TakesIn(mirror, other))) {
        entry.Fail("tables", fmt::format("some of these tables already go to {}", other.store),
                   fmt::format("a table has one store; `copies` under [stores.{}] keeps a second",
                               other.store));
      }
    }
    std::string& signature = config_.shelves.at(mirror.store).signature;
    signature += entry.signature();
    for (const std::string& target : mirror.targets)
      signature += pg::DescribeUrl(config_.places.at(target));
    config_.mirrors.push_back(std::move(mirror));
  }

  /// Patterns may overlap in ways that only a table's name shows; such an event is refused.
  static bool TakesIn(const Mirror& wide, const Mirror& narrow) {
    return std::ranges::any_of(narrow.choice.tables,
                               [&](const std::string& pattern) {
                                 return wide.Covers(TableName::Parse(pattern));
                               }) ||
           (narrow.patterns.empty() && wide.patterns.empty() && wide.excluded.empty());
  }

  void ReadShelf(const Section& stores, const std::string& name) {
    if (!config_.shelves.contains(name))
      stores.Fail(name, "no [[mirror]], [[replicate]] or [[archive]] writes to " + Excerpt(name));
    Shelf& shelf = config_.shelves.at(name);
    const Section section = stores.Child(name);
    section.Allow({"keep", "expire", "copies", "copy", "max_chain", "quiet_hours"});
    if (shelf.use == Shelf::Use::kStream) section.Allow({"keep", "expire", "copies", "copy"});
    if (shelf.use == Shelf::Use::kArchive) section.Allow({"keep", "expire"});
    section.Parse("keep", [&](const std::string& text) { shelf.keep = ParseRetention(text); });
    if (section.Has("expire") && !shelf.keep) section.Fail("expire", R"(expire needs keep = "…")");
    section.Parse("expire", [&](const std::string& text) { shelf.expiry = Schedule(text); });
    section.Parse("quiet_hours", [&](const std::string& text) { shelf.quiet_hours.emplace(text); });
    section.ReadCount("max_chain", shelf.max_chain);

    shelf.copies = ReadPlaces(section, "copies", {kFolder}, config_);
    for (const std::string& copy : shelf.copies) {
      const std::string& url = config_.places.at(copy);
      const auto is_there = [&](const std::string& other) {
        return config_.places.at(other) == url;
      };
      if (std::ranges::any_of(std::views::keys(config_.shelves), is_there) ||
          std::ranges::any_of(std::views::keys(config_.max_lags), is_there)) {
        section.Fail("copies", fmt::format("copies: {} is already written to", copy));
      }
      config_.max_lags[copy] = {};
      section.Read("copy", limits_[copy][JobKind::kCopy], 1, kMaxLimit);
      shelf.signature += copy + url;
    }
  }

  void AddOwnQueues() {
    const std::map<JobKind, int> usual = {
        {JobKind::kBackup, 4}, {JobKind::kRestore, 2}, {JobKind::kCopy, 4}};
    std::map<std::string, Queue> queues;
    const auto add = [&](const std::string& place, JobKind kind) {
      const int given = limits_[place][kind];
      queues[place].limits[kind] = given > 0 ? given : usual.at(kind);
    };
    for (const Mirror& mirror : config_.mirrors) {
      add(mirror.source, JobKind::kBackup);
      for (const std::string& target : mirror.targets) add(target, JobKind::kRestore);
    }
    for (const auto& [name, shelf] : config_.shelves) {
      queues.try_emplace(name);  // For rebasing and expiry, which go one at a time.
      for (const std::string& copy : shelf.copies) add(copy, JobKind::kCopy);
    }
    for (auto& [place, queue] : queues) {
      queue.name = queue.place = place;
      config_.queues.push_back(std::move(queue));
    }
  }

  void ReadQueue(const Section& entry) {
    entry.Allow({"name", "priority", "tables", "clusters", "backup", "restore"});
    Queue model{.label = entry.Require("name")};
    RequirePlainName(entry, "name", model.label);
    entry.Read("priority", model.priority, -kMostPriority, kMostPriority);
    std::vector<std::string> texts;
    model.patterns = ReadPatterns(entry, "tables", texts);
    entry.Read("backup", model.limits[JobKind::kBackup], 1, kMaxLimit);
    entry.Read("restore", model.limits[JobKind::kRestore], 1, kMaxLimit);
    std::vector<std::string> places = ReadPlaces(entry, "clusters", {kDatabase}, config_);
    for (const std::string& place : std::views::keys(config_.clusters)) {
      if (!entry.Has("clusters") && config_.FindQueue(place) != nullptr) places.push_back(place);
    }
    for (const std::string& place : places) {
      const Queue* const own = config_.FindQueue(place);
      if (own == nullptr) entry.Fail("clusters", fmt::format("no [[mirror]] uses {}", place));
      Queue queue = model;
      queue.place = place;
      queue.name = place + '.' + model.label;
      if (config_.FindQueue(queue.name) != nullptr)
        entry.Fail("name", fmt::format("{} has two queues called {}", place, model.label));
      std::erase_if(queue.limits,
                    [&](const auto& lane) { return !own->limits.contains(lane.first); });
      config_.queues.push_back(std::move(queue));
    }
  }

  void SettleLags(const Section& clusters) {
    for (auto& [name, lag] : config_.max_lags) lag = max_lag_;
    for (const std::string& name : clusters.keys()) {
      Config::Duration lag = max_lag_;
      clusters.Child(name).Read("max_lag", lag);
      if (config_.max_lags.contains(name)) config_.max_lags[name] = lag;
    }
  }

  Section file_;
  Config config_;
  Config::Duration max_lag_ = std::chrono::minutes(30);
  std::map<std::string, std::map<JobKind, int>> limits_;  // That the file gives; 0 if it does not.
};

}  // namespace

Config ReadConfig(const std::string& path, const Limits& limits) {
  return Reader(path, limits).Read();
}

}  // namespace caravan::service
