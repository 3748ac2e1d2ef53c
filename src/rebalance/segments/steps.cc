#include "rebalance/segments/steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "core/error.h"

namespace caravan::rebalance {
namespace {

constexpr int kLastPort = 65535;
/// Where gpaddmirrors puts mirrors' ports, above the primaries'.
constexpr int kMirrorPortOffset = 1000;

/// Such a word is safe in an input file, which has no quoting, and through two shells.
std::string Plain(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c > 127 ||
           std::string_view("/._-:+@,=").find(c) != std::string_view::npos;
  };
  if (!word.empty() && word.front() != '-' && std::ranges::all_of(word, is_plain)) return word;
  throw Error(fmt::format("{} cannot be passed to Greenplum's utilities", Excerpt(word)),
              "hosts and data directories may hold letters, digits and / . _ - : + @ , =");
}

std::string Location(const Segment& segment) {
  return fmt::format("{}|{}|{}", Plain(segment.address), segment.port, Plain(segment.datadir));
}

/// Fails unless every segment is up and in sync. Greenplum promotes no mirror that is not.
constexpr const char* kRequireSync =
    R"x(psql -d postgres -XAtc "SELECT bool_and(mode = 's' AND status = 'u'))x"
    R"x( FROM gp_segment_configuration WHERE content >= 0" | grep -qx t)x";

class Writer {
 public:
  Writer(const Configuration& configuration, const std::vector<Destinations>& goals,
         const std::vector<std::string>& hosts, const std::vector<std::string>& retiring)
      : now_(configuration),
        contents_(ContentsOf(now_)),
        goals_(goals),
        hosts_(hosts),
        retiring_(retiring) {
    for (const Segment& segment : now_) {
      ports_.emplace(segment.hostname, segment.port);
      folders_.emplace(segment.hostname, segment.datadir);
      next_dbid_ = std::max(next_dbid_, segment.dbid + 1);
      if (segment.content < 0) continue;
      int& first = segment.prefers_primary ? first_primary_port_ : first_mirror_port_;
      first = std::min(first, segment.port);
    }
    if (first_mirror_port_ == kLastPort)
      first_mirror_port_ = first_primary_port_ + kMirrorPortOffset;
  }

  Procedure Write() {
    RecoverElsewhere();
    RecoverInPlace();
    AddMirrors();
    for (size_t before = -1; before != steps_.size();) {
      before = steps_.size();
      MoveMirrors();
      MovePrimaries();
    }
    RestoreRoles();
    return {std::move(steps_), std::move(now_)};
  }

 private:
  /// A segment with its peer.
  struct Member {
    Segment& it;
    Segment& peer;
    const std::string& goal;
    const std::string& peer_goal;

    [[nodiscard]] bool can_go() const { return it.hostname != goal && goal != peer.hostname; }
    [[nodiscard]] bool is_deadlocked() const {
      return it.hostname == peer_goal && peer.hostname == goal;
    }
  };

  /// Those that now act in that role, and have a peer.
  std::vector<Member> Acting(bool as_primary) {
    std::vector<Member> members;
    for (size_t index = 0; index < contents_.size(); ++index) {
      if (contents_[index].mirror < 0) continue;
      Segment& primary = now_[contents_[index].primary];
      Segment& mirror = now_[contents_[index].mirror];
      const Destinations& goal = goals_[index];
      members.push_back(primary.is_primary == as_primary
                            ? Member{primary, mirror, goal.primary, goal.mirror}
                            : Member{mirror, primary, goal.mirror, goal.primary});
    }
    return members;
  }

  void RecoverElsewhere() {
    Step step{.title = "Recover the segments that are down, on their new hosts"};
    for (const Member& member : Acting(false)) {
      if (member.it.is_up) continue;
      if (member.can_go()) {
        Relocate(member.it, member.goal, step);
      } else if (std::ranges::count(hosts_, member.it.hostname) == 0) {
        Relocate(member.it, ThirdHost(member.peer.hostname, member.peer_goal), step);
      }
    }
    Add(std::move(step), "gprecoverseg", " -a");
  }

  void RecoverInPlace() {
    if (std::ranges::all_of(Acting(false), [](const Member& member) { return member.it.is_up; }))
      return;
    for (const Member& member : Acting(false)) member.it.is_up = true;
    steps_.push_back(
        {.title = "Recover the segments that are down", .commands = {"gprecoverseg -a"}});
  }

  void AddMirrors() {
    Step step{.title = "Add mirrors"};
    for (size_t index = 0; index < contents_.size(); ++index) {
      const Destinations& goal = goals_[index];
      if (contents_[index].mirror >= 0 || goal.mirror.empty()) continue;
      Segment mirror = now_[contents_[index].primary];
      const std::string host =
          goal.mirror == mirror.hostname ? ThirdHost(goal.mirror, goal.primary) : goal.mirror;
      mirror.dbid = next_dbid_++;
      mirror.is_primary = mirror.prefers_primary = false;
      constexpr std::string_view kPrimary = "primary";
      if (const size_t at = mirror.datadir.rfind(kPrimary); at != std::string::npos) {
        mirror.datadir.replace(at, kPrimary.size(), "mirror");
      }
      Settle(mirror, host);
      step.input += fmt::format("{}|{}\n", mirror.content, Location(mirror));
      step.moves.push_back({.to = mirror});
      contents_[index].mirror = static_cast<int>(now_.size());
      now_.push_back(std::move(mirror));
    }
    Add(std::move(step), "gpaddmirrors", " -a");
  }

