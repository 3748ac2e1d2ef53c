#include "archive/intake/shift.h"

#include <arrow/type.h>

#include <algorithm>
#include <mutex>

#include "archive/intake/values.h"
#include "core/pump.h"
#include "core/throttle.h"

namespace caravan::archive::intake {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int64_t kMiB = 1 << 20;
constexpr auto kFeedWait = 20ms;
/// So often even a quiet topic is committed, by which `status` knows that it is not behind.
constexpr auto kQuietCommits = 1min;
/// A backfill over more days than this commits kBackfillStretch times less often, since each
/// commit makes a file for every day.
constexpr size_t kFewDays = 8;
constexpr int kBackfillStretch = 30;

class Shift {
 public:
  Shift(const Post& post, const kafka::Membership::Share& share, const Positions& start,
        Edges edges, const Offsets* goal)
      : post_(post),
        request_(post.request),
        edition_(share.edition),
        goal_(goal),
        budget_(post.work.limits()),
        how_{.topic = post.origin.topic().name,
             .raw = request_.rules.raw,
             .file_bytes = budget_.load.lot * 5 / 4},
        surveyor_(post.archive.schema()->fields(), request_.max_columns, request_.rules.time_field),
        throttle_(post.work),
        ends_(edges.readable),
        courier_(post, std::move(edges)) {
    for (const int partition : share.partitions) {
      const Position& position = start.at(partition);
      sent_[partition] = {position.next, position.epoch};
      as_of_[partition] = position.as_of;
    }
    post.membership.Publish(sent_);
    feed_.emplace(request_.source, how_.topic, post.report.group, sent_, budget_.feed);
  }

  ShiftEnd Work() {
    for (;;) {
      auto load = std::make_unique<Load>(request_.spool_folder, budget_.load, how_, surveyor_);
      Job crew(post_.work, post_.work.limits());
      Fill(*load, crew);
      if (post_.membership.share().lost_at > edition_ || !courier_.is_well()) {
        courier_.Wait();
        return ShiftEnd::kChanged;
      }
      load->Finish(crew);
      if (courier_.is_busy() && load->spooled_bytes() >= request_.spool_limit / 2) {
        post_.work.Log("the spool is full; reading pauses until it is committed");
      }
      if (!courier_.Wait()) return ShiftEnd::kChanged;
      ends_ = courier_.edges().readable;

      const std::optional<ShiftEnd> end = Ending();
      // Offsets that are gone are no loss if another archiver has them, which the commit finds out.
      if (!end || HasMoved() || gone_) {
        const kafka::Bookmarks from = std::exchange(sent_, feed_->reached());
        courier_.Send({std::move(load), surveyor_.layout(), from, sent_, as_of_});
      }
      if (!end) continue;
      feed_.reset();
      if (!courier_.Wait()) return ShiftEnd::kChanged;
      if (gone_) std::rethrow_exception(gone_);
      return *end;
    }
  }

 private:
  /// The threads take turns at the feed, and each sifts and encodes what it took.
  void Fill(Load& load, Job& crew) {
    const Clock::time_point start = Clock::now();
    std::mutex turn;
    bool is_full = false;
    RunSideBySide(crew.limits().jobs, crew, [&](size_t) {
      Sieve sieve(request_.rules);
      for (;; crew.ThrowIfCancelled()) {
        std::unique_lock lock(turn);
        is_full = is_full || IsDue(load, Clock::now() - start);
        if (is_full) return;
        std::vector<kafka::Feed::Delivery> taken = Take();
        lock.unlock();
        if (taken.empty()) continue;
        Sifted sifted = sieve.Sift(taken);
        const int64_t count = std::ssize(taken);
        taken.clear();  // They pin whole fetches, and making a file takes long.
        load.Add(std::move(sifted), count);
      }
    });
  }

  std::vector<kafka::Feed::Delivery> Take() {
    std::vector<kafka::Feed::Delivery> taken;
    try {
      taken = feed_->Take(kFeedWait);
    } catch (const kafka::OffsetGone&) {
      gone_ = std::current_exception();
    }
    for (size_t i = 0; i < taken.size(); ++i) {
      if (i + 1 < taken.size() && taken[i + 1].partition == taken[i].partition) continue;
      if (const auto time = KafkaTime(taken[i].message.timestamp())) {
        as_of_[taken[i].partition] = std::min(Time(std::chrono::microseconds(*time)), Now());
      }
    }
    if (post_.work.limits().max_rate > 0) {
      int64_t bytes = 0;
      for (const auto& each : taken) bytes += std::ssize(each.message.value().value_or(""));
      throttle_.Admit(bytes);
    }
    post_.asked.progress().rows += std::ssize(taken);
    post_.asked.progress().done += std::ssize(taken);
    return taken;
  }

  [[nodiscard]] bool IsDue(const Load& load, Clock::duration age) const {
    if (Ending() || !courier_.is_well() || load.spooled_bytes() >= request_.spool_limit / 2)
      return true;
    // In an outage one load grows, so that it leaves no heap of small files behind.
    if (age < request_.batch_every || courier_.is_busy()) return false;
    if (!HasMoved()) return age >= kQuietCommits;
    return load.days() <= kFewDays || HasReached(ends_) ||
           age >= request_.batch_every * kBackfillStretch;
  }

  [[nodiscard]] std::optional<ShiftEnd> Ending() const {
    if (goal_ != nullptr && HasReached(*goal_)) return ShiftEnd::kCaughtUp;
    if (post_.asked.stop_token().stop_requested()) return ShiftEnd::kStopped;
    if (gone_ || post_.membership.share().edition != edition_) return ShiftEnd::kChanged;
    return std::nullopt;
  }

  [[nodiscard]] bool HasReached(const Offsets& offsets) const {
    return std::ranges::all_of(feed_->reached(), [&](const auto& each) {
      const auto offset = offsets.find(each.first);
      return offset == offsets.end() || each.second.next >= offset->second;
    });
  }

  [[nodiscard]] bool HasMoved() const {
    return !std::ranges::equal(sent_, feed_->reached(), [](const auto& one, const auto& other) {
      return one.second.next == other.second.next;
    });
  }

  const Post& post_;
  const Request& request_;
  int64_t edition_;
  const Offsets* goal_;
  Budget budget_;
  Shredding how_;
  Surveyor surveyor_;
  Throttle throttle_;
  Offsets ends_;
  kafka::Bookmarks sent_;  // Where the last shipment ends.
  std::map<int, Time> as_of_;
  std::exception_ptr gone_;
  std::optional<kafka::Feed> feed_;
  Courier courier_;
};

}  // namespace

Budget::Budget(const Limits& limits) : sealing(limits) {
  const int64_t usable = limits.worker_bytes() * limits.jobs;
  feed = usable / 4;
  load.waiting = usable / 5;
  // A lot is held twice while it becomes a file: as records and as columns.
  load.lot = std::clamp(usable / 10 / limits.jobs, kMiB, 64 * kMiB);
  sealing.jobs = 1;
  sealing.memory = limits.memory - usable * 4 / 5;
}

ShiftEnd WorkShift(const Post& post, const kafka::Membership::Share& share, const Positions& start,
                   Edges edges, const Offsets* goal) {
  return Shift(post, share, start, std::move(edges), goal).Work();
}

}  // namespace caravan::archive::intake
