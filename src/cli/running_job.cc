#include "cli/running_job.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "core/sleep.h"

namespace caravan::cli {

using namespace std::chrono_literals;

RunningJob::RunningJob(Limits limits, const Console& console, bool endless)
    : job_(limits), signals_(job_) {
  job_.LogTo([&console](const std::string& line) { console.Log(line); });
  if (!console.quiet && !endless) {
    painter_ = std::jthread([this](const std::stop_token& done) { ShowProgress(done); });
  }
}

double RunningJob::Finish() {
  painter_ = {};
  return seconds();
}

double RunningJob::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void RunningJob::ShowProgress(const std::stop_token& done) {
  winsize terminal{};
  const bool redraws = ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) == 0;
  const size_t width = terminal.ws_col > 0 ? terminal.ws_col - 1 : 79;
  bool drawn = false;
  while (SleepUnlessStopped(redraws ? 200ms : 10s, done)) {
    const Progress& progress = job_.progress();
    const double share = progress.total > 0 ? static_cast<double>(progress.done) /
                                                  static_cast<double>(progress.total)
                                            : -1;
    const std::string line = ProgressLine(progress.rows, share, seconds());
    std::fputs((redraws ? fmt::format("\r{}\x1b[K", line.substr(0, width)) : line + '\n').c_str(),
               stderr);
    drawn = redraws;
  }
  if (drawn) std::fputs("\r\x1b[K", stderr);
}

std::string ProgressLine(int64_t rows, double share, double seconds) {
  constexpr int kBarWidth = 20;
  const auto rate = static_cast<int64_t>(static_cast<double>(rows) / seconds);
  const std::string counts = fmt::format("{}  {} rows/s", Count(rows, "row"), Count(rate));
  if (share < 0) return rows > 0 ? counts : "working for " + Duration(seconds);
  share = std::min(share, 1.0);
  std::string left;
  if (share > 0) {
    left = share > 0.9999 ? "finishing" : Duration(seconds * (1 - share) / share) + " left";
  }
  return fmt::format("[{:{}}] {:3.0f}%  {}  {}",
                     std::string(static_cast<size_t>(share * kBarWidth), '#'), kBarWidth,
                     share * 100, counts, left);
}

}  // namespace caravan::cli
