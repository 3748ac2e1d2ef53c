#pragma once

#include <nlohmann/json.hpp>

#include "spark/channel.h"
#include "spark/options.h"

namespace caravan::spark {

using Json = nlohmann::json;

/// One request of the jar's, and the way to answer it.
struct Call {
  Channel& channel;
  Job& job;
  Json request;
  Options options;
  size_t notes_sent = 0;

  /// A further message.
  [[nodiscard]] Json Next() const;
  /// Adds the job's new notes.
  void Reply(Json reply);
  /// The last reply of a task.
  void ReplyDone(int64_t rows, const Route& route);
};

// For a read: the driver's, in order, and then a task's.
void Describe(Call& call);
void Judge(Call& call);
void Plan(Call& call);
void Hold(Call& call);
void Read(Call& call);

// Likewise for a write.
void Stage(Call& call);
void Write(Call& call);

}  // namespace caravan::spark
