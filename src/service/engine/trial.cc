#include "service/engine/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <thread>

#include "archive/source.h"
#include "core/units.h"
#include "http/connection.h"
#include "kafka/cluster.h"
#include "pg/connection.h"
#include "pg/url.h"
#include "service/config/names.h"
#include "service/config/workers.h"
#include "service/state/state_file.h"

namespace caravan::service {
namespace {

std::string TryDatabase(const std::string& url, Job& job) {
  pg::Connection session({url}, job.stop_token());
  return fmt::format("{}, version {}", pg::DescribeUrl(url),
                     session.Query("SHOW server_version")[0].Text(0));
}

std::string TryKafka(const Config& config, const std::string& name, Job& job) {
  std::string properties;
  for (const auto& worker : config.workers) {
    if (worker->source == name || std::ranges::count(worker->targets, name) > 0)
      properties = worker->kafka_config;
  }
  const kafka::Access access = kafka::Access::Read(config.places.at(name), properties);
  return fmt::format("{}, {}", access.address.label(),
                     Count(std::ssize(kafka::Cluster(access, job).List()), "topic"));
}

std::string TryFolder(const Config& config, const std::string& name, Job& job) {
  const std::string& url = config.places.at(name);
  const auto folder = storage::Folder::Open(url, job.stop_token());
  if (config.FindQueue(name) == nullptr) return folder->label() + ", not used";
  if (!folder->is_remote()) storage::NearestFolder(storage::Resolve(url) / "file");
  const auto shelf = config.shelves.find(name);
  const bool is_archive =
      shelf != config.shelves.end() && shelf->second.use == Shelf::Use::kArchive;
  if (is_archive && archive::IsArchive(url, job)) return folder->label() + ", an archive";
  if (!is_archive && store::Store::IsOne(url, job))
    return fmt::format("{}, a store at version {}", folder->label(),
                       store::Store::Open(url, job)->state().version);
  for (const auto& file : folder->List("", "")) {
    if (!file.name.starts_with('.') && !file.name.starts_with('_'))
      throw Error(
          fmt::format("{} holds other files, such as {}", folder->label(), Excerpt(file.name)));
  }
  return folder->label() + ", to be made";
}

std::string TryPlace(const Config& config, const std::string& name, Job& job) {
  const PlaceKind kind = KindOf(config.places.at(name));
  if (kind == PlaceKind::kDatabase) return TryDatabase(config.places.at(name), job);
  return kind == PlaceKind::kKafka ? TryKafka(config, name, job) : TryFolder(config, name, job);
}

}  // namespace

std::vector<Trial> TryConfig(const std::string& path, Job& job) {
  const Config config = ReadConfig(path, job.limits());
  std::list<Trial> trials;
  std::vector<std::jthread> threads;
  const auto start = [&](const std::string& name, std::function<std::string()> attempt) {
    threads.emplace_back([&trial = trials.emplace_back(name), attempt = std::move(attempt)] {
      try {
        trial.found = attempt();
      } catch (const std::exception& error) {
        trial.error = error.what();
      }
    });
  };
  start("state", [&] {
    StateFile::Check(config.state);
    return config.state;
  });
  if (const Endpoint& endpoint = config.endpoint; !endpoint.tls_key.empty()) {
    start("tls", [&endpoint] {
      http::LoadTlsContext({endpoint.tls_certificate, endpoint.tls_key}, "");
      return endpoint.tls_certificate;
    });
  }
  for (const auto& place : config.places)
    start(place.first, [&] { return TryPlace(config, place.first, job); });
  threads.clear();
  job.ThrowIfCancelled();
  return {trials.begin(), trials.end()};
}

}  // namespace caravan::service
