#include "cli/values.h"

#include <arrow/array/array_base.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <array>

#include "core/error.h"
#include "core/names.h"
#include "pg/type.h"

namespace caravan::cli {

Time ParseTime(const std::string& text) {
  const std::array<pg::Cell, 1> cell{text};
  const pg::Parsed parsed = pg::Type("timestamptz").FromText(cell);
  if (!parsed.invalid.empty() || !parsed.misfits.empty()) {
    throw Error(ErrorKind::kUsage, fmt::format("{} is not a time", Excerpt(text)),
                "write it as '2026-01-31 04:05:06+01' or 2026-01-31T03:05:06Z");
  }
  return Time(std::chrono::microseconds(parsed.array->data()->GetValues<int64_t>(1)[0]));
}

char ParseDelimiter(const std::string& text) {
  if (text == "\\t" || ToLower(text) == "tab") return '\t';
  if (text.size() == 1 && text.find_first_of("\"\r\n") == std::string::npos) return text.front();
  throw Error(ErrorKind::kUsage, fmt::format("{} cannot separate cells", Excerpt(text)),
              "give one ASCII character, or 'tab'");
}

CLI::Option* AddParsed(CLI::App& command, const std::string& name, const std::string& value,
                       const std::string& help,
                       const std::function<void(const std::string&)>& parse) {
  return command.add_option_function<std::string>(name, parse, help)->type_name(value);
}

void AddList(CLI::App& command, const std::string& name, std::vector<std::string>& values,
             const std::string& value, const std::string& help) {
  AddParsed(command, name, value, help, [&values](const std::string& each) {
    values.push_back(each);
  })->trigger_on_parse();
}

void AddNames(CLI::App& command, const std::string& name, std::vector<std::string>& names,
              const std::string& help) {
  AddParsed(command, name, "A,B", help, [&names](const std::string& list) {
    for (std::string& each : ParseNameList(list)) names.push_back(std::move(each));
  })->trigger_on_parse();
}

void AddMomentOptions(CLI::App& command, store::Moment& moment) {
  command.option_defaults()->group("Which rows");
  command.add_option("--version", moment.version, "A store's version; by default the latest")
      ->option_text("N")
      ->check(CLI::PositiveNumber);
  AddParsed(command, "--at", "TIME",
            "Its last version by then, such as '2026-01-31 04:00+01'; UTC if no zone",
            [&moment](const std::string& text) { moment.time = ParseTime(text); })
      ->excludes("--version");
}

void SetExamples(CLI::App& command, const std::string& examples) {
  command.footer(examples);
  command.get_formatter()->column_width(34);
  command.get_formatter()->enable_footer_formatting(false);
}

}  // namespace caravan::cli
