#include "rebalance/shards/problem.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <string_view>
#include <unordered_map>

namespace caravan::rebalance {
namespace {

/// The row of each shard, numbered as they first come.
std::vector<int> AssignRows(const Cluster& cluster, Balance balance) {
  std::vector<int> rows(cluster.shards.size(), 0);
  if (balance == Balance::kTotal) return rows;
  struct Group {
    int64_t pieces = 0;
    int row = -1;
  };
  std::unordered_map<std::string_view, Group> groups;
  for (const Shard& shard : cluster.shards) groups[shard.group].pieces += std::ssize(shard.nodes);
  const auto takers = std::ranges::count_if(cluster.nodes, &Node::takes_shards);
  int pool = -1;
  int next = 0;
  for (size_t shard = 0; shard < rows.size(); ++shard) {
    Group& group = groups[cluster.shards[shard].group];
    int& row = group.pieces < takers ? pool : group.row;
    if (row < 0) row = next++;
    rows[shard] = row;
  }
  return rows;
}

/// The power of two that brings all costs together to under 2^49. A load then survives being
/// divided by a capacity and multiplied again.
int ScaleExponent(const Cluster& cluster) {
  double total = 0;
  for (const Shard& shard : cluster.shards) {
    total += cluster.CostOf(shard) * static_cast<double>(shard.nodes.size());
  }
  return total > 0 ? 48 - std::ilogb(total) : 0;
}

/// Each move stalls writes for a moment, so a few bytes more are better than many moves more.
int64_t PriceOfAMove(const Cluster& cluster) {
  constexpr int64_t kShareOfAShard = 50;
  int64_t bytes = 0;
  for (const Shard& shard : cluster.shards) bytes += shard.bytes;
  return 1 + cluster.settings.base_cost + bytes / (kShareOfAShard * std::ssize(cluster.shards) + 1);
}

std::vector<double> MeanOfRest(const Problem& problem, double all_capacity) {
  const double largest = std::ranges::max(problem.capacity);
  std::vector<double> surplus(problem.rows);
  std::vector<double> capacity(problem.rows, all_capacity);
  const auto set_aside = [&](int row, Load load) {
    const double level = static_cast<double>(load) / largest;
    if (level <= problem.AroundMean(row).high || capacity[row] <= largest) return;
    surplus[row] += (level - problem.mean[row]) * largest;
    capacity[row] -= largest;
  };
  for (const Piece& piece : problem.pieces) {
    set_aside(piece.row, piece.load);
    if (problem.rows > 1) set_aside(problem.totals(), piece.load);
  }
  std::vector<double> means = problem.mean;
  for (int row = 0; row < problem.rows; ++row) {
    if (surplus[row] > 0) means[row] = std::max(means[row] - surplus[row] / capacity[row], 0.0);
  }
  return means;
}

}  // namespace

Problem::Problem(const Cluster& cluster, Balance balance)
    : nodes(static_cast<int>(cluster.nodes.size())),
      threshold(cluster.settings.threshold),
      improvement(cluster.settings.improvement) {
  for (const Node& node : cluster.nodes) {
    capacity.push_back(node.takes_shards() ? node.capacity : 0);
    room.push_back(node.free_bytes.value_or(kUnlimited));
  }
  if (const double largest = std::ranges::max(capacity); largest > 0) {
    for (double& each : capacity) each = std::ldexp(each, -std::ilogb(largest));
  }
  const std::vector<int> row_of = AssignRows(cluster, balance);
  groups = row_of.empty() ? 1 : std::ranges::max(row_of) + 1;
  rows = groups == 1 ? 1 : groups + 1;
  mean.resize(rows);

  const int64_t price_of_a_move = PriceOfAMove(cluster);
  const int exponent = ScaleExponent(cluster);
  for (int index = 0; const Shard& shard : cluster.shards) {
    const Piece piece{.shard = index,
                      .row = row_of[index],
                      .load = std::llround(std::ldexp(cluster.CostOf(shard), exponent)),
                      .bytes = shard.bytes,
                      .price = shard.bytes + price_of_a_move,
                      .first_copy = static_cast<int>(pieces.size()),
                      .copies = static_cast<int>(shard.nodes.size()),
                      .pinned = shard.pinned,
                      .allowed = shard.allowed ? &*shard.allowed : nullptr};
    ++index;
    for (const int node : shard.nodes) {
      pieces.push_back(piece);
      home.push_back(node);
      room[node] += piece.bytes;
      if (piece.pinned && capacity[node] == 0) continue;
      mean[piece.row] += static_cast<double>(piece.load);
      if (rows > 1) mean.back() += static_cast<double>(piece.load);
    }
  }
  const double all_capacity = std::accumulate(capacity.begin(), capacity.end(), 0.0);
  for (double& each : mean) each = all_capacity > 0 ? each / all_capacity : 0;
  mean_of_rest = MeanOfRest(*this, all_capacity);
}

Load Problem::LoadAt(double level, int node) const {
  return std::llround(std::min(level * capacity[node], static_cast<double>(kUnlimited)));
}

bool Problem::Suits(int piece, int node) const {
  const std::vector<int>* allowed = pieces[piece].allowed;
  return capacity[node] > 0 && (allowed == nullptr || std::ranges::binary_search(*allowed, node));
}

bool Problem::MayMove(const Placement& at, int piece, int node) const {
  const Piece& it = pieces[piece];
  const auto copies = std::span(at).subspan(it.first_copy, it.copies);
  return !it.pinned && Suits(piece, node) && std::ranges::find(copies, node) == copies.end();
}

std::vector<Load> Problem::Loads(const Placement& at) const {
  std::vector<Load> loads(Cell(rows, 0));
  for (size_t piece = 0; piece < at.size(); ++piece) {
    loads[Cell(pieces[piece].row, at[piece])] += pieces[piece].load;
    if (rows > 1) loads[Cell(totals(), at[piece])] += pieces[piece].load;
  }
  return loads;
}

std::vector<int64_t> Problem::RoomLeft(const Placement& at) const {
  std::vector<int64_t> left = room;
  for (int piece = 0; piece < std::ssize(at); ++piece) {
    left[home[piece]] -= pieces[piece].bytes - RoomFor(piece, home[piece]);
    left[at[piece]] -= RoomFor(piece, at[piece]);
  }
  return left;
}

Bands Problem::Spread(const Placement& at) const {
  const std::vector<Load> loads = Loads(at);
  Bands bands;
  for (int row = 0; row < rows; ++row) {
    Band& band = bands.emplace_back(Aim(row));
    for (int node = 0; node < nodes; ++node) {
      if (capacity[node] == 0) continue;
      const Load load = loads[Cell(row, node)];
      const double level = static_cast<double>(load) / capacity[node];
      if (load < LoadAt(band.low, node)) band.low = level;
      if (load > LoadAt(band.high, node)) band.high = level;
    }
  }
  return bands;
}

int64_t Problem::Stranded(const Placement& at) const {
  int64_t sum = 0;
  for (int piece = 0; piece < std::ssize(at); ++piece) {
    if (IsMisplaced(piece, at[piece])) sum += pieces[piece].price;
  }
  return sum;
}

int64_t Problem::Moved(const Placement& from, const Placement& to, int64_t Piece::* amount) const {
  int64_t sum = 0;
  for (size_t piece = 0; piece < to.size(); ++piece) {
    if (from[piece] != to[piece]) sum += pieces[piece].*amount;
  }
  return sum;
}

Placement Problem::Sorted(Placement at) const {
  for (size_t first = 0; first < at.size(); first += pieces[first].copies) {
    if (pieces[first].copies == 1) continue;
    std::ranges::sort(std::span(at).subspan(first, pieces[first].copies));
  }
  return at;
}

Placement Problem::Aligned(Placement at, const Placement& from) const {
  for (size_t piece = 0; piece < at.size(); ++piece) {
    const auto copies = std::span(at).subspan(pieces[piece].first_copy, pieces[piece].copies);
    const auto there = std::ranges::find(copies, from[piece]);
    if (there != copies.end()) std::swap(*there, at[piece]);
  }
  return at;
}

double Overreach(const Bands& spread, const Bands& bands) {
  double sum = 0;
  for (size_t row = 0; row < bands.size(); ++row) {
    sum += std::max(spread[row].high - bands[row].high, 0.0) +
           std::max(bands[row].low - spread[row].low, 0.0);
  }
  // Less than this is rounding.
  return sum < 1 ? 0 : sum;
}

}  // namespace caravan::rebalance
