#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/common_options.h"
#include "cli/hang_ups.h"
#include "cli/running_job.h"
#include "cli/values.h"
#include "service/api/server.h"
#include "service/config/example.h"
#include "service/config/places.h"
#include "service/engine/engine.h"
#include "service/engine/trial.h"
#include "storage/posix.h"
#include "storage/settings.h"

namespace caravan::cli {
namespace {

struct Arguments {
  CommonOptions common;
  std::string file;
  bool check = false;

  [[nodiscard]] std::string path() const {
    return file.empty() ? service::ConfigPath(common.config) : file;
  }
};

void Check(const Arguments& given, Console& console) {
  auto& timeout = storage::ProcessSettings().timeout;
  timeout = std::min<std::chrono::microseconds>(timeout, std::chrono::seconds(10));
  RunningJob running(given.common.Settle(), console, /*endless=*/true);
  const std::vector<service::Trial> trials = service::TryConfig(given.path(), running.job());
  size_t width = 0;
  for (const service::Trial& trial : trials) width = std::max(width, trial.name.size());
  std::string text;
  std::string failures;
  Json checks = Json::array();
  for (const auto& [name, found, error] : trials) {
    text += fmt::format("{:{}}  {}\n", name, width, error.empty() ? "ok: " + found : "failed");
    if (!error.empty())
      failures += fmt::format("{}{}: {}", failures.empty() ? "" : "\n", name, error);
    checks.push_back({{"name", name},
                      {"ok", error.empty()},
                      {error.empty() ? "found" : "error", found + error}});
  }
  console.Print(text, {{"ok", failures.empty()}, {"checks", std::move(checks)}}, {});
  if (failures.empty()) return;
  console.json = false;  // The one document has been printed.
  throw Error(failures);
}

void Serve(const Arguments& given, const Console& console) {
  TakeHangUps();
  const service::Log log(
      [](const std::string& line) { std::fputs((line + '\n').c_str(), stderr); });
  {
    const auto engine = service::Engine::Start(given.path(), given.common.Settle(), log);
    service::api::Server server(*engine, log);
    log.Info("listening", {{"url", server.url()}});
    while (WaitForHangUp()) {
      engine->Reload();
      try {
        server.Reload();
      } catch (const Error& error) {
        log.Fail("the certificate was not reloaded", {{"error", std::string(error.what())}});
      }
    }
    log.Info("stopping");
  }
  log.Info("stopped");
  console.Print("", {{"stopped", true}}, {});
}

void Init(const std::string& path, const Console& console) {
  // Only for its owner, since passwords may go in it.
  const storage::Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file && errno == EEXIST) throw Error(path + " exists", "name another file, or remove it");
  const std::string_view example = service::ExampleConfig();
  if (!file || write(file.number(), example.data(), example.size()) != std::ssize(example))
    storage::Fail("write", path);
  console.Print(fmt::format("Wrote {0}\nFill in its [places], set CARAVAN_TOKEN, and run: caravan "
                            "serve {0} --check\n",
                            path),
                {{"file", path}}, {});
}

}  // namespace

void AddServeCommands(CLI::App& app, Console& console) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& serve =
      *app.add_subcommand("serve", "Run it all unattended, with queues, an API and a web page");
  serve.add_option("FILE", arguments->file, "The configuration; by default caravan.toml");
  serve.add_flag("--check", arguments->check,
                 "Check the file and try each connection, and change nothing");
  arguments->common.AddTo(serve, console);
  arguments->common.AddLimits(serve);
  SetExamples(serve, R"(Examples:
  caravan init
  caravan serve caravan.toml --check
  CARAVAN_TOKEN=$(cat token) caravan serve caravan.toml

SIGHUP reloads the file, and SIGTERM stops. --jobs, --memory and --max-rate are for each run.)");
  serve.callback([arguments, &console] {
    arguments->check ? Check(*arguments, console) : Serve(*arguments, console);
  });

  const auto path = std::make_shared<std::string>("caravan.toml");
  CLI::App& init = *app.add_subcommand("init", "Write an example configuration for serve");
  init.add_option("FILE", *path, "By default caravan.toml; it must not exist");
  init.add_flag("--json", console.json, "Print the outcome as one JSON document");
  init.add_flag("-q,--quiet", console.quiet, "Print no summary");
  init.callback([path, &console] { Init(*path, console); });
}

}  // namespace caravan::cli
