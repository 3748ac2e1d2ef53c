#include "archive/intake/courier.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/pump.h"

namespace caravan::archive::intake {
namespace {

constexpr int kUploadsAtOnce = 4;

}  // namespace

Courier::~Courier() {
  if (is_busy()) post_.work.Cancel();
}

void Courier::Send(Shipment shipment) {
  shipping_ = std::async(std::launch::async, [this, sent = std::move(shipment)]() mutable {
    const Shipment own = std::move(sent);  // Its spool is freed here, not with the future.
    try {
      return is_well_ = Ship(own);
    } catch (...) {
      is_well_ = false;
      throw;
    }
  });
}

bool Courier::is_busy() const {
  return shipping_.valid() &&
         shipping_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

bool Courier::Wait() { return !shipping_.valid() || shipping_.get(); }

bool Courier::Ship(const Shipment& shipment) {
  const Load& load = *shipment.load;
  // The library would read on in a topic that was made again.
  LookAtTopic();
  if (!AgreeOnColumns(*shipment.layout)) return false;

  Delivery delivery{.files = std::vector<delta::Add>(load.files().size())};
  Job uploads(post_.work, {.jobs = kUploadsAtOnce});
  RunSideBySide(load.files().size(), uploads, [&](size_t i) {
    FreshFile file = load.Read(load.files()[i]);
    post_.storage_patience.WithStorage([&] { post_.archive.Upload(file); });
    delivery.files[i] = std::move(file.entry);
  });
  for (const auto& [partition, to] : shipment.to) {
    const int64_t end = std::max(edges_.readable[partition], to.next);
    delivery.advances.push_back(
        {.partition = partition,
         .from = shipment.from.at(partition).next,
         .to = to.next,
         .epoch = to.leader_epoch,
         .end = end,
         .as_of = to.next == end ? edges_.time : shipment.as_of.at(partition)});
  }
  Receipt receipt;
  post_.storage_patience.WithStorage([&] { receipt = post_.archive.Deliver(delivery); });
  if (!receipt.committed()) {
    post_.work.Log(receipt.swept
                       ? "the files took too long to commit; reading their messages again"
                       : fmt::format("another archiver has moved {} on; going on from there",
                                     post_.origin.Label(receipt.fenced.front())));
    return false;
  }
  post_.report.counts += load.counts();
  post_.membership.Publish(shipment.to);
  return true;
}

bool Courier::AgreeOnColumns(const Layout& layout) {
  const arrow::FieldVector& ours = layout.schema()->fields();
  std::shared_ptr<arrow::Schema> theirs = post_.archive.schema();
  const auto differs = [&](const auto& column) {
    const auto other = theirs->GetFieldByName(column->name());
    return !other || !IsSameColumn(*column, *other);
  };
  if (std::ranges::none_of(ours, differs)) return true;
  post_.storage_patience.WithStorage(
      [&] { theirs = post_.archive.AddColumns(ours, kOwnColumns + post_.request.max_columns); });
  const auto column = std::ranges::find_if(ours, differs);
  if (column == ours.end()) return true;
  post_.work.Log(fmt::format("another archiver has settled column {} otherwise; reading again",
                             Excerpt((*column)->name())));
  return false;
}

void Courier::LookAtTopic() {
  const Edges before = edges_;
  post_.kafka_patience.WithKafka([&] { edges_ = post_.origin.Look(); });
  const auto is_held_at = [](const Edges& edges, int partition, int64_t offset) {
    return edges.readable.contains(partition) && edges.readable.at(partition) == offset &&
           edges.written.at(partition) > offset;
  };
  for (const auto& [partition, offset] : edges_.readable) {
    if (!is_held_at(before, partition, offset) || !is_held_at(edges_, partition, offset)) continue;
    if (std::exchange(reported_.emplace(partition, -1).first->second, offset) == offset) continue;
    post_.work.Log(post_.origin.DescribeHold(partition, offset));
  }
}

}  // namespace caravan::archive::intake
