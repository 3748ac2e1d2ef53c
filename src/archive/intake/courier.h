#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <vector>

#include "archive/archive.h"
#include "archive/intake/intake.h"
#include "archive/intake/load.h"
#include "archive/intake/origin.h"
#include "archive/intake/patience.h"
#include "kafka/group.h"

namespace caravan::archive::intake {

/// What the parts of one archiver share.
struct Post {
  const Request& request;
  Origin& origin;
  Archive& archive;
  kafka::Membership& membership;
  const Patience& kafka_patience;
  const Patience& storage_patience;
  Job& asked;  // Its cancellation asks for a last commit.
  Job& work;   // Its cancellation ends everything.
  Report& report;
};

/// A finished load, and the offsets that it covers.
struct Shipment {
  std::unique_ptr<Load> load;
  std::shared_ptr<const Layout> layout;  // It has every column of the load's files.
  kafka::Bookmarks from;
  kafka::Bookmarks to;
  std::map<int, Time> as_of;
};

/// Uploads and commits one shipment at a time, while the next is read. Until Wait() has returned,
/// the origin and the report are its own.
class Courier {
 public:
  Courier(const Post& post, Edges edges) : post_(post), edges_(std::move(edges)) {}
  /// Cancels all work if a shipment is still under way.
  ~Courier();

  /// Call Wait() before each.
  void Send(Shipment shipment);
  [[nodiscard]] bool is_busy() const;
  /// False once a shipment was refused or has failed.
  [[nodiscard]] bool is_well() const { return is_well_; }
  /// False if the archive refused the last shipment: then all that was read since must be dropped.
  bool Wait();

  /// As it last saw them. Not while a shipment is under way.
  [[nodiscard]] const Edges& edges() const { return edges_; }

 private:
  bool Ship(const Shipment& shipment);
  bool AgreeOnColumns(const Layout& layout);
  void LookAtTopic();

  const Post& post_;
  Edges edges_;
  Offsets reported_;  // Open transactions that were logged.
  std::atomic<bool> is_well_ = true;
  std::future<bool> shipping_;
};

}  // namespace caravan::archive::intake
