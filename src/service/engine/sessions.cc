#include "service/engine/sessions.h"

#include <algorithm>

namespace caravan::service {

std::shared_ptr<Session> Sessions::Take(const std::shared_ptr<const Config>& config,
                                        const std::string& key, const Limits& limits) {
  const std::scoped_lock lock(mutex_);
  // The one used last, so that the others can lapse.
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const auto& session) {
    return session->config == config && session->key == key &&
           session->job.limits().jobs == limits.jobs;
  });
  if (found == idle_.rend()) return std::make_shared<Session>(config, key, limits);
  std::shared_ptr<Session> session = std::move(*found);
  idle_.erase(std::next(found).base());
  Progress& progress = session->job.progress();
  progress.rows = progress.done = progress.total = 0;
  return session;
}

void Sessions::Return(std::shared_ptr<Session> session) {
  // What it and its server remember of tables would otherwise only grow.
  constexpr int kMostRuns = 250;
  if (++session->runs >= kMostRuns || session->job.stop_token().stop_requested()) return;
  session->used = Now();
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(session));
}

void Sessions::CloseIdle(std::chrono::microseconds idle) {
  std::vector<std::shared_ptr<Session>> closing;  // Outside the lock.
  const std::scoped_lock lock(mutex_);
  while (!idle_.empty() && Now() - idle_.front()->used >= idle) {
    closing.push_back(std::move(idle_.front()));
    idle_.erase(idle_.begin());
  }
}

}  // namespace caravan::service
