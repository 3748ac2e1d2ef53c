#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "storage/remote/remote.h"

namespace caravan::storage {

/// Changes several files of a folder where no single step can. For as long as that takes, the
/// folder holds kPublishingMarker, which warns readers, keeps other writers out and records the
/// changes; so if this process dies, the next writer finishes them.
class Publication {
 public:
  /// Waits for the folder. A marker that does not change for the timeout is a dead run's, whose
  /// changes are then finished. After that it throws, unless `replaces_all`: running an append
  /// again would double its rows.
  Publication(Remote remote, std::string folder, bool replaces_all);
  /// Frees the folder, unless it is half changed.
  ~Publication();

  /// Shows the drafts, and only then removes the `old` keys. It cannot be cancelled. From the call
  /// on the drafts must stay, whatever happens: failure is Error(kOutcomeUnknown).
  void Apply(const std::vector<Draft>& drafts, const std::vector<std::string>& old);

 private:
  enum class Remains : std::uint8_t { kNothing, kFinished, kBroken };

  /// The marker, once it has stood still for the timeout; nullopt as soon as it is gone.
  [[nodiscard]] std::optional<Object> AwaitOther() const;
  /// False, with nothing removed, if a draft has vanished.
  [[nodiscard]] bool Carry(const std::vector<Draft>& drafts, const std::vector<std::string>& old,
                           const std::string& marker_version) const;
  [[nodiscard]] Remains FinishOther(const Object& marker) const;

  Remote remote_;
  std::string folder_;
  std::string marker_;
  bool is_harmless_ = true;  // Whether the folder is whole without the marker.
};

}  // namespace caravan::storage
