#include "rebalance/shards/layout.h"

#include <ranges>

namespace caravan::rebalance {

Layout::Layout(const Problem& problem, const Placement& origin)
    : problem_(problem),
      origin_(origin),
      at_(origin),
      room_(problem.RoomLeft(origin)),
      room_at_origin_(room_),
      in_cell_(problem.Cell(problem.totals(), 0), origin.size()),
      on_node_(problem.nodes, origin.size()),
      moved_(1, origin.size()),
      faults_(1, problem.Cell(problem.rows, 0)) {
  for (const Load load : problem.Loads(origin)) cells_.push_back({.load = load});
  for (int piece = 0; piece < std::ssize(at_); ++piece) {
    if (problem.pieces[piece].pinned) continue;
    on_node_.Add(at_[piece], piece);
    if (problem.rows > 1) in_cell_.Add(problem.Cell(problem.pieces[piece].row, at_[piece]), piece);
  }
}

void Layout::SetBands(const Bands& bands) {
  for (int row = 0; row < problem_.rows; ++row) {
    for (int node = 0; node < problem_.nodes; ++node) {
      if (problem_.capacity[node] == 0) continue;
      const int cell = problem_.Cell(row, node);
      Replace(cell, {cells_[cell].load, problem_.LoadAt(bands[row].low, node),
                     problem_.LoadAt(bands[row].high, node)});
    }
  }
}

bool Layout::CanMove(int piece, int to) const {
  // A node that is past its reserve may still keep what it has.
  const int64_t least = to == origin_[piece] ? std::min<int64_t>(room_at_origin_[to], 0) : 0;
  return room_[to] - problem_.RoomFor(piece, to) >= least && problem_.MayMove(at_, piece, to);
}

void Layout::Move(int piece, int to) {
  if (at_[piece] == to) return;
  journal_.emplace_back(piece, at_[piece]);
  Place(piece, to);
}

void Layout::MoveAll(const Placement& to) {
  for (int piece = 0; piece < std::ssize(to); ++piece) Move(piece, to[piece]);
}

void Layout::Undo() {
  for (const auto& [piece, node] : std::views::reverse(journal_)) Place(piece, node);
  Keep();
}

void Layout::Place(int piece, int to) {
  const Piece& it = problem_.pieces[piece];
  const int departure = Departure(piece, to);
  if (departure > 0) moved_.Add(0, piece);
  if (departure < 0) moved_.Remove(0, piece);
  price_ += departure * it.price;
  bytes_ += departure * it.bytes;

  const int from = std::exchange(at_[piece], to);
  room_[from] += problem_.RoomFor(piece, from);
  room_[to] -= problem_.RoomFor(piece, to);
  on_node_.Remove(from, piece);
  on_node_.Add(to, piece);
  AddLoad(problem_.Cell(problem_.totals(), from), -it.load);
  AddLoad(problem_.Cell(problem_.totals(), to), it.load);
  if (problem_.rows == 1) return;
  in_cell_.Remove(problem_.Cell(it.row, from), piece);
  in_cell_.Add(problem_.Cell(it.row, to), piece);
  AddLoad(problem_.Cell(it.row, from), -it.load);
  AddLoad(problem_.Cell(it.row, to), it.load);
}

void Layout::Replace(int index, const Cell& cell) {
  const Load before = std::exchange(cells_[index], cell).Excess(0);
  const Load after = cell.Excess(0);
  excess_ += after - before;
  if (before == 0 && after > 0) faults_.Add(0, index);
  if (before > 0 && after == 0) faults_.Remove(0, index);
}

void Layout::AddLoad(int index, Load load) {
  Cell cell = cells_[index];
  cell.load += load;
  Replace(index, cell);
}

}  // namespace caravan::rebalance
