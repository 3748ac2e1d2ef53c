#include "archive/intake/load.h"

#include <arrow/buffer.h>
#include <arrow/util/compression.h>

#include <algorithm>
#include <array>

#include "core/pump.h"

namespace caravan::archive::intake {
namespace {

/// Smaller blocks are joined, so that their overhead does not outweigh them.
constexpr size_t kSmallBlock = 8 << 10;
constexpr size_t kSpillBytes = 1 << 20;

std::unique_ptr<arrow::util::Codec> SpillCodec() {
  return Unwrap(arrow::util::Codec::Create(arrow::Compression::LZ4));
}

uint8_t* BytesOf(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }

}  // namespace

Load::Load(const std::string& spool_folder, Sizes sizes, const Shredding& how, Surveyor& surveyor)
    : sizes_(sizes), how_(how), surveyor_(surveyor), spool_(spool_folder) {}

void Load::Add(Sifted sifted, int64_t messages) {
  Lots due;
  {
    const std::scoped_lock lock(mutex_);
    counts_.messages += messages;
    for (auto& [day, block] : sifted) {
      Lot& lot = lots_[day];
      lot.bytes += std::ssize(block);
      lot.held += std::ssize(block);
      held_ += std::ssize(block);
      if (!lot.blocks.empty() && lot.blocks.back().size() + block.size() <= kSmallBlock) {
        lot.blocks.back() += block;
      } else {
        if (!lot.blocks.empty()) lot.blocks.back().shrink_to_fit();
        lot.blocks.push_back(std::move(block));
      }
      if (lot.bytes < sizes_.lot) continue;
      held_ -= lot.held;
      due.insert(lots_.extract(day));
    }
    if (held_ > sizes_.waiting) MakeRoom(due);
  }
  for (auto& [day, lot] : due) MakeFiles(day, std::move(lot));
}

void Load::MakeRoom(Lots& due) {
  std::vector<Lots::iterator> largest;
  for (auto lot = lots_.begin(); lot != lots_.end(); ++lot) largest.push_back(lot);
  std::ranges::sort(largest, std::greater(), [](const auto& lot) { return lot->second.held; });
  if (largest.front()->second.held >= sizes_.lot / 4) {
    held_ -= largest.front()->second.held;
    due.insert(lots_.extract(largest.front()));
    return;
  }
  for (const auto& lot : largest) {
    if (held_ <= sizes_.waiting * 7 / 8) break;
    Spill(lot->second);
  }
}

void Load::Spill(Lot& lot) {
  const auto codec = SpillCodec();
  std::string joined;
  std::string packed;
  for (const std::string& block : lot.blocks) {
    joined += block;
    if (joined.size() < kSpillBytes && &block != &lot.blocks.back()) continue;
    packed.resize(codec->MaxCompressedLen(std::ssize(joined), BytesOf(joined)));
    packed.resize(Unwrap(
        codec->Compress(std::ssize(joined), BytesOf(joined), std::ssize(packed), BytesOf(packed))));
    lot.spilled.push_back({spool_.Put(std::array{std::string_view(packed)}), std::ssize(joined)});
    joined.clear();
  }
  lot.blocks.clear();
  held_ -= std::exchange(lot.held, 0);
}

void Load::MakeFiles(Day day, Lot lot) {
  std::vector<std::string> blocks;
  for (const auto& [ticket, bytes] : lot.spilled) {
    std::string packed = spool_.Get(ticket);
    spool_.Free(ticket);
    Unwrap(SpillCodec()->Decompress(ticket.bytes, BytesOf(packed), bytes,
                                    BytesOf(blocks.emplace_back(bytes, '\0'))),
           "cannot read the spool");
  }
  std::ranges::move(lot.blocks, std::back_inserter(blocks));

  const std::vector<Record> records = Unpack(blocks);
  const Counts counts = Shred(records, how_, surveyor_, [&](const auto& batches) {
    FreshFile file = EncodeFresh(day, batches);
    std::vector<std::string_view> pieces;
    for (const auto& buffer : file.bytes) pieces.emplace_back(*buffer);
    const Spool::Ticket ticket = spool_.Put(pieces);
    const std::scoped_lock lock(mutex_);
    files_.push_back({std::move(file.entry), ticket});
    counts_ += {.files = 1, .bytes = ticket.bytes};
  });
  const std::scoped_lock lock(mutex_);
  counts_ += counts;
}

void Load::Finish(Job& job) {
  // Lots that lie in memory go first, to make room for those that come back from the spool.
  std::vector<std::pair<Day, Lot>> left(std::move_iterator(lots_.begin()),
                                        std::move_iterator(lots_.end()));
  lots_.clear();
  std::ranges::sort(left, std::greater(), [](const auto& each) { return each.second.held; });
  RunSideBySide(left.size(), job,
                [&](size_t i) { MakeFiles(left[i].first, std::move(left[i].second)); });
}

size_t Load::days() const {
  const std::scoped_lock lock(mutex_);
  return lots_.size();
}

FreshFile Load::Read(const File& file) const {
  return {file.entry, {arrow::Buffer::FromString(spool_.Get(file.ticket))}};
}

}  // namespace caravan::archive::intake
