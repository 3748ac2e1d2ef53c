#include "replicate/rebaser.h"

#include <fmt/format.h>

#include "store/compaction.h"

namespace caravan::replicate {
namespace {

constexpr int64_t kLinkBytes = 64 << 10;  // Opening a link costs about what reading this much does.

}  // namespace

void Rebaser::Look() {
  try {
    if (!store_) store_ = store::Store::Open(place_, job_);
    store_->Refresh();
    // Until it is whole, a table's changes need not fit its base.
    const auto stream = store_->state().streams.find(stream_);
    if (stream == store_->state().streams.end() || !stream->second.whole) return;
    std::vector<store::Head> heads;
    for (const auto& [id, head] : store_->state().tables) {
      if (head.stream == stream_ && !head.dropped && IsWorthRebasing(head)) heads.push_back(head);
    }
    if (heads.empty()) return;
    Job attempt(job_, job_.limits());
    store::RebaseLongChains(*store_, heads, max_chain_, attempt);
  } catch (const Error& error) {
    job_.ThrowIfCancelled();
    job_.Log(fmt::format("cannot rebase for now: {}", error.what()));
    store_.reset();
  }
}

bool Rebaser::IsWorthRebasing(const store::Head& head) {
  if (head.links <= max_chain_) return false;
  auto& [base, links] = weighed_[head.table];
  if (base == head.base && head.links < links + links / 4) return false;
  int64_t base_bytes = 0;
  int64_t change_bytes = head.links * kLinkBytes;
  for (const store::Entry& entry : store_->Chain(head)) {
    int64_t& bytes = entry.kind == store::Entry::Kind::kSnapshot ? base_bytes : change_bytes;
    for (const store::File& file : entry.files()) bytes += file.bytes;
  }
  base = head.base;
  links = head.links;
  return change_bytes >= base_bytes / 2;
}

}  // namespace caravan::replicate
