#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/error.h"
#include "files/read/file_reader.h"
#include "files/read/guess.h"
#include "files/read/json_record.h"
#include "files/read/numbers.h"
#include "files/read/text_rows.h"
#include "files/read/text_stream.h"

namespace caravan::files {
namespace {

using Kind = JsonField::Kind;
using Indices = std::map<std::string, size_t, std::less<>>;

constexpr const char* kOneToALine = "JSON lines have one whole object on each line";

/// Calls `visit(line, number)` for each line that is not blank.
template <typename Visit>
void ForEachLine(const Chunk& chunk, Visit visit) {
  const bool has_returns = chunk.text.find('\r') != std::string_view::npos;
  int64_t number = chunk.line;
  for (std::string_view rest = chunk.text; !rest.empty(); ++number) {
    const auto is_break = [](char c) { return c == '\r' || c == '\n'; };
    const auto line = rest.substr(
        0, has_returns ? std::ranges::find_if(rest, is_break) - rest.begin() : rest.find('\n'));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
    if (!Trim(line).empty()) visit(line, number);
  }
}

/// The values of one key in the first lines.
struct KeySample {
  std::string key;
  std::vector<Kind> kinds;  // Each once, NULL aside.
  std::vector<pg::Cell> cells;

  void Add(const JsonField& field, pg::Cells& room) {
    if (field.kind == Kind::kNull) return;
    // JSON has no NaN, so writers put it in quotes.
    if (!IsNonFinite(field.text) && std::ranges::count(kinds, field.kind) == 0) {
      kinds.push_back(field.kind);
    }
    room.AddCopy(field.text);
    cells.push_back(room[room.size() - 1]);
  }

  [[nodiscard]] Column Guess(const Habits& habits) const {
    if (kinds.size() > 1 || (kinds.size() == 1 && kinds[0] >= Kind::kArray)) {
      return pg::Type("jsonb").MakeColumn(key);
    }
    Column column = GuessColumn(key, cells, habits);
    if (kinds != std::vector{Kind::kString}) return column;
    // JSON has no dates, but what else was a string stays one.
    const pg::Family family = pg::Type(column.type).family();
    const auto is_iso = [](pg::Cell cell) { return StartsWithIsoDate(cell); };
    const bool is_date = (family == pg::Family::kDate || family == pg::Family::kTimestamp) &&
                         std::ranges::none_of(cells, &pg::Cell::empty) &&
                         (!habits.date_format.empty() || std::ranges::all_of(cells, is_iso));
    return is_date ? column : pg::Type("text").MakeColumn(key);
  }
};

/// Turns chunks of one file into batches, on any thread.
class JsonParser {
 public:
  JsonParser(std::string place, Reading& reading, const ReadPlan& plan,
             std::vector<TextColumn> columns)
      : place_(std::move(place)), reading_(reading), plan_(plan), columns_(std::move(columns)) {}

  void Parse(std::span<const Chunk> chunks, const BatchHandler& handle) const {
    TextRows rows(columns_, place_, reading_, handle);
    JsonRecord record;
    Keys keys;
    for (const Chunk& chunk : chunks) {
      reading_.job.ThrowIfCancelled();
      ForEachLine(chunk, [&](std::string_view line, int64_t number) {
        if (const auto fault = record.Parse(line)) {
          if (!IsUtf8(line)) return rows.Reject(NotUtf8(place_, number, line));
          return rows.Reject(number, line, *fault + ": " + Excerpt(line), kOneToALine);
        }
        if (!Match(record, keys, line, number, rows)) return;
        rows.Add(number, line, [&](size_t i) {
          const JsonField* field = keys.fields[plan_.wanted[i]];
          return field == nullptr ? pg::kNull : CellOf(*field, columns_[i].type(), record, rows);
        });
      });
      rows.Flush();
    }
  }

 private:
  struct Keys {
    using Columns = std::unordered_map<std::string, std::optional<size_t>>;
    Columns columns;
    std::vector<const Columns::value_type*> last;  // Those of the line before: most repeat them.
    std::vector<const JsonField*> fields;          // For each stored column.
  };

