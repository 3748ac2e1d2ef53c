#include "replicate/kafka/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "pg/url.h"
#include "replicate/kafka/continuity.h"
#include "replicate/kafka/tables.h"
#include "store/store.h"

namespace caravan::replicate {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kStreamPrefix = "kafka/";
/// How often offsets alone are committed, and open transactions looked for.
constexpr std::chrono::seconds kChoresEvery{60};
constexpr std::chrono::seconds kResyncEvery{5};

/// One run, from a journal's position on.
class Session {
 public:
  Session(const kafka::Access& access, const KafkaOptions& options, const Dialect& dialect,
          KafkaProgress progress, Journal& journal, Job& job)
      : journal_(journal),
        job_(job),
        progress_(std::move(progress)),
        committed_(journal.position()),
        feed_(access, options, dialect, progress_, job),
        base_(options, job),
        tables_(options, progress_, {dialect, journal, base_, job}, [this](bool after_copy) {
          if (after_copy) feed_.MarkOverlap();
          Commit();
        }) {}

  void Run(bool until_caught_up) {
    tables_.CopyChosen();
    Clock::time_point resync;
    for (auto chores = Clock::now() + kChoresEvery;;) {
      if (Clock::now() > resync) {
        tables_.Resync();
        resync = Clock::now() + kResyncEvery;
      }
      feed_.BeginRound();
      while (feed_.Step([this](const Delivery& delivery) { Take(delivery); })) CommitIfDue();
      const bool was_whole = is_whole();
      if (!was_whole && feed_.is_past_overlap()) {
        for (auto& [name, table] : progress_.tables) table.overlaps = false;
      }
      const bool is_done = until_caught_up && is_whole();
      if (is_done || was_whole != is_whole() || Clock::now() > chores) {
        Commit();
        if (const auto hold_up = feed_.FindHoldUp()) job_.Log(*hold_up);
        chores = Clock::now() + kChoresEvery;
      }
      if (is_done) return;
      CommitIfDue();
    }
  }

 private:
  void Take(const Delivery& delivery) {
    // Here the offsets are those from just before the event.
    if (journal_.is_due()) Commit();
    try {
      tables_.Take(delivery);
    } catch (const Refusal& error) {
      Refuse(delivery.partition, delivery.offset, error);
    } catch (const changes::Contradiction& error) {
      Refuse(delivery.partition, delivery.offset, error);
    } catch (const Error& error) {
      // A failure of the base or the store is no fault of the message, and may pass.
      if (error.kind() != ErrorKind::kUsage) throw;
      Refuse(delivery.partition, delivery.offset, error);
    }
  }

  [[nodiscard]] bool is_whole() const {
    return std::ranges::none_of(progress_.tables,
                                [](const auto& each) { return each.second.overlaps; });
  }

  void CommitIfDue() {
    journal_.ThrowIfFailed();
    if (journal_.is_due()) Commit();
  }

  void Commit() {
    std::string position = progress_.Write();
    if (position == committed_ && !journal_.has_pending()) return;
    committed_ = position;
    journal_.Commit(std::move(position), is_whole());
  }

  Journal& journal_;
  Job& job_;
  KafkaProgress progress_;
  std::string committed_;
  Feed feed_;
  Base base_;
  Tables tables_;
};

class KafkaCapture final : public Capture {
 public:
  KafkaCapture(const std::string& url, KafkaOptions options)
      : options_(std::move(options)),
        access_(kafka::Access::Read(url, options_.config)),
        dialect_(Dialect::From(options_)) {
    if (options_.has_database() && !pg::IsDatabaseUrl(options_.base)) {
      throw Error(ErrorKind::kUsage, "--base takes a database, or the word empty");
    }
    std::ignore = KeyChoice(options_.keys);
    const std::string& position = options_.base_position;
    if (!position.empty() &&
        (!options_.has_database() ||
         (position != "start" && !SourcePosition::OfDigits(position).exists()))) {
      throw Error(ErrorKind::kUsage,
                  "--base-position goes with --base DB, and takes start or a number");
    }
  }

  [[nodiscard]] std::string label() const override { return access_.address.label(); }

  [[nodiscard]] std::string default_store() const override {
    std::string name = access_.address.topics;
    std::ranges::replace_if(name, [](char c) { return c == '*' || c == ','; }, '_');
    return name.substr(0, 200) + ".store";
  }

  Plan Prepare(const store::Store* store, const std::string& /*store_id*/, Job& job) override {
    kafka::Cluster cluster(access_, job);
    cluster_id_ = cluster.Id();
    Plan plan{.stream = std::string(kStreamPrefix) + access_.address.topics};
    KafkaProgress progress;
    if (store != nullptr) {
      // A stream keeps its name when its pattern is widened.
      for (const auto& [name, stream] : store->state().streams) {
        if (!IsKafkaStream(name)) continue;
        KafkaProgress stored = KafkaProgress::Parse(stream.position);
        const auto is_matched = [&](const auto& topic) {
          return access_.address.Matches(topic.first);
        };
        if (name != plan.stream && std::ranges::none_of(stored.topics, is_matched)) continue;
        plan.stream = name;
        progress = std::move(stored);
        break;
      }
    }
    RequireSameCluster(progress);
    const std::vector<kafka::Topic> topics = cluster.Describe(cluster.List());
    if (topics.empty() && progress.topics.empty()) {
      throw Error(
          fmt::format("{} has no topic {}", access_.address.brokers, access_.address.topics),
          "check the name; '*' stands for any text");
    }
    const Job silent;
    Reconcile(access_.address, topics, cluster, options_, progress, silent);
    if (options_.has_database()) warehouse::Warehouse::Open(options_.base, options_.access, job);
    for (const auto& [name, table] : progress.tables) plan.tables.push_back(TableName::Parse(name));
    return plan;
  }

  void Run(Journal& journal, bool until_caught_up, Job& job) override {
    KafkaProgress progress = KafkaProgress::Parse(journal.position());
    cluster_id_ = kafka::Cluster(access_, job).Id();
    RequireSameCluster(progress);
    progress.cluster = cluster_id_;
    Session(access_, options_, dialect_, std::move(progress), journal, job).Run(until_caught_up);
  }

 private:
  void RequireSameCluster(const KafkaProgress& progress) const {
    if (progress.cluster.empty() || progress.cluster == cluster_id_) return;
    throw Refusal(fmt::format("the store's offsets are those of Kafka cluster {}, and {} is {}",
                              progress.cluster, access_.address.brokers, cluster_id_),
                  "check the brokers' addresses, or start a new store");
  }

  KafkaOptions options_;
  kafka::Access access_;
  Dialect dialect_;
  std::string cluster_id_;
};

}  // namespace

bool IsKafkaStream(const std::string& stream) { return stream.starts_with(kStreamPrefix); }

std::unique_ptr<Capture> OpenKafkaCapture(const std::string& url, KafkaOptions options) {
  return std::make_unique<KafkaCapture>(url, std::move(options));
}

}  // namespace caravan::replicate
