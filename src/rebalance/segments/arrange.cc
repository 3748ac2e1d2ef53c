#include "rebalance/segments/arrange.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "rebalance/dice.h"

namespace caravan::rebalance {
namespace {

constexpr int kRestarts = 8;
constexpr int kTriesForEachContent = 1'200;
constexpr int kMostTries = 1'000'000;
constexpr double kFirstHeat = 0.45;
constexpr double kLastHeat = 0.08;
/// Stands for a detour where there is no third host.
constexpr int kImpossible = 100;

int Copies(Pair from, Pair to, int detour) {
  return static_cast<int>(from.primary != to.primary) + static_cast<int>(from.mirror != to.mirror) +
         (NeedsDetour(from, to) ? detour : 0);
}

int DivideUp(int number, int by) { return (number + by - 1) / by; }

/// Simulated annealing, which passes through valid arrangements alone.
class Annealer {
 public:
  Annealer(const std::vector<Pair>& now, Hosts hosts, Mirroring mirroring, uint64_t seed)
      : now_(now),
        hosts_(hosts.staying),
        detour_(hosts.all > 2 ? 1 : kImpossible),
        mirroring_(mirroring),
        fewest_(static_cast<int>(now.size()) / hosts_),
        most_(DivideUp(static_cast<int>(now.size()), hosts_)),
        dice_(seed),
        pairs_(now.size()),
        primaries_(hosts_),
        mirrors_(hosts_),
        links_(hosts_ * hosts_) {}

  /// Whether the present arrangement is valid.
  bool Stay() {
    const auto stays = [&](int host) { return host != kNoHost && host < hosts_; };
    for (int content = 0; const Pair pair : now_) {
      if (!stays(pair.primary) || !stays(pair.mirror)) return false;
      Enter(content++, pair);
    }
    return std::ranges::all_of(std::views::iota(0, hosts_),
                               [&](int host) { return IsEven(host); }) &&
           std::ranges::all_of(now_, [&](Pair pair) { return IsValid(pair); });
  }

  std::pair<int, std::vector<Pair>> Run() {
    StartFromARing();
    std::pair best(copies_, pairs_);
    const auto tries = std::min<int64_t>(kTriesForEachContent * std::ssize(now_), kMostTries);
    const double cooling = std::pow(kLastHeat / kFirstHeat, 1.0 / static_cast<double>(tries));
    double heat = kFirstHeat;
    for (int64_t tried = 0; tried < tries; ++tried, heat *= cooling) {
      const int before = copies_;
      Change();
      const bool is_kept =
          std::ranges::all_of(journal_, [&](const auto& was) { return IsValidAfter(was); }) &&
          (copies_ <= before || dice_.Share() < std::exp((before - copies_) / heat));
      if (!is_kept) {
        for (const auto& [content, pair] : std::views::reverse(journal_)) Put(content, pair);
      }
      journal_.clear();
      if (copies_ < best.first) best = {copies_, pairs_};
    }
    return best;
  }

 private:
  /// Each host's mirrors are on the next host, or on the next few, in a random order of hosts.
  void StartFromARing() {
    std::vector<int> ring(hosts_);
    std::iota(ring.begin(), ring.end(), 0);
    for (int place = 1; place < hosts_; ++place)
      std::swap(ring[place], ring[dice_.Below(place + 1)]);
    for (int content = 0; content < std::ssize(now_); ++content) {
      const int ahead = mirroring_ == Mirroring::kGroup ? 0 : content / hosts_ % (hosts_ - 1);
      Enter(content, {ring[content % hosts_], ring[(content + 1 + ahead) % hosts_]});
    }
  }

