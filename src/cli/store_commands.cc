// The commands that look after a store with no database: versions, rebase and expire.

#include <CLI/CLI.hpp>

#include "cli/archive_reports.h"
#include "cli/common_options.h"
#include "cli/running_job.h"
#include "cli/store_reports.h"
#include "cli/values.h"
#include "core/retention.h"
#include "pg/url.h"
#include "store/compaction.h"
#include "store/history.h"

namespace caravan::cli {
namespace {

struct Arguments {
  CommonOptions common{.limits = {.jobs = 0, .memory = int64_t{512} << 20}};
  std::string store;
  warehouse::TableChoice choice;
  size_t last = 100;
  int64_t max_chain = 0;
  bool dry_run = false;
  store::ExpiryOptions expiry;
  std::optional<std::chrono::microseconds> keep;
};

using Work = std::function<void(const Arguments&, store::Store&, RunningJob&)>;

CLI::App& AddCommand(CLI::App& app, const std::string& name, const std::string& help,
                     const std::shared_ptr<Arguments>& arguments, Console& console, Work work) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("STORE", arguments->store, "A folder, an s3:// or webhdfs:// URL, or @name")
      ->required();
  arguments->common.AddTo(command, console);
  command.callback([arguments, &console, work = std::move(work)] {
    RunningJob running(arguments->common.Settle(), console);
    const std::string place = arguments->common.Resolve(arguments->store);
    if (arguments->keep && archive::IsArchive(place, running.job())) {
      return ExpireArchive(place, *arguments->keep, arguments->expiry.apply, running, console);
    }
    work(*arguments, *store::Store::Open(place, running.job()), running);
  });
  return command;
}

void AddVersions(CLI::App& app, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  const auto list = [&console](const Arguments& given, store::Store& store, RunningJob& running) {
    const auto commits =
        store::ListCommits(store, given.choice.tables, given.choice.excluded, given.last);
    running.Finish();
    PrintVersions(store.state(), commits, commits.size() == given.last, console);
  };
  CLI::App& command =
      AddCommand(app, "versions", "List a store's versions", arguments, console, list);
  AddTableChoice(command, arguments->choice);
  command.add_option("--last", arguments->last, "How many to list; by default 100")
      ->option_text("N")
      ->check(CLI::PositiveNumber);
  SetExamples(command, R"(Examples:
  caravan versions backups/
  caravan versions s3://bucket/dwh --table sales.orders --last 10)");
}

void AddRebase(CLI::App& app, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  const auto rebase = [&console](const Arguments& given, store::Store& store, RunningJob& running) {
    if (store.is_second_site()) {
      throw Error(store.label() + " is a second site, and a version of its own would end that",
                  "rebase the first site, and copy it again");
    }
    auto heads = store::Choose(store.state(), given.choice.tables, given.choice.excluded);
    std::erase_if(heads, [&](const store::Head& head) { return head.links <= given.max_chain; });
    if (!given.dry_run)
      heads = store::RebaseLongChains(store, heads, given.max_chain, running.job());
    PrintRebase(heads, store.state().version, given.dry_run, running.Finish(), console);
  };
  CLI::App& command =
      AddCommand(app, "rebase", "Fold tables' changes into new snapshots, inside a store",
                 arguments, console, rebase);
  arguments->common.AddLimits(command);
  command.add_flag("--dry-run", arguments->dry_run,
                   "Show what would be rebased, and change nothing");
  AddTableChoice(command, arguments->choice);
  command
      .add_option("--max-chain", arguments->max_chain,
                  "Just those with more sets of changes than this")
      ->option_text("N")
      ->check(CLI::NonNegativeNumber);
  SetExamples(command, R"(Examples:
  caravan rebase backups/ --max-chain 20
  caravan rebase backups/ --table sales.orders)");
}

void AddExpire(CLI::App& app, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  const auto expire = [&console](const Arguments& given, store::Store& store, RunningJob& running) {
    const store::Expiry expiry = store::Expire(store, given.expiry, running.job());
    running.Finish();
    PrintExpiry(expiry, given.expiry, running.job().notes(), console);
  };
  CLI::App& command =
      AddCommand(app, "expire", "Delete a store's old versions, or an archive's old days",
                 arguments, console, expire);
  store::ExpiryOptions& options = arguments->expiry;
  auto& what = *command.add_option_group("What to give up")->require_option(1, 0);
  AddParsed(what, "--keep", "TIME", "Keep every moment of this long, such as 30d",
            [arguments](const std::string& text) {
              arguments->keep = ParseRetention(text);
              arguments->expiry.keep_since = Now() - *arguments->keep;
            });
  AddList(what, "--forget", options.forget, "TARGET", "Keep nothing more for this target");
  what.add_flag("--dropped-tables", options.dropped_tables,
                "Also the last version of tables dropped before then")
      ->needs("--keep");
  command.add_flag("--apply", options.apply, "Delete; without it, just show the plan");
  command.parse_complete_callback([arguments] {
    for (std::string& target : arguments->expiry.forget) {
      target = arguments->common.Resolve(target);
      if (pg::IsDatabaseUrl(target)) target = pg::DescribeUrl(target);
    }
  });
  SetExamples(command, R"(Examples:
  caravan expire backups/ --keep 30d
  caravan expire backups/ --keep 30d --apply
  caravan expire backups/ --forget postgresql://old-standby/dwh --apply)");
}

}  // namespace

void AddStoreCommands(CLI::App& app, Console& console) {
  AddVersions(app, console);
  AddRebase(app, console);
  AddExpire(app, console);
}

}  // namespace caravan::cli
