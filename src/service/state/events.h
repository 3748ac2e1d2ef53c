#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "service/service.h"
#include "service/state/state_file.h"

namespace caravan::service {

/// With every name spelled one way. Throws a Refusal for a field that no run could use.
Event Normalize(Event event);

/// Records a normalized event and queues its backup. False if it is there already.
bool Accept(const Books& books, const Event& event);

/// Oldest first, and at most `most`.
std::vector<Event> EventsOf(const Books& books, int64_t job, int64_t most);

EventView GetEvent(const Books& books, const std::string& id);
Page<EventView> ListEvents(const Books& books, const EventFilter& filter, const Paging& paging);

}  // namespace caravan::service
