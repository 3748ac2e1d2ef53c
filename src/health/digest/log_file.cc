#include "health/digest/log_file.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <filesystem>
#include <set>

#include "core/names.h"
#include "files/read/csv_tokenizer.h"
#include "health/digest/log_time.h"

namespace caravan::health::digest {
namespace {

using Handler = std::function<bool(const LogRecord&)>;
using Fields = std::span<const pg::Cell>;

enum class Format : std::uint8_t { kUnknown, kCsv, kJson };

/// By the first line that starts a record: a log may begin in the middle of one.
Format FormatOf(std::string_view sample) {
  while (!sample.empty()) {
    const std::string_view line = TakeUntil(sample, "\n");
    if (line.starts_with('{') && line.find("\"error_severity\":") != std::string_view::npos) {
      return Format::kJson;
    }
    if (IsLogTime(line.substr(0, line.find(',')))) return Format::kCsv;
  }
  return Format::kUnknown;
}

LogRecord FromGreenplum(Fields fields) {
  return {.time = fields[0],
          .client = {.user = fields[1], .database = fields[2], .host = fields[5]},
          .session = fields[9],
          .severity = fields[16],
          .state = fields[17],
          .message = fields[18],
          .statement = fields[24],
          .from_segment = !fields[11].empty() && fields[11] != "seg-1"};
}

LogRecord FromPostgres(Fields fields) {
  return {.time = fields[0],
          .client = {fields[1], fields[2], fields[22], fields[4].substr(0, fields[4].rfind(':'))},
          .session = fields[5],
          .severity = fields[11],
          .state = fields[12],
          .message = fields[13],
          .statement = fields[19]};
}

class LogReader {
 public:
  explicit LogReader(const Handler& handle) : handle_(handle) {}

  LogCounts counts;
  bool is_wanted = true;

  [[nodiscard]] size_t WholeRecords(std::string_view text) const {
    return files::WholeRecords(text, dialect_);
  }

  void ReadCsv(const files::Chunk& chunk) {
    constexpr size_t kGreenplumFields = 30;
    constexpr size_t kLeastPostgresFields = 23;  // Each few releases add one.
    unescaped_.Clear();
    files::CsvTokenizer tokenizer(chunk, dialect_, unescaped_);
    for (files::Record record; tokenizer.Next(record);) {
      if (record.is_blank()) continue;
      const bool is_sound = record.fault == files::Record::Fault::kNone &&
                            record.width >= kLeastPostgresFields && IsLogTime(record.fields[0]);
      const bool is_greenplum = is_sound && record.fields[3].starts_with('p');
      if (!is_sound || (record.width >= kGreenplumFields) != is_greenplum) {
        Damaged(record.line);
      } else {
        Whole(is_greenplum ? FromGreenplum(record.fields) : FromPostgres(record.fields));
      }
    }
  }

  void ReadJson(const files::Chunk& chunk) {
    static_assert(files::Chunk::kPadding >= simdjson::SIMDJSON_PADDING);
    int64_t number = chunk.line;
    for (std::string_view rest = chunk.text; !rest.empty(); ++number) {
      const std::string_view line = Trim(TakeUntil(rest, "\n"));
      if (line.empty() || ReadObject(line, false)) continue;
      // A server writes each database's text in that database's own encoding.
      if (files::IsUtf8(line) || !ReadObject(AsAscii(line), true)) Damaged(number);
    }
  }

 private:
  static std::string AsAscii(std::string_view line) {
    std::string ascii(line);
    std::ranges::replace_if(ascii, [](char c) { return (c & 0x80) != 0; }, '_');
    return ascii;
  }

  bool ReadObject(std::string_view line, bool needs_padding) {
    simdjson::dom::object object;
    if (json_.parse(line.data(), line.size(), needs_padding).get(object) != simdjson::SUCCESS) {
      return false;
    }
    LogRecord record;
    const std::pair<std::string_view, std::string_view*> wanted[] = {
        {"timestamp", &record.time},          {"user", &record.client.user},
        {"dbname", &record.client.database},  {"application_name", &record.client.application},
        {"remote_host", &record.client.host}, {"session_id", &record.session},
        {"error_severity", &record.severity}, {"state_code", &record.state},
        {"message", &record.message},         {"statement", &record.statement}};
    for (const auto [key, value] : object) {
      for (const auto& [name, place] : wanted) {
        if (key == name && value.is_string()) *place = value.get_string().value_unsafe();
      }
    }
    if (!IsLogTime(record.time)) return false;
    Whole(record);
    return true;
  }

  void Whole(const LogRecord& record) {
    ++counts.records;
    was_damaged_ = false;
    is_wanted = is_wanted && handle_(record);
  }

  /// The lines of one broken record count once.
  void Damaged(int64_t line) {
    if (counts.damaged == 0) counts.first_damaged_line = line;
    if (!std::exchange(was_damaged_, true)) ++counts.damaged;
  }

  const Handler& handle_;
  const files::Dialect dialect_;
  pg::Cells unescaped_;
  simdjson::dom::parser json_;
  bool was_damaged_ = false;
};

}  // namespace

std::vector<files::InputFile> ListLogs(const std::vector<std::string>& paths, Job& job) {
  std::vector<files::InputFile> logs;
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths) {
    for (files::InputFile& file :
         files::ListFiles(path, files::FileKind{files::Format::kCsv}, job)) {
      // A rotated log may have any ending before its last.
      const std::filesystem::path name =
          std::filesystem::absolute(file.entry.path).lexically_normal();
      const auto kind = files::FileKind::OfPath(".csv" + name.extension().string());
      file.kind.wrapping = kind ? kind->wrapping : files::Wrapping::kNone;
      if (seen.insert(name).second) logs.push_back(std::move(file));
    }
  }
  return logs;
}

std::string IdentityOf(const files::InputFile& file, const LogRecord& first) {
  const std::filesystem::path folder = std::filesystem::absolute(file.entry.path).parent_path();
  return fmt::format("{}/{} {} {}", folder.lexically_normal().string(),
                     files::Stem(file.entry.path), first.time, first.session);
}

LogCounts ReadLog(const files::InputFile& file, Job& job, const Handler& handle) {
  files::Reading reading{.job = job};
  files::TextStream stream(file, reading);
  const std::string_view sample = stream.Sample(files::WholeLines).text;
  if (Trim(sample).empty()) return {.is_log = true};
  const Format format = FormatOf(sample);
  if (format == Format::kUnknown) return {};

  LogReader reader(handle);
  const files::Cutter cut = [&](std::string_view text) {
    return format == Format::kCsv ? reader.WholeRecords(text) : files::WholeLines(text);
  };
  while (reader.is_wanted) {
    const files::Chunk chunk = stream.Sample(cut);
    if (chunk.text.empty()) break;
    const int64_t before = reader.counts.records;
    format == Format::kCsv ? reader.ReadCsv(chunk) : reader.ReadJson(chunk);
    job.progress().rows += reader.counts.records - before;
    reader.counts.bytes += std::ssize(chunk.text);
    stream.Skip(chunk.text.size());
  }
  reader.counts.is_log = true;
  return reader.counts;
}

}  // namespace caravan::health::digest
