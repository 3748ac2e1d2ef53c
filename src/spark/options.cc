#include "spark/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "core/error.h"

namespace caravan::spark {
namespace {

constexpr int kMostPartitions = 100000;
constexpr int kLongestTimeout = 2000000;  // Seconds, near the server's own limit.

/// Those that the jar reads, those that Spark adds, and those that only tune JDBC.
constexpr auto kNotForHere = std::to_array<std::string_view>({"binary",
                                                              "customschema",
                                                              "mixsnapshots",
                                                              "snapshottimeout",
                                                              "pushdownpredicate",
                                                              "pushdownaggregate",
                                                              "pushdownlimit",
                                                              "checkpointlocation",
                                                              "queryname",
                                                              "driver",
                                                              "fetchsize",
                                                              "batchsize",
                                                              "isolationlevel",

                                                              "pushdownoffset",
                                                              "pushdowntablesample",
                                                              "pushdownjoin",
                                                              "rewritebatchedinserts",
                                                              "stringtype",
                                                              "tcpkeepalive",
                                                              "sockettimeout",
                                                              "preparethreshold",
                                                              "prefertimestampntz"});

/// Hands each option out once, so that what is left is unknown.
class Given {
 public:
  explicit Given(const std::map<std::string, std::string>& given) {
    for (const auto& [name, value] : given) rest[ToLower(name)] = value;
  }

  std::string Text(std::string_view name) {
    const auto option = rest.extract(ToLower(name));
    return option ? std::string(Trim(option.mapped())) : "";
  }

  /// `env.NAME` stands for that variable, which may differ from one executor to the next.
  std::string LocalText(std::string_view name) {
    std::string text = Text(name);
    if (!text.starts_with("env.")) return text;
    const char* const value = std::getenv(text.substr(4).c_str());
    return value == nullptr ? "" : value;
  }

  /// 0 if it is not given.
  int Number(std::string_view name, int least, int most) {
    const std::string text = Text(name);
    const char* const end = text.data() + text.size();
    int number = 0;
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    if (text.empty() || (error == std::errc() && stop == end && number >= least && number <= most))
      return number;
    throw Error(ErrorKind::kUsage, fmt::format("{} is {}, not a number from {} to {}", name,
                                               Excerpt(text), least, most));
  }

  bool Flag(std::string_view name, bool otherwise = false) {
    const std::string text = ToLower(Text(name));
    if (text.empty()) return otherwise;
    if (text == "true" || text == "false") return text == "true";
    throw Error(ErrorKind::kUsage, fmt::format("{} is {}, not true or false", name, Excerpt(text)));
  }

