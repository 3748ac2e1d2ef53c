#include "replicate/postgres/session.h"

#include <fmt/format.h>

#include <algorithm>

#include "pg/url.h"
#include "replicate/capture.h"
#include "replicate/postgres/publication.h"
#include "replicate/postgres/reading.h"
#include "replicate/postgres/retention.h"
#include "replicate/resync.h"

namespace caravan::replicate::wal {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestBetweenSurveys = 5s;
constexpr pg::Lsn kLogSegment = 16 << 20;
constexpr pg::Lsn kLittleLog = 64 << 10;

}  // namespace

bool Session::Timer::Rings() {
  if (Clock::now() < due) return false;
  due = Clock::now() + interval;
  return true;
}

Session::Session(const pg::Address& address, const Choice& choice, Position position,
                 Journal& journal, Job& job)
    : journal_(journal),
      job_(job),
      catalog_(ConnectToCatalog(address, job.stop_token())),
      address_(catalog_.address()),
      log_(ConnectToLog(address_, job)),
      position_(std::move(position)),
      roster_(journal, position_, choice, job) {}

void Session::Run(bool until_caught_up) {
  try {
    Open();
    const pg::Lsn start = MarkLog(catalog_);
    if (until_caught_up) goal_ = start;
    if (roster_.TakeDoubt()) Doubt(start);
    if (!ReadBacklog(start)) {
      StartStream();
      for (pg::LogStream::Message message; !Take(stream_->Next(message) ? &message : nullptr);) {
      }
    }
  } catch (const Error& error) {
    if (stream_ && error.kind() == ErrorKind::kCancelled) stream_->ThrowIfFailed();
    throw;
  }
  journal_.Flush();
  if (!stream_) StartStream();  // Just to confirm.
  stream_->Close();
  retention_timer_.due = {};
  DoChores();
}

void Session::Open() {
  const History history = Identify(*log_);
  const bool has_slot = FindIdleSlot(catalog_, position_.slot, job_).has_value();
  std::optional<SlotStart> slot;
  if (position_.lsn == 0) {
    if (has_slot) DropSlot(catalog_, position_.slot);  // Its snapshot ended with the last try.
    position_.history = history;
    position_.is_making_slot = false;
    // The publication must be older than the slot, which looks it up as of each change.
    Resurvey();
    slot = MakeSlot(address_, position_.slot, job_);
    position_.lsn = slot->lsn;
  }
  RequireContinuity(catalog_, history, position_);
  decoder_.emplace(roster_, position_.lsn, std::bind_front(&Session::Inquire, this));
  Resurvey();
  DoChores();
  Copy(std::move(slot));
}

bool Session::ReadBacklog(pg::Lsn end) {
  bool is_checked = false;
  bool has_ended = false;
  PeekAtBacklog(address_, position_, end, job_, [&](const pg::LogStream::Message& message) {
    if (!std::exchange(is_checked, true)) RequireContinuity(catalog_, position_.history, position_);
    has_ended = has_ended || Take(&message);
  });
  return has_ended;
}

void Session::StartStream() {
  journal_.Flush();
  stream_ =
      StartReplication(*std::exchange(log_, std::nullopt), position_, decoder_->position(), job_);
  RequireContinuity(catalog_, position_.history, position_);  // Nobody else can move it now.
}

bool Session::Take(const pg::LogStream::Message* message) {
  const pg::Lsn before = decoder_->position();
  if (message != nullptr) {
    decoder_->Take(*message);
    is_urgent_ = is_urgent_ || message->is_urgent;
  }
  if (decoder_->is_in_transaction()) return false;
  const auto has_reached = [&](pg::Lsn lsn) { return before < lsn && decoder_->position() >= lsn; };
  if (message != nullptr && !journal_.is_full() && Clock::now() < tend_at_ &&
      !has_reached(settles_at_) && !has_reached(goal_.value_or(0))) {
    return false;
  }
  const bool has_ended = Tend(message == nullptr);
  tend_at_ = Clock::now() + 2ms;
  return has_ended;
}

void Session::Doubt(pg::Lsn until) {
  settles_at_ = until;
  is_settled_ = false;
}

bool Session::Tend(bool is_idle) {
  journal_.ThrowIfFailed();
  // Changes that wait for a copy cannot be committed, so past a point the source must keep them.
  const bool is_flooded = journal_.backlog() > journal_.batching().max_spill / 2;
  do {
    TendCopier(copying_ != nullptr && is_flooded ? 100ms : 0ms);
  } while (is_flooded && copying_ != nullptr);
  if (roster_.TakeDoubt()) Doubt(MarkLog(catalog_));

  const bool has_passed = decoder_->position() >= settles_at_;
  const bool may_end = goal_ && decoder_->position() >= *goal_ && has_passed && !copier_;
  const bool is_due = journal_.is_due() || (has_passed && !is_settled_) || ShouldMoveSlot() ||
                      (may_end && roster_.unready().empty());
  const auto between = std::min<Clock::duration>(journal_.batching().every, kLongestBetweenSurveys);
  const auto now = Clock::now();
  const bool needs_survey =
      is_due || is_urgent_ || now - surveyed_ >= between || (may_end && is_idle);
  if (!needs_survey || (now < rested_ && !may_end && !journal_.is_full())) return false;

  if (may_end) sequences_timer_.due = {};
  DoChores();
  if (is_due) {
    if (Commit() && may_end && roster_.unready().empty()) return true;
  } else {
    Resurvey();
    ForgetSeen();
  }
  is_urgent_ = false;
  if (goal_ && !roster_.obstacles().empty()) throw Refusal(ListProblems(roster_.obstacles()));
  Copy(std::nullopt);
  return false;
}

