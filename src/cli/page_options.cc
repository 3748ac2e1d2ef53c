#include "cli/page_options.h"

#include <CLI/CLI.hpp>

#include "cli/values.h"
#include "core/error.h"
#include "core/names.h"
#include "health/document/save.h"
#include "pg/url.h"
#include "storage/storage.h"

namespace caravan::cli {
namespace {

/// The option may have taken the name of an input that followed it.
std::string Checked(const std::string& option, const std::string& path, const std::string& ending) {
  if (path.empty() || path == "-") return "-";
  const std::string hint = "give a name that ends in " + ending + ", or put " + option + " last";
  if (pg::IsDatabaseUrl(path) || path.starts_with('@')) {
    throw Error(ErrorKind::kUsage, option + " takes a file, not a database", hint);
  }
  if (!ToLower(path).ends_with(ending) && storage::Inspect(path).shape == storage::Shape::kFile) {
    throw Error(ErrorKind::kUsage, option + " would overwrite " + path, hint);
  }
  return path;
}

}  // namespace

void PageOptions::AddTo(CLI::App& command) {
  command.option_defaults()->group("The report");
  AddParsed(command, "--html", "[FILE]", "Write it as one HTML page, to FILE or standard output",
            [this](const std::string& path) { html_ = Checked("--html", path, ".html"); })
      ->expected(0, 1);
  AddParsed(command, "--markdown", "[FILE]", "Write it as Markdown, likewise",
            [this](const std::string& path) { markdown_ = Checked("--markdown", path, ".md"); })
      ->expected(0, 1);
}

std::string PageOptions::Deliver(const document::Document& page, std::string usual) const {
  for (const auto& [path, render] :
       {std::pair(markdown_, &document::ToMarkdown), std::pair(html_, &document::ToHtml)}) {
    if (path == "-") {
      usual = render(page);
    } else if (path) {
      document::Save(render(page), *path);
    }
  }
  return usual;
}

}  // namespace caravan::cli
