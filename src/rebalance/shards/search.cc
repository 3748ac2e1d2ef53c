#include "rebalance/shards/search.h"

#include <algorithm>
#include <utility>

namespace caravan::rebalance {
namespace {

// What one step looks at, so that its cost does not grow with the cluster.
constexpr size_t kBestPartners = 4;
constexpr size_t kChancePartners = 2;
constexpr size_t kPiecesForMoves = 24;
constexpr size_t kPiecesForSwaps = 8;
constexpr size_t kPiecesForTrades = 64;
constexpr size_t kMostInATrade = 32;
constexpr size_t kPiecesForPruning = 48;

constexpr int kMendingPasses = 6;
constexpr int64_t kWorkOfAStep = 12;

}  // namespace

Search::Search(const Problem& problem, Layout& layout, uint64_t seed)
    : problem_(problem), layout_(layout), dice_(seed) {
  for (int node = 0; node < problem.nodes; ++node) {
    if (problem.capacity[node] > 0) takers_.push_back(node);
  }
  for (const Piece& piece : problem.pieces) {
    overhead_ +=
        0.02 * static_cast<double>(piece.price) / static_cast<double>(problem.pieces.size());
  }
}

/// Visits a stretch of the list from a random place, or all of a short one.
template <typename Visit>
void Search::Sample(const std::vector<int>& list, size_t most, const Visit& visit) {
  const size_t count = std::min(list.size(), most);
  size_t place = dice_.Below(list.size());
  work_ += static_cast<int64_t>(count);
  for (size_t done = 0; done < count; ++done) {
    visit(list[place]);
    if (++place == list.size()) place = 0;
  }
}

template <typename Visit>
void Search::ForEachMove(const Step& step, const Visit& visit) const {
  const int from = layout_.at()[step.piece];
  if (step.whole_cells) {
    const int group = problem_.pieces[step.piece].row;
    for (const int piece : layout_.PiecesIn(group, from)) visit(piece, step.to);
    for (const int piece : layout_.PiecesIn(group, step.to)) visit(piece, from);
    return;
  }
  visit(step.piece, step.to);
  if (step.other >= 0) visit(step.other, from);
}

Load Search::Gain(int row, int group, Load load, int from, int to) const {
  if (row != group && layout_.GainInRow(group, load, from, to) < 0) return 0;
  return layout_.Gain(group, load, from, to);
}

void Search::Mend(int64_t budget) {
  for (int pass = 0; pass < kMendingPasses && layout_.excess() > 0; ++pass) {
    const Load before = layout_.excess();
    pending_ = layout_.faults();
    // Cells take turns, so that the first does not use up the best partners, or the budget.
    while (!pending_.empty()) {
      int& cell = pending_[dice_.Below(pending_.size())];
      if (layout_.IsFault(cell) && MendCell(cell, budget)) continue;
      cell = pending_.back();
      pending_.pop_back();
    }
    if (layout_.excess() == before) break;
  }
}

bool Search::MendCell(int cell, int64_t budget) {
  const int row = cell / problem_.nodes;
  const int node = cell % problem_.nodes;
  const bool over = layout_.IsOver(cell);
  ChoosePartners(row, node, over);
  Step best;
  for (const auto weigh : {&Search::WeighMoves, &Search::WeighSwaps, &Search::WeighTrades}) {
    for (const int partner : partners_) {
      (this->*weigh)(row, over ? node : partner, over ? partner : node, budget, best);
    }
    if (best.piece < 0) continue;
    moves_.clear();
    ForEachMove(best, [this](int piece, int to) { moves_.emplace_back(piece, to); });
    for (const auto& [piece, to] : moves_) layout_.Move(piece, to);
    return true;
  }
  return false;
}

void Search::ChoosePartners(int row, int node, bool emptiest) {
  work_ += kWorkOfAStep + std::ssize(takers_) / 2;
  ranked_.clear();
  for (const int other : takers_) {
    if (other == node) continue;
    const double level =
        static_cast<double>(layout_.LoadOf(problem_.Cell(row, other))) / problem_.capacity[other];
    ranked_.emplace_back(emptiest ? level : -level, other);
  }
  if (ranked_.size() > kBestPartners + kChancePartners) {
    std::ranges::partial_sort(ranked_, ranked_.begin() + kBestPartners);
    for (size_t place = kBestPartners; place < kBestPartners + kChancePartners; ++place) {
      std::swap(ranked_[place], ranked_[place + dice_.Below(ranked_.size() - place)]);
    }
    ranked_.resize(kBestPartners + kChancePartners);
  }
  partners_.clear();
  for (const auto& [level, other] : ranked_) partners_.push_back(other);
}

void Search::WeighMoves(int row, int from, int to, int64_t budget, Step& best) {
  Sample(layout_.PiecesIn(row, from), kPiecesForMoves, [&](int piece) {
    const Piece& it = problem_.pieces[piece];
    const Load gain = Gain(row, it.row, it.load, from, to);
    if (gain > 0) Weigh({.piece = piece, .to = to}, gain, budget, best);
  });
}

void Search::WeighSwaps(int row, int from, int to, int64_t budget, Step& best) {
  Sample(layout_.PiecesIn(row, from), kPiecesForSwaps, [&](int piece) {
    const Piece& it = problem_.pieces[piece];
    Sample(layout_.PiecesIn(it.row, to), kPiecesForSwaps, [&](int other) {
      const Load difference = it.load - problem_.pieces[other].load;
      const Load gain = difference > 0 ? Gain(row, it.row, difference, from, to) : 0;
      if (gain > 0) Weigh({.piece = piece, .to = to, .other = other}, gain, budget, best);
    });
  });
}

void Search::WeighTrades(int row, int from, int to, int64_t budget, Step& best) {
  if (row < problem_.groups) return;
  Sample(layout_.PiecesIn(row, from), kPiecesForTrades, [&](int piece) {
    const int group = problem_.pieces[piece].row;
    if (layout_.PiecesIn(group, from).size() + layout_.PiecesIn(group, to).size() > kMostInATrade)
      return;
    const Step step{.piece = piece, .to = to, .whole_cells = true};
    Load difference = 0;
    ForEachMove(step, [&](int each, int node) {
      difference += (node == to ? 1 : -1) * problem_.pieces[each].load;
    });
    const Load gain = difference > 0 ? Gain(row, group, difference, from, to) : 0;
    if (gain > 0) Weigh(step, gain, budget, best);
  });
}

void Search::Weigh(Step step, Load gain, int64_t budget, Step& best) {
  int64_t price = 0;
  int64_t bytes = layout_.bytes();
  ForEachMove(step, [&](int piece, int to) {
    price += layout_.Departure(piece, to) * problem_.pieces[piece].price;
    bytes += layout_.Departure(piece, to) * problem_.pieces[piece].bytes;
  });
  step.score = static_cast<double>(gain) * (1 + noise_ * dice_.Share()) /
               (static_cast<double>(std::max<int64_t>(price, 0)) + overhead_);
  if (step.score <= best.score || bytes > budget) return;
  bool is_legal = true;
  ForEachMove(step, [&](int piece, int to) {
    is_legal = is_legal && piece != held_ && layout_.CanMove(piece, to);
  });
  if (is_legal) best = step;
}

void Search::Refine(int64_t effort) {
  const auto standing = [this] { return std::pair(layout_.excess(), layout_.price()); };
  const int64_t patience = 40 + 10 * std::ssize(problem_.pieces);
  const int64_t end = work_ + effort;
  Prune(layout_.moved().size());
  layout_.Keep();
  for (int64_t in_vain = 0; work_ < end && in_vain < patience; ++in_vain) {
    if (layout_.excess() == 0 && layout_.price() == 0) break;
    const auto before = standing();
    noise_ = dice_.Share();
    Disturb();
    Mend();
    held_ = -1;
    if (layout_.excess() <= before.first) Prune(kPiecesForPruning);
    if (standing() < before) in_vain = 0;
    if (standing() > before) layout_.Undo();
    layout_.Keep();
  }
  noise_ = 0;
}

void Search::Disturb() {
  work_ += kWorkOfAStep;
  const int roll = dice_.Below(10);
  if (layout_.excess() > 0 && roll < 7) {
    const int cell = dice_.Among(layout_.faults());
    const int node = cell % problem_.nodes;
    const int other = dice_.Among(takers_);
    const bool over = layout_.IsOver(cell);
    const std::vector<int>& pieces = layout_.PiecesIn(cell / problem_.nodes, over ? node : other);
    if (!pieces.empty()) Force(dice_.Among(pieces), over ? other : node);
  } else if (layout_.moved().empty() || roll == 9) {
    const int piece = dice_.Below(problem_.pieces.size());
    Force(piece, dice_.Among(takers_));
  } else if (roll == 8) {
    const int piece = dice_.Among(layout_.moved());
    Force(piece, dice_.Among(takers_));
  } else {
    for (int count = 1 + dice_.Below(4); count > 0 && !layout_.moved().empty(); --count) {
      const int piece = dice_.Among(layout_.moved());
      Force(piece, layout_.origin()[piece]);
    }
  }
}

void Search::Force(int piece, int to) {
  if (!layout_.CanMove(piece, to)) return;
  layout_.Move(piece, to);
  held_ = piece;
}

void Search::Prune(size_t most) {
  pending_.clear();
  Sample(layout_.moved(), most, [this](int piece) { pending_.push_back(piece); });
  for (const int piece : pending_) {
    const Piece& it = problem_.pieces[piece];
    const int origin = layout_.origin()[piece];
    if (layout_.Gain(it.row, it.load, layout_.at()[piece], origin) >= 0 &&
        layout_.CanMove(piece, origin)) {
      layout_.Move(piece, origin);
    }
  }
}

}  // namespace caravan::rebalance