  void MoveMirrors() {
    Step step{.title = "Move mirrors"};
    for (const Member& member : Acting(false)) {
      if (member.can_go()) {
        Relocate(member.it, member.goal, step);
      } else if (member.is_deadlocked()) {
        Relocate(member.it, ThirdHost(member.goal, member.peer_goal), step);
      }
    }
    Add(std::move(step), "gpmovemirrors", "");
  }

  /// No utility moves a running primary. One that has failed over is recovered anywhere.
  void MovePrimaries() {
    Step step{
        .title = "Fail over from the primaries that move, and recover them on their new hosts",
        .commands = {kRequireSync}};
    for (const Member& member : Acting(true)) {
      if (!member.can_go()) continue;
      step.commands.push_back(
          fmt::format(R"(ssh -n {} ". $GPHOME/greenplum_path.sh && pg_ctl stop -m fast -D {}")",
                      Plain(member.it.address), Plain(member.it.datadir)));
      std::swap(member.it.is_primary, member.peer.is_primary);
      Relocate(member.it, member.goal, step);
    }
    step.commands.emplace_back("psql -d postgres -c 'SELECT gp_request_fts_probe_scan()'");
    // This one waits until the mirrors have taken over.
    step.commands.emplace_back(
        R"x(psql -d postgres -c "SELECT count(*) FROM gp_dist_random('gp_id')")x");
    Add(std::move(step), "gprecoverseg", " -a");
  }

  void RestoreRoles() {
    bool any = false;
    for (const Member& member : Acting(true)) {
      if (member.it.prefers_primary) continue;
      std::swap(member.it.is_primary, member.peer.is_primary);
      any = true;
    }
    if (!any) return;
    steps_.push_back({.title = "Return segments to their preferred roles",
                      .commands = {kRequireSync, "gprecoverseg -a -r"}});
  }

  /// Hosts take turns.
  const std::string& ThirdHost(const std::string& one, const std::string& other) {
    for (const bool may_be_retiring : {false, true}) {
      for (size_t tried = 0; tried < hosts_.size(); ++tried) {
        const std::string& host = hosts_[turn_++ % hosts_.size()];
        const bool is_retiring = std::ranges::count(retiring_, host) > 0;
        if (host != one && host != other && is_retiring == may_be_retiring) return host;
      }
    }
    throw Error("a primary has to trade hosts with its mirror, which takes a third host",
                "name one with --add-host");
  }

  void Relocate(Segment& segment, const std::string& host, Step& step) {
    const Segment from = segment;
    Settle(segment, host);
    step.input += fmt::format("{} {}\n", Location(from), Location(segment));
    step.moves.push_back({from, segment});
  }

  /// Ports and folders are never used again, so nothing depends on what a utility cleans up.
  void Settle(Segment& segment, const std::string& host) {
    // The utilities record the address that they are given as the host's name too.
    segment.hostname = segment.address = host;
    segment.is_up = true;
    segment.port = segment.prefers_primary ? first_primary_port_ : first_mirror_port_;
    while (!ports_.emplace(host, segment.port).second) ++segment.port;
    if (segment.port > kLastPort) throw Error(fmt::format("{} has no port left", Excerpt(host)));
    const std::string wanted = segment.datadir;
    for (int suffix = 2; !folders_.emplace(host, segment.datadir).second; ++suffix) {
      segment.datadir = fmt::format("{}_{}", wanted, suffix);
    }
  }

  void Add(Step step, std::string_view utility, std::string_view options) {
    if (step.moves.empty()) return;
    step.file = fmt::format("{}-{}.txt", steps_.size() + 1, utility);
    step.commands.push_back(fmt::format("{}{} -i {}", utility, options, step.file));
    steps_.push_back(std::move(step));
  }

  Configuration now_;
  std::vector<Content> contents_;
  const std::vector<Destinations>& goals_;
  const std::vector<std::string>& hosts_;
  const std::vector<std::string>& retiring_;
  std::set<std::pair<std::string, int>> ports_;
  std::set<std::pair<std::string, std::string>> folders_;
  int first_primary_port_ = kLastPort;
  int first_mirror_port_ = kLastPort;
  int next_dbid_ = 1;
  size_t turn_ = 0;
  std::vector<Step> steps_;
};

}  // namespace

Procedure WriteSteps(const Configuration& configuration, const std::vector<Destinations>& goals,
                     const std::vector<std::string>& hosts,
                     const std::vector<std::string>& retiring) {
  return Writer(configuration, goals, hosts, retiring).Write();
}

}  // namespace caravan::rebalance
