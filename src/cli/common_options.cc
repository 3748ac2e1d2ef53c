#include "cli/common_options.h"

#include <sched.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/places.h"
#include "cli/values.h"
#include "core/error.h"
#include "storage/settings.h"

namespace caravan::cli {
namespace {

int DefaultJobs(int64_t memory) {
  constexpr int kMost = 8;  // More sessions than that should be a choice.
  constexpr int64_t kBytesEach = 32 << 20;
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  return static_cast<int>(
      std::clamp<int64_t>(std::min<int64_t>(CPU_COUNT(&cores), memory / kBytesEach - 2), 1, kMost));
}

void AddStorageOptions(CLI::App& command) {
  storage::Settings& settings = storage::ProcessSettings();
  command.option_defaults()->group("S3 and HDFS");
  AddParsed(command, "--storage-timeout", "TIME", "How long to outwait an outage; by default 2m",
            [&settings](const std::string& text) { settings.timeout = ParseDuration(text); })
      ->envname("CARAVAN_STORAGE_TIMEOUT");
  AddParsed(command, "--storage-part-size", "SIZE",
            "The pieces of an upload; by default 16MiB for S3 and 512MiB for HDFS",
            [&settings](const std::string& text) {
              settings.part_bytes = ParseSize(text);
              if (settings.part_bytes >= 5 << 20 && settings.part_bytes <= int64_t{5} << 30) return;
              throw Error(ErrorKind::kUsage, "--storage-part-size must be from 5MiB to 5GiB");
            })
      ->envname("CARAVAN_STORAGE_PART_SIZE");
  auto* const keytab =
      command.add_option("--keytab", settings.keytab, "Log in to HDFS with these Kerberos keys")
          ->option_text("FILE")
          ->check(CLI::ExistingFile);
  command.add_option("--principal", settings.principal, "Whose keys they are")
      ->option_text("NAME")
      ->needs(keytab);
  keytab->needs("--principal");
}

}  // namespace

void CommonOptions::AddTo(CLI::App& command, Console& console) {
  command.option_defaults()->group("Running");
  command.add_option("--config", config, "Where @names are looked up; by default caravan.toml")
      ->type_name("FILE");
  command.add_flag("--json", console.json, "Print the outcome as one JSON document");
  command.add_flag("-q,--quiet", console.quiet, "Print no progress and no summary");
  AddStorageOptions(command);
  command.option_defaults()->group("Running");
}

void CommonOptions::AddLimits(CLI::App& command) {
  command.option_defaults()->group("Running");
  command
      .add_option("-j,--jobs", limits.jobs,
                  "Threads, and sessions at each end; by default one a core, up to 8")
      ->option_text("N")
      ->check(CLI::Range(1, 256));
  AddParsed(
      command, "--memory", "SIZE",
      "Resident memory to keep within; by default " + std::to_string(limits.memory >> 20) + "MiB",
      [this](const std::string& text) { limits.memory = ParseSize(text); });
  AddParsed(command, "--max-rate", "SIZE", "Bytes a second to keep within, such as 50MiB",
            [this](const std::string& text) {
              limits.max_rate =
                  ParseSize(text.ends_with("/s") ? text.substr(0, text.size() - 2) : text);
            });
}

std::string CommonOptions::Resolve(const std::string& place) const {
  return ResolvePlace(place, config);
}

Limits CommonOptions::Settle() const {
  Limits settled = limits;
  if (settled.jobs == 0) settled.jobs = DefaultJobs(limits.memory);
  return settled;
}

void AddTableChoice(CLI::App& command, warehouse::TableChoice& choice) {
  command.option_defaults()->group("Which rows");
  AddList(command, "--table", choice.tables, "TABLE",
          "A table, a view or a pattern such as 'sales.*'; all tables if there is none");
  AddList(command, "--exclude", choice.excluded, "TABLE", "Leave out these tables or partitions");
}

void AddAccessOptions(CLI::App& command, warehouse::Access& access) {
  command.option_defaults()->group("Clusters");
  command
      .add_option("--route", access.route,
                  "copy, pages, gpfdist, segments, shards or coordinator: take it or fail")
      ->option_text("ROUTE")
      ->check(CLI::IsMember({"copy", "pages", "gpfdist", "segments", "shards", "coordinator"}));
  command
      .add_option("--listen", access.listen,
                  "Where Greenplum's segments reach Caravan, such as 10.0.0.5 or :8000-8100")
      ->type_name("ADDRESS:PORTS");
  command
      .add_option("--advertise", access.advertise,
                  "The name that they dial, if it is not that address")
      ->type_name("HOST");
  command
      .add_option("--tls", access.tls_folder,
                  "Serve gpfdists, with server.crt, server.key and root.crt from here")
      ->type_name("FOLDER");
  command.add_flag("--allow-plaintext", access.allow_plaintext,
                   "Serve without TLS although the database's URL demands it");
}

void AddPlacementOptions(CLI::App& command, warehouse::LoadOptions& load) {
  command.option_defaults()->group("Clusters");
  AddNames(command, "--distributed-by", load.distributed_by,
           "A new table's distribution key, or 'random'");
  command
      .add_flag("--reference", load.reference, "Make a new table replicated, or a reference table")
      ->excludes("--distributed-by");
  command
      .add_option("--colocate-with", load.colocate_with,
                  "Give a new Citus table the shards of this one")
      ->type_name("TABLE")
      ->excludes("--reference");
  command
      .add_option("--with", load.with,
                  "A new table's storage, such as 'appendonly=true,compresstype=zstd'")
      ->type_name("OPTIONS");
}

void AddSegmentProgram(CLI::App& command, std::string& program) {
  command
      .add_option("--segment-program", program,
                  "Where their hosts have Caravan; by default where this one is")
      ->type_name("PATH")
      ->needs("--on-segments");
}

}  // namespace caravan::cli
