#include "service/config/section.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/error.h"
#include "core/names.h"
#include "core/units.h"

namespace caravan::service {

struct Section::Node {
  std::string path;
  std::string title;  // `[serve]`; empty for the whole file.
  std::shared_ptr<const toml::table> table;
};

namespace {

namespace fs = std::filesystem;

std::string ReadFile(const std::string& path, size_t most) {
  std::ifstream file(path, std::ios::binary);
  if (!file || fs::is_directory(path)) {
    throw Error(ErrorKind::kUsage,
                fmt::format("cannot read {}: {}", path,
                            std::generic_category().message(file ? EISDIR : errno)));
  }
  std::string bytes;
  for (char c = 0; file.get(c);) {
    if (bytes.size() == most) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("{} is larger than {}", path, Bytes(static_cast<int64_t>(most))));
    }
    bytes += c;
  }
  if (bytes.find('\0') == std::string::npos) return bytes;
  throw Error(ErrorKind::kUsage, path + " is not UTF-8 text", "save it as UTF-8");
}

/// People put the secret itself where its variable's name belongs.
bool LooksLikeVariable(std::string_view text) {
  return text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string_view::npos;
}

}  // namespace

Section Section::Load(const std::string& path) {
  constexpr size_t kMostBytes = 16 << 20;
  try {
    auto table = std::make_shared<const toml::table>(toml::parse(ReadFile(path, kMostBytes)));
    return Section(std::make_shared<Node>(path, "", std::move(table)));
  } catch (const toml::parse_error& error) {
    // Its description may quote a password.
    throw Error(ErrorKind::kUsage, fmt::format("{}, line {}: this is not valid TOML", path,
                                               error.source().begin.line));
  }
}

void Section::Allow(const Keys& keys) const {
  for (const auto& [key, value] : *node_->table) {
    if (std::ranges::count(keys, key.str()) > 0) continue;
    Fail(key.str(),
         fmt::format("unknown key {}{}", Excerpt(key.str()), Clause(" in {}", node_->title)),
         fmt::format("it takes {}", fmt::join(keys, ", ")));
  }
}

bool Section::Has(std::string_view key) const { return node_->table->contains(key); }

bool Section::HasTable(std::string_view key) const { return (*node_->table)[key].is_table(); }

std::vector<std::string> Section::keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : *node_->table) keys.emplace_back(key.str());
  return keys;
}

std::string Section::signature() const {
  std::ostringstream text;
  text << *node_->table;
  return std::move(text).str();
}

std::string Section::folder() const { return fs::absolute(node_->path).parent_path(); }

Section Section::Child(std::string_view key) const {
  const toml::table* const table = node_->table->get_as<toml::table>(key);
  if (table == nullptr && Has(key)) Fail(key, fmt::format("{0} must be a table: [{0}]", key));
  const std::string& above = node_->title;
  const std::string title =
      above.empty()
          ? fmt::format("[{}]", key)
          : fmt::format("[{}.{}]", above.substr(0, above.find(']')).substr(above.rfind('[') + 1),
                        key);
  return Section(std::make_shared<Node>(
      node_->path, title,
      table != nullptr ? std::shared_ptr<const toml::table>(node_->table, table)
                       : std::make_shared<const toml::table>()));
}

std::vector<Section> Section::Children(std::string_view key) const {
  if (!Has(key)) return {};
  const toml::array* const array = node_->table->get_as<toml::array>(key);
  if (array == nullptr || !array->is_array_of_tables())
    Fail(key, fmt::format("{0} takes two pairs of brackets: [[{0}]]", key));
  std::vector<Section> sections;
  for (const toml::node& each : *array) {
    sections.push_back(Section(
        std::make_shared<Node>(node_->path, fmt::format("[[{}]]", key),
                               std::shared_ptr<const toml::table>(node_->table, each.as_table()))));
  }
  return sections;
}

std::string Section::Require(std::string_view key) const {
  std::string text;
  Read(key, text);
  if (text.empty()) Fail(key, fmt::format("{} needs {} = \"…\"", node_->title, key));
  return text;
}

void Section::Read(std::string_view key, std::string& text) const {
  if (!Has(key)) return;
  const auto* const value = node_->table->get_as<std::string>(key);
  if (value == nullptr) Fail(key, fmt::format("{} must be text in quotes", key));
  text = value->get();
}

