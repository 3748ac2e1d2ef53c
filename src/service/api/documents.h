#pragma once

// The service's views as the JSON that openapi.json describes. Every key is always there, and is
// null where a view has an empty text or a version of 0.

#include <string>
#include <vector>

#include "service/api/gate.h"
#include "service/api/message.h"
#include "service/views.h"

namespace caravan::service::api {

Response Show(const Caller& caller);
Response Show(const Overview& overview, const std::string& ailment);
Response Show(const EventView& event);
Response Show(const Page<EventView>& events);
Response Show(const JobView& job);
Response Show(const Page<JobView>& jobs);
Response Show(const QueueView& queue);
Response Show(const std::vector<QueueView>& queues);
Response Show(const TablePage& tables);
Response Show(const ChainView& chain);
Response Show(const std::vector<WorkerView>& workers);
Response Show(const std::vector<FindingView>& findings);
Response Show(const Page<GuardActionView>& actions);

/// Not JSON, but Prometheus's text format.
Response Show(const std::vector<Metric>& metrics);

}  // namespace caravan::service::api
