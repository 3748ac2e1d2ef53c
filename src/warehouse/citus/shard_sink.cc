#include "warehouse/citus/shard_sink.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "warehouse/postgres/router.h"

namespace caravan::citus {
namespace {

/// One thread's transactions on the workers.
using Sessions = std::map<Node, pg::Connection>;

class ShardSink final : public Sink {
 public:
  ShardSink(postgres::Load load, std::string key, const Workers& workers, Job& job)
      : load_(std::move(load)),
        key_(std::move(key)),
        workers_(workers),
        job_(job),
        columns_(QuoteNames(Table{.columns = load_.columns}.column_names())) {}

  [[nodiscard]] std::string label() const override { return load_.label; }

  void Start() override {
    guard_ = load_.session ? load_.session : load_.pool->Acquire();
    // A move or a split would leave behind the rows that are on their way. Releases differ in the
    // lock that those take, and this one keeps out all of them. It would keep out other loaders
    // too, so a caller with a session of its own counts the rows in the end instead.
    if (!load_.session) {
      guard_->Execute(fmt::format(
          "BEGIN; SET LOCAL lock_timeout = '5min'; LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE",
          load_.relation.sql()));
    }
    shards_ = FindShards();
  }

  std::unique_ptr<Writer> OpenWriter() override {
    const auto sessions = std::make_shared<Sessions>();
    const postgres::Router::Plan plan{
        .key = {key_},
        .parts = shards_.size(),
        .part_of =
            [this](uint32_t hash) {
              return std::ranges::lower_bound(shards_, static_cast<int32_t>(hash), {},
                                              &Shard::highest_hash) -
                     shards_.begin();
            },
        .block_bytes = std::min<size_t>(job_.limits().worker_bytes() / 2 / shards_.size(), 4 << 20),
        .send = [this, sessions](
                    size_t part, std::string& rows,
                    pg::CopyFormat format) { Copy(*sessions, shards_[part], rows, format); },
        .close =
            [this, sessions](const Staged& staged) {
              for (auto& [node, session] : *sessions) session.Execute("COMMIT");
              rejected_ += staged.rejected;
            }};
    return std::make_unique<postgres::Router>(load_, plan, job_);
  }

  Staged Finish() override {
    if (FindShards() != shards_) {
      throw Error(fmt::format("a shard of {} was moved while it was loaded", load_.label),
                  "run the copy again");
    }
    RequireRightShards();
    if (!load_.session) guard_->Execute("COMMIT");
    return {.rows = stored_, .rejected = rejected_};
  }

 private:
  std::vector<Shard> FindShards() {
    return ReadShards(*guard_, {&load_.relation, 1}).at(load_.relation);
  }

  void Copy(Sessions& sessions, const Shard& shard, std::string_view rows, pg::CopyFormat format) {
    auto found = sessions.find(shard.node);
    if (found == sessions.end()) {
      found = sessions.emplace(shard.node, workers_.Connect(shard.node)).first;
      found->second.Execute("BEGIN; SET LOCAL synchronous_commit = on");
    }
    pg::Connection& session = found->second;
    try {
      session.BeginCopyIn(fmt::format("COPY {} ({}) FROM STDIN {}", shard.name.sql(), columns_,
                                      pg::CopyOptions(format)));
      if (format == pg::CopyFormat::kBinary) session.PutCopyData(pg::kBinaryHeader);
      session.PutCopyData(rows);
      if (format == pg::CopyFormat::kBinary) session.PutCopyData(pg::kBinaryTrailer);
      stored_ += session.EndCopyIn();
    } catch (const pg::ServerError& error) {
      postgres::ThrowRefused(load_, error);
    }
  }

  /// A worker stores a row in any shard, and lookups would miss it. So the server's own hash has
  /// the last word on some rows of each.
  void RequireRightShards() {
    std::map<Node, std::string> samples;
    for (const Shard& shard : shards_) {
      samples[shard.node] += fmt::format(
          " OR EXISTS (SELECT FROM (SELECT {} AS key FROM {} LIMIT 100) t WHERE worker_hash(key) "
          "NOT BETWEEN {} AND {})",
          QuoteName(key_), shard.name.sql(), shard.lowest_hash, shard.highest_hash);
    }
    for (const auto& [node, sample] : samples) {
      if (!workers_.Connect(node).Query("SELECT false" + sample)[0].Bool(0)) continue;
      throw Error(
          fmt::format("the cluster hashes the key of {} in a way that Caravan does not know",
                      load_.label),
          "use --route coordinator");
    }
  }

  postgres::Load load_;
  std::string key_;
  const Workers& workers_;
  Job& job_;
  std::string columns_;
  pg::Pool::Lease guard_;
  std::vector<Shard> shards_;
  std::atomic<int64_t> stored_ = 0;
  std::atomic<int64_t> rejected_ = 0;
};

}  // namespace

std::unique_ptr<Sink> OpenShardSink(postgres::Load load, std::string key, const Workers& workers,
                                    Job& job) {
  return std::make_unique<ShardSink>(std::move(load), std::move(key), workers, job);
}

}  // namespace caravan::citus
