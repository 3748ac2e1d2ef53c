#pragma once

#include <cstdint>
#include <vector>

namespace caravan::rebalance {

enum class Mirroring : std::uint8_t {
  kGroup,   // The mirrors of one host's primaries are all on one other host.
  kSpread,  // They are on as many other hosts as can be.
};

inline constexpr int kNoHost = -1;

/// The hosts of one content's primary and mirror. One of them may be kNoHost: it has to be built
/// before the other can move.
struct Pair {
  int primary = 0;
  int mirror = kNoHost;

  bool operator==(const Pair&) const = default;
};

/// Hosts are numbered with those that stay first.
struct Hosts {
  int staying = 0;
  int all = 0;  // With those that are retired but alive.
};

/// Whether one of the two has to wait on a third host, since its place is not yet free of the
/// other.
inline bool NeedsDetour(Pair from, Pair to) {
  if (from.primary == kNoHost) return to.primary == from.mirror;
  return to.mirror == from.primary && (from.mirror == to.primary || from.mirror == kNoHost);
}

/// The copies of a segment that it takes to get from one arrangement to the other.
int CountCopies(const std::vector<Pair>& from, const std::vector<Pair>& to);

/// An arrangement on the hosts that stay, of which there must be two, in which hosts differ by at
/// most one primary and one mirror, no pair shares a host, and mirrors follow `mirroring`. Of all
/// those, it is the one found to take the fewest copies. A pure function.
std::vector<Pair> Arrange(const std::vector<Pair>& now, Hosts hosts, Mirroring mirroring);

}  // namespace caravan::rebalance
