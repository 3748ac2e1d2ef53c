#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "replicate/postgres/decoder.h"

namespace caravan::replicate::wal {

/// One connection to a slot: reads it into a journal, copies the tables that need it, and decides
/// when to commit and whether that is whole.
class Session {
 public:
  /// `position` is the journal's, with its history, slot and publication filled in.
  Session(const pg::Address& address, const Choice& choice, Position position, Journal& journal,
          Job& job);

  /// As Capture::Run(). The journal may go on confirming until it is flushed or destroyed.
  void Run(bool until_caught_up);

  [[nodiscard]] const std::set<TableName>& left_out() const { return roster_.left_out(); }

 private:
  using Clock = std::chrono::steady_clock;

  /// A chore that is done now and then.
  struct Timer {
    Clock::duration interval;
    Clock::time_point due;

    /// True at first, and then once in each interval.
    bool Rings();
  };

  void Open();
  void StartStream();
  void Doubt(pg::Lsn until);
  // These three return whether it has caught up.
  bool ReadBacklog(pg::Lsn end);
  /// Null if the stream is quiet.
  bool Take(const pg::LogStream::Message* message);
  /// Between transactions.
  bool Tend(bool is_idle);
  [[nodiscard]] bool ShouldMoveSlot() const;
  /// Returns whether the store is whole now.
  bool Commit();

  void Resurvey();
  void TakeSurvey();
  /// Returns whether the survey shows all the transactions that were taken.
  bool ForgetSeen();
  /// Surveys until it does, or it has waited long.
  bool AwaitVisibility();
  bool Inquire(uint32_t transaction, uint32_t relation);
  void Copy(std::optional<SlotStart> slot);
  void TendCopier(std::chrono::milliseconds patience);
  void DoChores();

  Journal& journal_;
  Job& job_;
  pg::Connection catalog_;
  pg::Address address_;
  std::optional<pg::Connection> log_;  // Until the stream has it.
  Position position_;                  // As last committed.
  Roster roster_;
  Survey survey_;
  std::shared_ptr<pg::LogStream> stream_;
  std::optional<Decoder> decoder_;

  std::unique_ptr<Copier> copier_;
  const Copier::Start* copying_ = nullptr;
  std::chrono::milliseconds slot_patience_ = std::chrono::seconds(1);

  pg::Lsn settles_at_ = 0;  // No commit before this is whole.
  bool is_settled_ = true;  // The last commit was past it.
  std::optional<pg::Lsn> goal_;
  bool is_urgent_ = false;
  std::vector<std::string> requests_;  // Files to remove once their tables are known to be stale.
  std::set<std::string> seen_requests_;

  Clock::time_point tend_at_;
  Clock::time_point surveyed_;
  Clock::time_point rested_;  // Surveys take a small share of the source's time.
  Clock::time_point committed_ = Clock::now();
  Timer requests_timer_{std::chrono::seconds(1)};
  Timer sequences_timer_{std::chrono::seconds(10)};
  Timer retention_timer_{std::chrono::seconds(10)};
};

}  // namespace caravan::replicate::wal
