#include "archive/intake/keeper.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"

namespace caravan::archive::intake {

using namespace std::chrono_literals;

Keeper::Keeper(std::string place, SealOptions options, std::chrono::seconds delay, Job& job,
               Limits limits)
    : place_(std::move(place)),
      options_(options),
      job_(job, limits),
      thread_([this, delay](const std::stop_token& stop) { Work(stop, delay); }) {}

Keeper::~Keeper() { job_.Cancel(); }

void Keeper::Work(const std::stop_token& stop, std::chrono::seconds delay) {
  const auto pace = std::clamp<std::chrono::microseconds>(options_.every / 2, 100ms, 5s);
  std::chrono::microseconds pause = delay;
  while (!stop.stop_requested() && !job_.stop_token().stop_requested()) {
    Job round(job_, job_.limits());
    const std::stop_callback cancel(stop, [&round] { round.Cancel(); });
    try {
      round.Sleep(pause);
      Tend(/*all=*/false, round);
      pause = pace;
    } catch (const std::exception& error) {
      if (stop.stop_requested() || job_.stop_token().stop_requested()) return;
      job_.Log(fmt::format("cannot seal: {}; trying again", error.what()));
      pause = std::clamp<std::chrono::microseconds>(pause * 2, pace, 1min);
    }
  }
}

void Keeper::Tend(bool all, Job& job) {
  if (!sealer_) {
    folder_ = storage::Folder::Open(place_, job_.stop_token());
    archive_ = Archive::Open(*folder_);
    if (!archive_) throw Error("the archive at " + folder_->label() + " is gone");
    sealer_ = std::make_unique<Sealer>(*archive_, options_);
  }
  const Sealed sealed = all ? sealer_->SealAll(job) : sealer_->Tend(job);
  sealed_.files += sealed.files;
  sealed_.rows += sealed.rows;
  sealed_.bytes += sealed.bytes;
}

Sealed Keeper::Stop() {
  thread_ = {};
  return sealed_;
}

Sealed Keeper::Finish(bool all, Limits limits, const Patience& patience) {
  patience.WithStorage([&] {
    Job round(job_, limits);
    Tend(all, round);
  });
  return sealed_;
}

}  // namespace caravan::archive::intake
