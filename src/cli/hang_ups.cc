#include "cli/hang_ups.h"

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace caravan::cli {
namespace {

sigset_t SetOf(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  return signals;
}

}  // namespace

void TakeHangUps() {
  const sigset_t hang_up = SetOf({SIGHUP});
  pthread_sigmask(SIG_BLOCK, &hang_up, nullptr);
  std::signal(SIGHUP, SIG_DFL);
}

bool WaitForHangUp() {
  const sigset_t watched = SetOf({SIGHUP, SIGINT, SIGTERM});
  int number = 0;
  sigwait(&watched, &number);
  if (number == SIGHUP) return true;
  const sigset_t fatal = SetOf({SIGINT, SIGTERM});
  pthread_sigmask(SIG_UNBLOCK, &fatal, nullptr);
  return false;
}

}  // namespace caravan::cli