  void Change() {
    const int one = dice_.Below(now_.size());
    const auto side = dice_.Below(2) == 0 ? &Pair::primary : &Pair::mirror;
    // Mostly toward where it is now, since that is what saves a copy.
    int host = now_[one].*side;
    if (host == kNoHost || host >= hosts_ || host == pairs_[one].*side || dice_.Below(4) == 0) {
      host = dice_.Below(hosts_);
    }
    const int other = FindOn(side, host);
    Pair mine = pairs_[one];
    Pair theirs = pairs_[other];
    const int roll = dice_.Below(32);
    if (roll == 0) return ExchangeHosts(side, mine.*side, host);
    if (roll < 4) return Set(one, theirs);
    if (roll < 8) {
      mine.*side = host;
      return Set(one, mine);
    }
    if (roll < 16 || mirroring_ == Mirroring::kGroup) {
      std::swap(mine, theirs);
    } else {
      std::swap(mine.*side, theirs.*side);
    }
    Set(one, mine);
    Set(other, theirs);
  }

  /// A content with that side on that host, or any if there is none.
  int FindOn(int Pair::* side, int host) {
    int content = dice_.Below(pairs_.size());
    for (int tries = 4 * hosts_; tries > 0 && pairs_[content].*side != host; --tries) {
      content = dice_.Below(pairs_.size());
    }
    return content;
  }

  void ExchangeHosts(int Pair::* side, int one, int other) {
    for (int content = 0; content < std::ssize(pairs_); ++content) {
      Pair pair = pairs_[content];
      if (pair.*side != one && pair.*side != other) continue;
      pair.*side = one + other - pair.*side;
      Set(content, pair);
    }
  }

  [[nodiscard]] bool IsEven(int host) const {
    return std::min(primaries_[host], mirrors_[host]) >= fewest_ &&
           std::max(primaries_[host], mirrors_[host]) <= most_;
  }

  [[nodiscard]] bool IsValid(Pair pair) const {
    const int links = links_[pair.primary * hosts_ + pair.mirror];
    if (pair.primary == pair.mirror || !IsEven(pair.primary) || !IsEven(pair.mirror)) return false;
    if (mirroring_ == Mirroring::kSpread) return links <= DivideUp(most_, hosts_ - 1);
    return links == primaries_[pair.primary] && links == mirrors_[pair.mirror];
  }

  [[nodiscard]] bool IsValidAfter(const std::pair<int, Pair>& was) const {
    return IsEven(was.second.primary) && IsEven(was.second.mirror) && IsValid(pairs_[was.first]);
  }

  void Set(int content, Pair pair) {
    journal_.emplace_back(content, pairs_[content]);
    Put(content, pair);
  }

  void Put(int content, Pair pair) {
    Tally(content, -1);
    Enter(content, pair);
  }

  void Enter(int content, Pair pair) {
    pairs_[content] = pair;
    Tally(content, 1);
  }

  void Tally(int content, int sign) {
    const Pair pair = pairs_[content];
    primaries_[pair.primary] += sign;
    mirrors_[pair.mirror] += sign;
    links_[pair.primary * hosts_ + pair.mirror] += sign;
    copies_ += sign * Copies(now_[content], pair, detour_);
  }

  const std::vector<Pair>& now_;
  int hosts_;
  int detour_;
  Mirroring mirroring_;
  int fewest_;  // Primaries on a host, and mirrors.
  int most_;
  Dice dice_;
  std::vector<Pair> pairs_;
  std::vector<int> primaries_;
  std::vector<int> mirrors_;
  std::vector<int> links_;  // The pairs between each two hosts.
  int copies_ = 0;
  std::vector<std::pair<int, Pair>> journal_;
};

}  // namespace

int CountCopies(const std::vector<Pair>& from, const std::vector<Pair>& to) {
  int copies = 0;
  for (size_t content = 0; content < to.size(); ++content) {
    copies += Copies(from[content], to[content], 1);
  }
  return copies;
}

std::vector<Pair> Arrange(const std::vector<Pair>& now, Hosts hosts, Mirroring mirroring) {
  if (Annealer(now, hosts, mirroring, 0).Stay()) return now;
  auto best = Annealer(now, hosts, mirroring, 0).Run();
  for (int seed = 1; seed < kRestarts; ++seed) {
    auto found = Annealer(now, hosts, mirroring, seed).Run();
    if (found.first < best.first) best = std::move(found);
  }
  return best.second;
}

}  // namespace caravan::rebalance
