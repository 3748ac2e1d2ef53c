#include "cli/signals.h"

#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "cli/console.h"

namespace caravan::cli {
namespace {

constexpr int kWakeUp = SIGUSR2;

sigset_t WatchedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, kWakeUp}) sigaddset(&signals, number);
  struct sigaction hang_up{};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // It is ignored under nohup.
  return signals;
}

}  // namespace

void BlockSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const sigset_t signals = WatchedSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

CancelOnSignal::CancelOnSignal(Job& job)
    : watcher_([&job](const std::stop_token& done) {
        const sigset_t signals = WatchedSignals();
        for (bool cancelled = false; !done.stop_requested();) {
          int number = 0;
          if (sigwait(&signals, &number) != 0 || number == kWakeUp) continue;
          if (std::exchange(cancelled, true)) std::_Exit(kFailed);
          job.Cancel();
        }
      }) {}

CancelOnSignal::~CancelOnSignal() {
  watcher_.request_stop();
  pthread_kill(watcher_.native_handle(), kWakeUp);
}

}  // namespace caravan::cli