void Section::Read(std::string_view key, std::vector<std::string>& texts) const {
  if (!Has(key)) return;
  const toml::array* const array = node_->table->get_as<toml::array>(key);
  if (array == nullptr || !(array->empty() || array->is_homogeneous<std::string>()))
    Fail(key, fmt::format(R"({} must be a list of texts, such as ["a", "b"])", key));
  texts.clear();
  for (const toml::node& each : *array) texts.push_back(each.as_string()->get());
}

void Section::Read(std::string_view key, bool& flag) const {
  if (!Has(key)) return;
  const auto* const value = node_->table->get_as<bool>(key);
  if (value == nullptr) Fail(key, fmt::format("{} must be true or false", key));
  flag = value->get();
}

void Section::Read(std::string_view key, std::chrono::microseconds& time) const {
  if (Has(key) && !(*node_->table)[key].is_string())
    Fail(key, fmt::format(R"({} must be a length of time in quotes, such as "30m")", key));
  Parse(key, [&](const std::string& text) { time = ParseDuration(text); });
  if (Has(key) && time.count() == 0) Fail(key, fmt::format("{} must be more than 0", key));
}

void Section::Read(std::string_view key, int& number, int least, int most) const {
  if (!Has(key)) return;
  const auto* const value = node_->table->get_as<int64_t>(key);
  if (value == nullptr || value->get() < least || value->get() > most)
    Fail(key, fmt::format("{} must be a whole number from {} to {}", key, least, most));
  number = static_cast<int>(value->get());
}

void Section::ReadCount(std::string_view key, int64_t& count) const {
  int number = 0;
  Read(key, number, 1, 1'000'000'000);
  if (number > 0) count = number;
}

void Section::ReadSize(std::string_view key, int64_t& bytes) const {
  Parse(key, [&](const std::string& text) { bytes = ParseSize(text); });
}

void Section::ReadPath(std::string_view key, std::string& path) const {
  if (Has(key)) path = (fs::path(folder()) / Require(key)).lexically_normal();
}

std::optional<std::chrono::sys_seconds> Section::Moment(std::string_view key) const {
  using namespace std::chrono;
  if (!Has(key)) return std::nullopt;
  const auto value = (*node_->table)[key].value_exact<toml::date_time>();
  if (!value) Fail(key, fmt::format("{} must be a time with no quotes: 2026-01-31T04:05:06Z", key));
  const auto& [date, time, offset] = *value;
  return sys_days(year(date.year) / date.month / date.day) + hours(time.hour) +
         minutes(time.minute - (offset ? offset->minutes : 0)) + seconds(time.second);
}

std::optional<std::string> Section::Secret(std::string_view env_key,
                                           std::string_view file_key) const {
  if (Has(env_key) && Has(file_key))
    Fail(file_key, fmt::format("give {} or {}, and not both", env_key, file_key));
  if (Has(env_key)) {
    const std::string name = Require(env_key);
    const char* const value = std::getenv(name.c_str());
    if (value != nullptr && !Trim(value).empty()) return std::string(Trim(value));
    Fail(env_key, LooksLikeVariable(name)
                      ? fmt::format("the environment variable {} is not set", name)
                      : fmt::format("{} names no environment variable that is set", env_key));
  }
  if (!Has(file_key)) return std::nullopt;
  constexpr size_t kMostBytes = 64 << 10;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string path;
  ReadPath(file_key, path);
  std::string bytes;
  Blame(file_key, [&] { bytes = ReadFile(path, kMostBytes); });
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  const std::string_view line = Trim(bytes);
  if (line.empty() || line.find_first_of("\r\n") != std::string_view::npos)
    Fail(file_key, path + " must hold just one line");
  return std::string(line);
}

void Section::Parse(std::string_view key,
                    const std::function<void(const std::string&)>& parse) const {
  std::string text;
  Read(key, text);
  if (Has(key)) Blame(key, [&] { parse(text); });
}

void Section::Blame(std::string_view key, const std::function<void()>& work) const {
  try {
    work();
  } catch (const Error& error) {
    std::string_view message = error.what();
    // The library names the option of the command line.
    if (message.starts_with("--")) message.remove_prefix(message.find(' ') + 1);
    Fail(key, fmt::format("{}: {}", key, message), error.hint());
  }
}

void Section::Fail(std::string_view key, const std::string& message,
                   const std::string& hint) const {
  const auto found = node_->table->find(key);
  const auto line =
      (found != node_->table->end() ? found->first.source() : node_->table->source()).begin.line;
  throw Error(
      ErrorKind::kUsage,
      fmt::format("{}{}: {}", node_->path, line > 0 ? fmt::format(", line {}", line) : "", message),
      hint);
}

}  // namespace caravan::service