  /// Finds the column of each key, or sets the line aside.
  bool Match(const JsonRecord& record, Keys& keys, std::string_view line, int64_t number,
             TextRows& rows) const {
    keys.fields.assign(plan_.stored.columns.size(), nullptr);
    size_t position = 0;
    for (const JsonField& field : record.fields()) {
      if (position == keys.last.size()) keys.last.push_back(nullptr);
      auto& known = keys.last[position++];
      if (known == nullptr || known->first != field.key) {
        const auto [entry, is_new] = keys.columns.try_emplace(std::string(field.key));
        if (is_new) entry->second = plan_.stored.Find(field.key);
        known = &*entry;
      }
      const auto& [key, column] = *known;
      if (!column && !reading_.options.selection.columns.empty()) continue;
      if (!column) {
        rows.Reject(number, line, fmt::format("the key {} is not in the first rows", Excerpt(key)),
                    "list all the keys that you want with --columns");
        return false;
      }
      if (std::exchange(keys.fields[*column], &field) != nullptr) {
        rows.Reject(number, line, fmt::format("the key {} is there twice", Excerpt(key)));
        return false;
      }
    }
    return true;
  }

  static pg::Cell CellOf(const JsonField& field, const pg::Type& type, JsonRecord& record,
                         TextRows& rows) {
    const bool is_json = type.family() == pg::Family::kJson;
    if (is_json && !type.is_array()) return field.json;
    if (field.kind == Kind::kNull) return pg::kNull;
    if (type.is_array() && field.kind == Kind::kArray) {
      rows.room().AddCopy(record.ArrayLiteral(field.json, is_json));
    } else if (field.kind == Kind::kString && field.text.data() != field.json.data() + 1) {
      rows.room().AddCopy(field.text);  // It had escapes, so it lives in the parser.
    } else {
      return field.text;
    }
    return rows.room()[rows.room().size() - 1];
  }

  std::string place_;
  Reading& reading_;
  const ReadPlan& plan_;
  std::vector<TextColumn> columns_;
};

class JsonReader final : public FileReader {
 public:
  JsonReader(const InputFile& file, Reading& reading)
      : place_(file.entry.label()),
        reading_(reading),
        stream_(file, reading),
        habits_(HabitsFrom(reading.options)) {
    habits_.literal = true;
    if (Trim(stream_.Sample([](auto text) { return text.size(); }).text).starts_with('[')) {
      throw Error(fmt::format("{} holds a JSON array, not JSON lines", place_),
                  "put each object on a line of its own, as jq -c '.[]' does");
    }
    JsonRecord record;
    std::optional<BadRow> first_bad;
    ForEachLine(stream_.Sample(WholeLines), [&](std::string_view line, int64_t number) {
      if (const auto fault = record.Parse(line)) {
        if (first_bad) return;
        first_bad = IsUtf8(line) && line.find('\0') == std::string_view::npos
                        ? BadRow{.place = place_,
                                 .unit = "line",
                                 .number = number,
                                 .reason = *fault,
                                 .hint = kOneToALine}
                        : NotUtf8(place_, number, {});
        return;
      }
      for (const JsonField& field : record.fields()) SampleOf(field.key).Add(field, room_);
    });
    if (samples_.empty() && first_bad) throw Error(caravan::Describe(*first_bad), first_bad->hint);
  }

  Table Describe() override {
    Table table;
    for (const KeySample& sample : samples_) table.columns.push_back(sample.Guess(habits_));
    return table;
  }

  [[nodiscard]] bool may_have_more_columns() const override { return !stream_.has_ended(); }

  void Start(const ReadPlan& plan) override {
    std::vector<TextColumn> columns;
    for (const size_t column : plan.wanted) {
      const KeySample& sample = SampleOf(plan.stored.columns[column].name);
      columns.push_back(PlanColumn(plan, column, sample.cells, habits_, reading_.job));
    }
    parser_ = std::make_shared<JsonParser>(place_, reading_, plan, std::move(columns));
  }

  std::optional<Slice> NextSlice() override {
    return stream_.NextSlice(WholeLines, std::bind_front(&JsonParser::Parse, parser_));
  }

 private:
  KeySample& SampleOf(std::string_view key) {
    if (const auto known = indices_.find(key); known != indices_.end()) {
      return samples_[known->second];
    }
    if (samples_.size() == 2 * kMaxColumns) {
      throw Error(fmt::format("{} has more than {} keys, which is the limit", place_, kMaxColumns));
    }
    indices_.emplace(key, samples_.size());
    return samples_.emplace_back(std::string(key));
  }

  std::string place_;
  Reading& reading_;
  TextStream stream_;
  Habits habits_;
  Indices indices_;
  std::vector<KeySample> samples_;
  pg::Cells room_;
  std::shared_ptr<const JsonParser> parser_;
};

}  // namespace

std::unique_ptr<FileReader> OpenJsonLines(const InputFile& file, Reading& reading) {
  return std::make_unique<JsonReader>(file, reading);
}

}  // namespace caravan::files
