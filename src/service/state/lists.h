#pragma once

// What the state file has for the API, apart from events and queues. They throw a Refusal.

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "service/state/state_file.h"

namespace caravan::service {

JobView GetJob(const Books& books, int64_t id);
Page<JobView> ListJobs(const Books& books, const JobFilter& filter, const Paging& paging);

TablePage ListTables(const Books& books, const TableFilter& filter, const Paging& paging);
ChainView GetChain(const Books& books, const std::string& store, const std::string& table,
                   int64_t before, int limit);
/// The id of a table that its store has.
int64_t RequireTable(const Books& books, const std::string& store, const std::string& table);

std::vector<TargetView> ListTargets(const Books& books);
/// With no targets.
Overview GetOverview(const Books& books, std::chrono::seconds period);

std::vector<FindingView> ListFindings(const Books& books);
Page<GuardActionView> ListGuardActions(const Books& books, const Paging& paging);

}  // namespace caravan::service