  std::map<std::string, std::string> rest;
};

void RefuseIf(bool wrong, const std::string& message, const std::string& hint = {}) {
  if (wrong) throw Error(ErrorKind::kUsage, message, hint);
}

warehouse::Access ParseAccess(Given& given) {
  warehouse::Access access{.route = ToLower(given.Text("route")),
                           .row_security = given.Flag("rowSecurity"),
                           .listen = given.LocalText("listen"),
                           .advertise = given.LocalText("advertise"),
                           .tls_folder = given.Text("tls"),
                           .allow_plaintext = given.Flag("allowPlaintext")};
  if (const std::string ports = given.Text("listenPorts"); !ports.empty()) {
    const bool is_ipv6 = access.listen.find(':') != std::string::npos && access.listen[0] != '[';
    access.listen = fmt::format(fmt::runtime(is_ipv6 ? "[{}]:{}" : "{}:{}"), access.listen, ports);
  }
  constexpr std::array kRoutes = {"",         "copy",   "pages",      "gpfdist",
                                  "segments", "shards", "coordinator"};
  RefuseIf(std::ranges::count(kRoutes, access.route) == 0,
           "there is no route " + Excerpt(access.route),
           "use pages, gpfdist, segments, shards or coordinator");
  return access;
}

warehouse::Subject ParseSubject(Given& given) {
  const std::string table = given.Text("dbtable");
  warehouse::Subject subject{.query = given.Text("query"),
                             .setup = given.Text("sessionInitStatement"),
                             .timeout_seconds = given.Number("queryTimeout", 0, kLongestTimeout),
                             .is_deterministic = given.Flag("deterministic"),
                             .scratch_schema = given.Text("tempSchema")};
  RefuseIf(!table.empty() && !subject.query.empty(), "give dbtable or query, not both");
  const std::string prefix = given.Text("prepareQuery");
  if (table.starts_with('(') || (!table.empty() && !prefix.empty())) {
    subject.query = "SELECT * FROM " + table;
  } else if (!table.empty()) {
    subject.table = TableName::Parse(table);
  }
  subject.query.insert(0, Clause("{}\n", prefix));
  if (!subject.scratch_schema.empty()) {
    subject.scratch_schema = TableName::Parse(subject.scratch_schema).name;
  }
  return subject;
}

warehouse::Cut ParseCut(Given& given) {
  warehouse::Cut cut{.count = given.Number("numPartitions", 1, kMostPartitions),
                     .column = given.Text("partitionColumn"),
                     .lower = given.Text("lowerBound"),
                     .upper = given.Text("upperBound"),
                     .hash = given.Text("partitionHash")};
  if (cut.column.starts_with('"')) cut.column = ParseNameList(cut.column).front();
  RefuseIf(!cut.hash.empty() && !cut.column.empty(),
           "give partitionHash or partitionColumn, not both");
  RefuseIf(!cut.hash.empty() && cut.count == 0, "partitionHash needs numPartitions");
  RefuseIf(cut.lower.empty() != cut.upper.empty(),
           "give both lowerBound and upperBound, or neither");
  RefuseIf(!cut.lower.empty() && (cut.column.empty() || cut.count == 0),
           "lowerBound and upperBound need partitionColumn and numPartitions");
  return cut;
}

warehouse::LoadOptions ParseLoad(Given& given) {
  const auto names = [](const std::string& list) {
    const bool in_brackets = list.starts_with('(') && list.ends_with(')');
    return list.empty() ? std::vector<std::string>()
                        : ParseNameList(in_brackets ? list.substr(1, list.size() - 2) : list);
  };
  const std::string distribution = given.Text("distributedBy");
  const bool is_replicated = ToLower(distribution) == "replicated";
  return {.key = names(given.Text("mergeKey")),
          .distributed_by = names(is_replicated ? "" : distribution),
          .reference = is_replicated,
          .colocate_with = given.Text("colocateWith")};
}

}  // namespace

Options Options::Parse(const std::map<std::string, std::string>& options) {
  Given given(options);
  const std::string url = given.Text("url");
  RefuseIf(url.empty(), "the option url is missing",
           "give postgresql://host/database, or the same as a JDBC URL");
  Options parsed{
      .server = pg::ParseConnection(url),
      .access = ParseAccess(given),
      .subject = ParseSubject(given),
      .cut = ParseCut(given),
      .load = ParseLoad(given),
      .scripts = {given.Text("createTableOptions"), given.Text("preSql"), given.Text("postSql")},
      .keeps_table = given.Flag("truncate", true),
      .column_types = given.Text("createTableColumnTypes"),
      .comment = given.Text("tableComment")};
  pg::TakeJdbcProperties(given.rest, parsed.server);
  RefuseIf(given.Flag("cascadeTruncate"), "an overwrite never empties other tables",
           "put the TRUNCATE … CASCADE in preSql");
  for (const auto& [name, value] : given.rest) {
    RefuseIf(std::ranges::count(kNotForHere, name) == 0, "there is no option " + Excerpt(name),
             name == "path" ? "name the table with the option dbtable" : "");
  }
  return parsed;
}

std::unique_ptr<warehouse::Warehouse> Options::Open(Job& job, pg::ConnectionOptions changes) const {
  // An executor may know a name by another address than the driver does.
  if (!server.contains("hostaddr")) changes.erase("hostaddr");
  changes.insert(server.begin(), server.end());
  return warehouse::Warehouse::Open(pg::SpellConnection(changes), access, job);
}

std::string InSparksWords(std::string message) {
  if (message.starts_with("keep it with --cast")) {
    return "read that column as a STRING, with the option customSchema";
  }
  constexpr auto kWords = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"has no place in a file's", "has no place in Spark's"},
      {"choose --mode append, replace, recreate or merge", "choose the mode append or overwrite"},
      {"--mode replace swaps", "an overwrite without truncate=false swaps"},
      {"replace both tables in one copy, or use --mode merge", "append with a mergeKey instead"},
      {"--route coordinator names the line, and lets --rejects set it aside", ""},
      {"add --truncate", "TRUNCATE it in preSql, and append"},
      {"--truncate passes it by", "TRUNCATE it in preSql, and append"},
      {"choose the others with --columns", "drop it from the DataFrame"},
      {"choose one with --columns", "drop one from the DataFrame"},
      {"leave it out with --columns", "drop it from the DataFrame"},
      {"choose another: --into names a table, and AS in --query a column", "choose another"},
      {"--distributed-by, --reference and --colocate-with are",
       "distributedBy and colocateWith are"},
      {"--distributed-by or --reference", "distributedBy"},
      {"--distributed-by", "distributedBy"},
      {"--colocate-with", "colocateWith"},
      {"with --into-schema", "in dbtable"},
      {"--row-security copies", "rowSecurity=true reads"},
      {"--listen and --advertise", "listenPorts and advertise"},
      {"--listen:", "listenPorts:"},
      {"--tls FOLDER or --allow-plaintext", "tls or allowPlaintext"},
      {"--route ", "route="},
      {"--key", "mergeKey"},
      {"--cast:", "createTableColumnTypes:"},
  });
  for (const auto& [flag, option] : kWords) {
    if (const size_t at = message.find(flag); at != std::string::npos) {
      message.replace(at, flag.size(), option);
    }
  }
  return message;
}

}  // namespace caravan::spark
