#include "cli/manual.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "cli/values.h"

namespace caravan::cli {
namespace {

/// The shells ask the program at each Tab, and fall back on file names.
constexpr const char* kBash = R"(_caravan() {
  mapfile -t COMPREPLY < <(caravan completions --after -- "${COMP_WORDS[@]:1:COMP_CWORD}")
}
complete -o default -F _caravan caravan
)";
constexpr const char* kZsh = R"zsh(#compdef caravan
_caravan() {
  local -a found=(${(f)"$(caravan completions --after -- "${(@)words[2,CURRENT]}")"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _caravan caravan
)zsh";
constexpr const char* kFish =
    "complete -c caravan -a '(caravan completions --after -- (commandline -opc)[2..] "
    "(commandline -ct))'\n";

/// Without the hidden ones. A nameless one is a group of options.
std::vector<const CLI::App*> CommandsOf(const CLI::App& app) {
  return app.get_subcommands(
      [](const CLI::App* each) { return !each->get_name().empty() && !each->get_group().empty(); });
}

void AddOptionNames(const CLI::App& command, std::vector<std::string>& names) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  const auto is_group = [](const CLI::App* each) { return each->get_name().empty(); };
  for (const CLI::App* group : command.get_subcommands(is_group)) AddOptionNames(*group, names);
}

/// The last of `words` is the one that is being typed.
std::vector<std::string> Complete(const CLI::App& app, std::vector<std::string> words) {
  const std::string start = words.empty() ? "" : words.back();
  if (!words.empty()) words.pop_back();
  const CLI::App* command = &app;
  for (const std::string& word : words) {
    for (const CLI::App* inner : CommandsOf(*command)) {
      if (inner->get_name() == word) command = inner;
    }
  }
  std::vector<std::string> names;
  if (start.starts_with('-')) {
    AddOptionNames(*command, names);
  } else {
    for (const CLI::App* inner : CommandsOf(*command)) names.push_back(inner->get_name());
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(start); });
  return names;
}

void PrintReference(const CLI::App& parent, const std::string& path) {
  for (const CLI::App* command : CommandsOf(parent)) {
    const std::string name = path + " " + command->get_name();
    const std::string help =
        command->get_formatter()->make_help(command, name, CLI::AppFormatMode::Normal);
    fmt::print("\n## {}\n\n```text\n", name);
    for (std::string& line : CLI::detail::split(CLI::detail::trim_copy(help), '\n'))
      fmt::print("{}\n", CLI::detail::rtrim(line));
    fmt::print("```\n");
    PrintReference(*command, name);
  }
}

}  // namespace

void AddManualCommands(CLI::App& app) {
  const auto words = std::make_shared<std::vector<std::string>>();
  CLI::App& command = *app.add_subcommand("completions", "Print a shell's script for the Tab key");
  command.add_option("SHELL", *words, "bash, zsh or fish")->required()->expected(1, -1);
  const CLI::Option* const after = command.add_flag("--after")->group("");
  command.callback([&app, words, after] {
    if (after->count() > 0) {
      for (const std::string& name : Complete(app, *words)) fmt::print("{}\n", name);
      return;
    }
    const std::map<std::string, const char*> scripts = {
        {"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}};
    const auto script = scripts.find(fmt::to_string(fmt::join(*words, " ")));
    if (script == scripts.end()) throw CLI::ValidationError("the shell must be bash, zsh or fish");
    fmt::print("{}", script->second);
  });
  SetExamples(command, R"(Examples:
  source <(caravan completions bash)
  source <(caravan completions zsh)
  caravan completions fish | source)");

  app.add_subcommand("reference")->group("")->callback([&app] {
    fmt::print(
        "# Commands\n\nThis is each command's `--help`. "
        "`caravan reference > docs/commands.md` writes it.\n");
    PrintReference(app, "caravan");
  });
}

}  // namespace caravan::cli
