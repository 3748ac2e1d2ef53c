#include "service/config/workers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "archive/intake/declared.h"
#include "core/retention.h"
#include "health/doctor/checks.h"
#include "replicate/kafka/choose_target.h"
#include "service/config/names.h"

namespace caravan::service {
namespace {

using enum PlaceKind;

/// Its time of change is part of the signature, so that a reload takes up an edit.
std::string ReadOwnFile(const Section& entry, std::string_view key, WorkerEntry& worker) {
  std::string path;
  entry.ReadPath(key, path);
  std::error_code missing;  // Whoever reads it says so.
  worker.signature +=
      std::to_string(std::filesystem::last_write_time(path, missing).time_since_epoch().count());
  return path;
}

void ReadKafkaSource(const Section& entry, const Config& config, replicate::KafkaOptions& kafka) {
  std::ignore = entry.Require("format");
  entry.Parse("format", [&](const auto& name) { kafka.format = replicate::ParseFormat(name); });
  entry.Read("base", kafka.base);
  if (kafka.has_database())
    kafka.base = config.places.at(RequirePlace(entry, "base", {kDatabase}, config));
  entry.Read("base_position", kafka.base_position);
  entry.Read("keys", kafka.keys);
  entry.Read("settings", kafka.settings);
  entry.Read("skip", kafka.skips);
  std::vector<std::string> risks;
  entry.Read("accept", risks);
  entry.Blame("accept", [&] {
    for (const std::string& risk : risks) kafka.accepted.insert(replicate::ParseRisk(risk));
  });
}

void ReadReplicate(const Section& entry, const Section& clusters, Config& config,
                   WorkerEntry& worker) {
  Section::Keys keys = {"name",      "source",     "store",       "targets",      "tables",
                        "exclude",   "batch_rows", "batch_bytes", "batch_every",  "max_spill",
                        "max_chain", "pause",      "into_schema", "kafka_config", "jobs",
                        "memory",    "max_rate"};
  const Section::Keys of_database = {"slot", "publication"};
  const Section::Keys of_kafka = {"format",   "base", "base_position", "keys",
                                  "settings", "skip", "accept"};
  for (const auto* more : {&of_database, &of_kafka})
    keys.insert(keys.end(), more->begin(), more->end());
  entry.Allow(keys);
  worker.source = RequirePlace(entry, "source", {kDatabase, kKafka}, config);
  worker.store = ClaimShelf(entry, "store", Shelf::Use::kStream, worker.source, config);
  worker.targets = ReadPlaces(entry, "targets", {kDatabase, kKafka}, config);
  auto& [url, request, database, kafka] = worker.work.emplace<ReplicateEntry>();
  url = config.places.at(worker.source);
  const bool is_kafka = KindOf(url) == kKafka;
  for (const std::string_view key : is_kafka ? of_database : of_kafka) {
    if (entry.Has(key))
      entry.Fail(key,
                 fmt::format("{} is for {} source", key, is_kafka ? "a database as" : "a Kafka"));
  }

  request.store = config.places.at(worker.store);
  entry.ReadCount("batch_rows", request.batching.rows);
  entry.ReadSize("batch_bytes", request.batching.bytes);
  entry.Read("batch_every", request.batching.every);
  entry.ReadSize("max_spill", request.batching.max_spill);
  entry.ReadCount("max_chain", request.batching.max_chain);
  entry.Parse("pause", [&](const auto& text) { request.pauses = {follow::Window(text).text()}; });
  ReadPatterns(entry, "tables", database.choice.tables);
  ReadPatterns(entry, "exclude", database.choice.excluded);
  entry.Read("slot", database.slot);
  entry.Read("publication", database.publication);
  kafka.config = worker.kafka_config = ReadOwnFile(entry, "kafka_config", worker);
  kafka.choice = database.choice;
  if (is_kafka) ReadKafkaSource(entry, config, kafka);
  worker.signature += kafka.base;

  for (const std::string& target : worker.targets) {
    const auto cluster = config.clusters.find(target);
    follow::DatabaseOptions options;
    if (cluster != config.clusters.end()) options = cluster->second.options;
    entry.Read("into_schema", options.into_schema);
    const std::string& place = config.places.at(target);
    if (place == kafka.base) kafka.access = options.access;
    entry.Blame("targets", [&] {
      request.targets.push_back(replicate::ChooseTarget(place, url, options, kafka));
    });
    worker.signature += place + clusters.Child(target).signature();
    config.max_lags[target] = {};
  }
}

std::vector<archive::intake::Match> ReadMatches(const Section& matches) {
  std::vector<archive::intake::Match> all;
  for (const std::string& name : matches.keys()) {
    if (matches.HasTable(name))
      matches.Fail(name, R"(a nested field goes in quotes: { "user.plan" = "paid" })");
    matches.Read(name, all.emplace_back(name).value);
  }
  return all;
}

void ReadArchive(const Section& entry, const Section& /*clusters*/, Config& config,
                 WorkerEntry& worker) {
  entry.Allow({"name",         "source",    "archive", "match",       "match_header", "from",
               "accept_gaps",  "format",    "schema",  "max_columns", "time_field",   "batch_every",
               "seal_every",   "seal_size", "sort_by", "min_keep",    "spool",        "spool_limit",
               "kafka_config", "group",     "jobs",    "memory",      "max_rate"});
  worker.source = RequirePlace(entry, "source", {kKafka}, config);
  worker.store = ClaimShelf(entry, "archive", Shelf::Use::kArchive, worker.source, config);
  archive::intake::Request& request = worker.work.emplace<ArchiveEntry>().request;
  worker.kafka_config = ReadOwnFile(entry, "kafka_config", worker);
  entry.Blame("kafka_config", [&] {
    request.source = kafka::Access::Read(config.places.at(worker.source), worker.kafka_config);
  });
  request.place = config.places.at(worker.store);
  entry.Read("group", request.group);
  entry.Read("accept_gaps", request.accept_gaps);
  request.from = entry.Moment("from");

  archive::intake::Rules& rules = request.rules;
  rules.fields = ReadMatches(entry.Child("match"));
  rules.headers = ReadMatches(entry.Child("match_header"));
  entry.Read("time_field", rules.time_field);
  entry.Parse("format", [&](const std::string& format) {
    rules.raw = format == "raw";
    if (!rules.raw && format != "json") throw Error("it is json or raw");
    if (rules.raw && (entry.Has("match") || entry.Has("time_field") || entry.Has("schema")))
      throw Error("raw has no fields for match, time_field or schema", "filter with match_header");
  });
  if (const std::string schema = ReadOwnFile(entry, "schema", worker); !schema.empty())
    entry.Blame("schema", [&] { request.declared = archive::intake::ReadDeclaredColumns(schema); });
  entry.Read("max_columns", request.max_columns, 0, 1500);

  entry.Read("batch_every", request.batch_every);
  entry.Read("seal_every", request.sealing.every);
  request.batch_every = std::min(request.batch_every, request.sealing.every);
  entry.ReadSize("seal_size", request.sealing.bytes);
  entry.Read("sort_by", request.sort_by);
  entry.Parse("min_keep", [&](const auto& text) { request.min_keep = ParseRetention(text); });
  request.spool_folder = std::filesystem::temp_directory_path();
  entry.ReadPath("spool", request.spool_folder);
  entry.ReadSize("spool_limit", request.spool_limit);
  constexpr int kMostUsefulJobs = 4;
  worker.limits.jobs = std::min(worker.limits.jobs, kMostUsefulJobs);
}

void ReadGuard(const Section& entry, const Section& /*clusters*/, Config& config,
               WorkerEntry& worker) {
  entry.Allow({"name", "cluster", "rules", "apply", "every", "record"});
  worker.source = RequirePlace(entry, "cluster", {kDatabase}, config);
  auto& options = worker.work.emplace<health::guard::Options>();
  options.url = config.places.at(worker.source);
  std::ignore = entry.Require("rules");
  const std::string rules = ReadOwnFile(entry, "rules", worker);
  entry.Blame("rules", [&] { options.rules = health::guard::ReadRules(rules); });
  entry.Read("apply", options.apply);
  entry.Read("every", options.every);
  entry.ReadPath("record", options.record);
}

std::vector<std::string> ReadChecks(const Section& entry, std::string_view key) {
  const auto known =
      health::doctor::AllChecks() | std::views::transform(&health::doctor::Check::name);
  std::vector<std::string> names;
  entry.Read(key, names);
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    entry.Fail(key, "there is no check called " + Excerpt(name),
               fmt::format("it takes {}", fmt::join(known, ", ")));
  }
  return names;
}

void ReadDoctor(const Section& entry, const Section& clusters, Config& config,
                WorkerEntry& worker) {
  entry.Allow({"name", "cluster", "schedule", "only", "skip", "timeout", "idle_for", "open_for",
               "blocked_for", "export_for", "min_size"});
  worker.source = RequirePlace(entry, "cluster", {kDatabase}, config);
  DoctorEntry& doctor = worker.work.emplace<DoctorEntry>();
  entry.Parse("schedule", [&](const std::string& text) { doctor.schedule = Schedule(text); });
  health::doctor::Options& options = doctor.options;
  options.url = config.places.at(worker.source);
  options.only = ReadChecks(entry, "only");
  options.skipped = ReadChecks(entry, "skip");
  entry.Read("timeout", options.timeout);
  entry.Read("idle_for", options.idle_for);
  entry.Read("open_for", options.open_for);
  entry.Read("blocked_for", options.blocked_for);
  entry.Read("export_for", options.export_for);
  entry.ReadSize("min_size", options.min_size);
  const warehouse::Access& access = config.clusters.at(worker.source).options.access;
  options.listen = access.listen;
  options.advertise = access.advertise;
  options.tls_folder = access.tls_folder;
  options.allow_plaintext = access.allow_plaintext;
  worker.signature += clusters.Child(worker.source).signature();
}

}  // namespace

