#include "cli/values.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>

#include "core/error.h"

namespace caravan::cli {

int64_t ParseSize(const std::string& text) {
  double number = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  std::string unit = ToLower(Trim(end));
  const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit.front()) + 1;
  if (power > 0) unit.erase(0, 1);
  number *= std::pow(unit == "b" ? 1000 : 1024, power);
  if ((unit.empty() || unit == "b" || unit == "ib") && number >= 1 && number < 1e18) {
    return std::llround(number);
  }
  throw Error(ErrorKind::kUsage, fmt::format("{} is not a size", Excerpt(text)),
              "write it as 256MiB or 2GB");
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

void SetExamples(CLI::App& command, const std::string& examples) {
  command.footer(examples);
  command.get_formatter()->column_width(34);
  command.get_formatter()->enable_footer_formatting(false);
}

}  // namespace caravan::cli
