#include <algorithm>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/doctor/inventory.h"
#include "health/doctor/sessions.h"
#include "health/observe/statement.h"

namespace caravan::health::doctor {
namespace {

constexpr int64_t kLargeExport = int64_t{1} << 30;

/// The URL of another database on the same server.
std::string UrlOf(const std::string& database, const std::string& label) {
  const size_t options = std::min(label.find('?'), label.size());
  const size_t path = label.rfind('/', options);
  std::string url = label.substr(0, label[path - 1] == '/' ? options : path) + '/';
  for (const unsigned char c : database) {
    url += std::isalnum(c) != 0 || c == '_' ? std::string(1, static_cast<char>(c))
                                            : fmt::format("%{:02X}", c);
  }
  return url + label.substr(options);
}

/// Null unless just one table of this database can be meant.
const Family* FindTable(Exam& exam, const std::string& spelling) {
  if (spelling.ends_with('.') || std::ranges::count(spelling, '.') > 1) return nullptr;
  const TableName name = TableName::Parse(spelling);
  const Family* found = nullptr;
  for (const Family& family : exam.inventory().families) {
    const TableName& other = family.root->name;
    if (other.name != name.name || (!name.schema.empty() && other.schema != name.schema)) continue;
    if (std::exchange(found, &family) != nullptr) return nullptr;
  }
  return found;
}

std::string CopyLine(const std::string& url, const Export& what) {
  const std::string line = fmt::format("caravan copy {} export.parquet", ShellWord(url));
  if (!what.table.empty()) {
    return fmt::format("{} --table {}{}", line, ShellWord(what.table),
                       what.columns.empty() ? "" : " --columns " + ShellWord(what.columns));
  }
  // Its values may be secrets.
  if (what.query.empty() || HasValues(what.query) || !OnlyReads(what.query)) {
    return line + R"( --query "$QUERY")";
  }
  return line + " --query " + ShellWord(what.query);
}

}  // namespace

void CheckExports(Exam& exam) {
  const pg::Result here = exam.Ask(
      "SELECT current_database(), setting::int - 5 FROM pg_settings "
      "WHERE name = 'track_activity_query_size'");
  const bool is_cluster = exam.server.kind != Kind::kPostgres;
  for (const Session& session : exam.activity().sessions()) {
    if (session.is_system || session.is_caravan() || !session.is_active() || session.is_waiting)
      continue;
    const bool is_long = session.query_seconds >= Seconds(exam.options.export_for);
    std::optional<Export> what = AsExport(session.query, exam.server.is_greenplum());
    if (!what && session.is_sending && OnlyReads(session.query)) {
      const bool is_whole = std::ssize(session.query) < here[0].Int(1);
      const bool is_query = !ToLower(QueryOf(session)).starts_with("fetch");
      what = Export{.query = is_whole && is_query ? session.query : ""};
    }
    if (!what || (!is_long && session.query_seconds < 1)) continue;

    const Family* const table = !what->table.empty() && session.database == here[0].Text(0)
                                    ? FindTable(exam, what->table)
                                    : nullptr;
    if (table == nullptr && !what->is_copy && !session.is_sending) continue;
    if (table != nullptr) what->table = table->root->name.label();
    exam.Find(
        {.object = session.label(),
         .severity = WarningIf(is_cluster &&
                               (is_long || (table != nullptr && table->bytes >= kLargeExport))),
         .evidence = fmt::format(
             "It has been sending {} through {} in one stream for {}.\n{}",
             table != nullptr ? fmt::format("{} ({})", what->table, Bytes(table->bytes)) : "rows",
             exam.NameOf(session.node), Duration(session.query_seconds), Describe(session)),
         .fix = CopyLine(UrlOf(session.database, exam.server.label), *what),
         .weight = session.query_seconds});
  }
}

}  // namespace caravan::health::doctor