void ReadWorkers(const Section& file, Config& config) {
  for (const auto& [kind, read] : {std::pair("replicate", &ReadReplicate),
                                   {"archive", &ReadArchive},
                                   {"guard", &ReadGuard},
                                   {"doctor", &ReadDoctor}}) {
    std::set<std::string> names;
    for (const Section& entry : file.Children(kind)) {
      WorkerEntry worker{.kind = kind, .limits = config.limits};
      read(entry, file.Child("clusters"), config, worker);
      ReadLimits(entry, worker.limits);
      worker.name = worker.store.empty() ? worker.source : worker.store;
      entry.Read("name", worker.name);
      RequirePlainName(entry, "name", worker.name);
      if (!names.insert(worker.name).second) {
        entry.Fail("name", fmt::format("two [[{}]] entries are called {}", kind, worker.name),
                   R"(give one of them name = "…")");
      }
      worker.signature +=
          fmt::format("{} {} {} {} {} {}", entry.signature(), config.places.at(worker.source),
                      worker.store.empty() ? "" : config.places.at(worker.store),
                      worker.limits.jobs, worker.limits.memory, worker.limits.max_rate);
      config.workers.push_back(std::make_shared<const WorkerEntry>(std::move(worker)));
    }
  }
}

}  // namespace caravan::service