bool Session::ShouldMoveSlot() const {
  const pg::Lsn gap = decoder_->position() - position_.lsn;
  const auto waited = Clock::now() - committed_;
  if (gap == 0) return false;
  return is_urgent_ || waited >= 5min || (gap >= kLittleLog && waited >= 10s) ||
         (gap >= kLogSegment && waited >= journal_.batching().every);
}

bool Session::Commit() {
  // A full batch ends with its last transaction, and in a backlog the last survey is later than
  // that.
  const bool is_seen = (journal_.is_full() && ForgetSeen()) || AwaitVisibility();
  if (roster_.TakeDoubt() || !is_seen) Doubt(MarkLog(catalog_));
  is_settled_ = decoder_->position() >= settles_at_;
  if (is_settled_) roster_.Settle();
  const bool whole = is_settled_ && !roster_.awaits_table();

  const pg::Lsn lsn = decoder_->position();
  std::set<uint32_t> stale = roster_.unready();
  const bool is_needless = !journal_.has_pending() && !journal_.is_due() && requests_.empty() &&
                           whole == journal_.is_whole() && stale == position_.stale &&
                           !ShouldMoveSlot() && lsn - position_.lsn < kLittleLog;
  if (is_needless) return whole;
  position_.lsn = lsn;
  position_.stale = std::move(stale);
  journal_.Commit(position_.Pack(), whole,
                  [stream = std::weak_ptr(stream_), lsn, &folder = journal_.store().folder(),
                   requests = std::exchange(requests_, {})] {
                    if (const auto open = stream.lock()) open->Confirm(lsn);
                    for (const std::string& file : requests) folder.Remove(file);
                  });
  committed_ = Clock::now();
  return whole;
}

void Session::Resurvey() {
  TakeSurvey();
  if (AdjustPublication(catalog_, survey_)) TakeSurvey();
}

void Session::TakeSurvey() {
  const auto began = Clock::now();
  survey_ = BeginSurvey(catalog_, roster_.choice(), position_.publication);
  surveyed_ = Clock::now();
  rested_ = surveyed_ + 4 * (surveyed_ - began);
  if (!survey_.publication.problems.empty())
    throw Refusal(ListProblems(survey_.publication.problems));
  if (!survey_.publication.exists && position_.lsn != 0) {
    throw Refusal(fmt::format("the publication {} is gone, and the slot is of no use without it",
                              position_.publication),
                  "run the command with --drop and then without, to copy each table again");
  }
  roster_.Reconcile(survey_, catalog_);
  catalog_.Execute("COMMIT");
}

bool Session::ForgetSeen() {
  std::erase_if(decoder_->transactions(), std::bind_front(&Survey::Sees, &survey_));
  return decoder_->transactions().empty();
}

bool Session::AwaitVisibility() {
  // A commit reaches the log a moment before other sessions see it; longer if it waits for a
  // standby.
  for (auto pause = 1ms;; pause *= 4) {
    Resurvey();
    if (ForgetSeen()) return true;
    if (pause > 1s) return false;
    job_.Sleep(pause);
  }
}

bool Session::Inquire(uint32_t transaction, uint32_t relation) {
  const bool is_unwanted =
      survey_.relations.contains(relation) && roster_.Find(relation) == nullptr;
  if (is_unwanted) return true;
  const bool is_seen = survey_.Sees(transaction) || AwaitVisibility() || survey_.Sees(transaction);
  if (!survey_.relations.contains(relation)) roster_.NoticeStranger(is_seen);
  return is_seen;
}

void Session::Copy(std::optional<SlotStart> slot) {
  if (copier_) return;
  std::set<uint32_t> oids = roster_.ToCopy(survey_);
  if (oids.empty()) return;
  job_.Log(oids.size() == 1 ? "copying " + survey_.tables.at(*oids.begin()).name.label()
                            : fmt::format("copying {} tables", oids.size()));
  const bool has_slot = slot.has_value();
  copier_ =
      std::make_unique<Copier>(Copier::Order{address_, roster_.choice(), position_.publication,
                                             std::move(oids), std::move(slot)},
                               journal_, job_);
  // The stream must not pass the copy's position before that is known. If a long transaction holds
  // up the slot, it goes on all the same, and the copy may have to be begun again.
  TendCopier(has_slot || goal_ ? std::chrono::milliseconds(24h) : slot_patience_);
}

void Session::TendCopier(std::chrono::milliseconds patience) {
  if (!copier_) return;
  if (copying_ == nullptr) {
    const Copier::Start* const start = copier_->AwaitStart(patience);
    if (start == nullptr) return;
    if (decoder_->position() > start->lsn) {
      copier_.reset();
      slot_patience_ *= 2;
      return Copy(std::nullopt);
    }
    slot_patience_ = 1s;
    roster_.BeginCopy(*(copying_ = start));
    return Resurvey();
  }
  std::optional<Copier::Files> files = copier_->AwaitFiles(patience);
  if (!files) return;
  roster_.EndCopy(*std::exchange(copying_, nullptr), std::move(*files));
  copier_.reset();
  job_.Log("the copy is complete");
}

void Session::DoChores() {
  const store::Store& store = journal_.store();
  if (sequences_timer_.Rings()) roster_.AdvanceSequences(catalog_);
  if (requests_timer_.Rings()) {
    for (const auto& [table, file] : ListResyncRequests(store)) {
      if (seen_requests_.insert(file).second && roster_.Resync(table)) requests_.push_back(file);
    }
  }
  if (const auto slot =
          retention_timer_.Rings() ? FindSlot(catalog_, position_.slot) : std::nullopt) {
    RecordRetention(store, {position_.slot, pg::DescribeUrl(address_.url), slot->retained, Now()});
  }
}

}  // namespace caravan::replicate::wal
