#include "store/documents.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "store/checksum.h"
#include "store/layout.h"

namespace caravan::store {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kChecksumKey = R"({"checksum":")";
constexpr size_t kChecksumDigits = 32;

// Each Fields() lists the keys of one type once, for both writing and reading.

void Fields(auto& f, TableName& v) { f("schema", v.schema)("name", v.name); }
void Fields(auto& f, File& v) {
  f("path", v.path)("bytes", v.bytes)("rows", v.rows)("groups", v.groups)("checksum", v.checksum);
}
void Fields(auto& f, Blob& v) {
  f("path", v.path)("offset", v.offset)("bytes", v.bytes)("checksum", v.checksum);
}
void Fields(auto& f, Part& v) { f("name", v.name)("proof", v.proof)("files", v.files); }
void Fields(auto& f, DeleteFilter& v) {
  f("column", v.column)("operation", v.operation)("literal", v.literal);
}
void Fields(auto& f, Changes& v) {
  f("mode", v.set.mode)("key", v.set.key)("truncate", v.set.truncate);
  f("delete_filter", v.set.delete_filter)("has_absent", v.set.has_absent);
  f("has_moves", v.set.has_moves)("only_adds", v.set.only_adds)("files", v.files);
}
void Fields(auto& f, DiffMark& v) { f("column", v.column)("value", v.value)("table", v.table); }
void Fields(auto& f, Entry& v) {
  f("table", v.table)("name", v.name)("kind", v.kind)("parent", v.parent)("producer", v.producer);
  f("stream", v.stream)("definition", v.definition)("parts", v.parts)("changes", v.changes);
  f("proof", v.proof)("diff", v.diff)("version", v.version)("commit", v.commit)("time", v.time);
}
void Fields(auto& f, Rebase& v) { f("base", v.base)("replaces", v.replaces)("links", v.links); }
void Fields(auto& f, Stream& v) {
  f("version", v.version)("position", v.position)("whole", v.whole)("published", v.published);
}
void Fields(auto& f, Commit& v) {
  f("version", v.version)("id", v.id)("previous", v.previous)("site", v.site)("time", v.time);
  f("command", v.command)("entries", v.entries)("schemas", v.schemas)("streams", v.streams);
  f("rebases", v.rebases)("floor", v.floor)("fenced", v.fenced)("purged", v.purged);
}
void Fields(auto& f, Head& v) {
  f("table", v.table)("name", v.name)("version", v.version)("base", v.base)("base_in", v.base_in);
  f("links", v.links)("producer", v.producer)("stream", v.stream)("dropped", v.dropped);
  f("last_alive", v.last_alive);
}
void Fields(auto& f, Checkpoint& v) {
  State& s = v.state;
  f("version", s.version)("commit", s.commit)("site", s.site)("time", s.time)("floor", s.floor);
  f("tables", s.tables)("schemas", s.schemas)("streams", s.streams)("fenced", s.fenced);
  f("entries", v.entries);
}
void Fields(auto& f, Identity& v) { f("id", v.id)("site", v.site); }
void Fields(auto& f, Lease::Held& v) { f("id", v.id)("reads", v.reads)("renewed", v.renewed); }
void Fields(auto& f, Registration& v) {
  f("target", v.target)("needs", v.needs)("seen", v.seen)("report", v.report);
}

auto WordsOf(Entry::Kind /*kind*/) {
  return std::to_array<std::string_view>({"snapshot", "changes", "dropped"});
}
auto WordsOf(ChangeSet::Mode /*mode*/) {
  return std::to_array<std::string_view>({"unique_key", "key_group", "keyless"});
}

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::same_as<T, std::string> ||
                std::same_as<T, std::vector<std::string>> || std::same_as<T, std::set<std::string>>;
template <typename T>
concept Optional = requires(T value) { value.has_value(); };
template <typename T>
concept Map = requires { typename T::mapped_type; };

/// Leaves out what is zero or empty, but for truth values.
struct Writing {
  Json object = Json::object();

  Writing& operator()(const char* key, const auto& value) {
    Json json = ToJson(value);
    const bool is_set =
        Optional<decltype(value)> ? !json.is_null() : !json.empty() && json != 0 && json != "";
    if (is_set) object[key] = std::move(json);
    return *this;
  }

  template <typename T>
  static Json ToJson(const T& value) {
    if constexpr (Plain<T>) {
      return value;
    } else if constexpr (std::is_enum_v<T>) {
      return WordsOf(value).at(static_cast<size_t>(value));
    } else if constexpr (std::same_as<T, Time>) {
      return value.time_since_epoch().count();
    } else if constexpr (Optional<T>) {
      return value ? ToJson(*value) : Json();
    } else if constexpr (Map<T>) {
      Json members = Json::object();
      for (const auto& [key, member] : value) members[key] = ToJson(member);
      return members;
    } else if constexpr (std::ranges::range<T>) {
      Json elements = Json::array();
      for (const auto& element : value) elements.push_back(ToJson(element));
      return elements;
    } else {
      Writing writing;
      Fields(writing, const_cast<T&>(value));
      return std::move(writing.object);
    }
  }
};

struct Reading {
  const Json& object;

  Reading& operator()(std::string_view key, auto& value) {
    if (const auto found = object.find(key); found != object.end()) FromJson(*found, value);
    return *this;
  }

  template <typename T>
  static void FromJson(const Json& json, T& value) {
    if constexpr (std::same_as<T, int64_t> || std::same_as<T, int>) {
      // With room to spare, so that no sum of a few overflows.
      constexpr double kLargest = static_cast<double>(std::numeric_limits<T>::max()) / 4;
      if (!json.is_number_integer() || std::abs(json.get<double>()) > kLargest) {
        throw Error("it has a number that is out of range");
      }
      json.get_to(value);
    } else if constexpr (Plain<T>) {
      json.get_to(value);
    } else if constexpr (std::is_enum_v<T>) {
      const auto words = WordsOf(value);
      const auto word = std::ranges::find(words, json.get<std::string>());
      if (word == words.end()) throw Error("it has the unknown word " + json.dump());
      value = static_cast<T>(word - words.begin());
    } else if constexpr (std::same_as<T, Time>) {
      int64_t micros = 0;
      FromJson(json, micros);
      value = Time(std::chrono::microseconds(micros));
    } else if constexpr (Optional<T>) {
      FromJson(json, value.emplace());
    } else if constexpr (Map<T>) {
      for (const auto& [key, member] : json.items()) FromJson(member, value[key]);
    } else if constexpr (std::ranges::range<T>) {
      for (const Json& element : json) FromJson(element, value.emplace_back());
    } else {
      Reading reading{json};
      Fields(reading, value);
      if constexpr (requires { value.path; }) {
        if (!value.path.empty() && AuthorOf(value.path).empty()) {
          throw Error(fmt::format("the path {} is not one of the store's", Excerpt(value.path)));
        }
      }
    }
  }
};

Json Parse(std::string_view bytes, const std::string& file) {
  const size_t rest = kChecksumKey.size() + kChecksumDigits;
  const bool is_whole = bytes.size() > rest && bytes.substr(kChecksumKey.size(), kChecksumDigits) ==
                                                   Checksum::Of(bytes.substr(rest));
  Json json = Json::parse(bytes, nullptr, /*allow_exceptions=*/false);
  if (json.contains("format") && json["format"].is_number() && json["format"] > kFormat) {
    throw Error(fmt::format("{} is of format {}, and this Caravan reads stores up to format {}",
                            file, json["format"].dump(), kFormat),
                "use a newer Caravan");
  }
  if (!is_whole || !json.is_object()) throw Damage(file + " is damaged: its checksum is wrong");
  return json;
}

}  // namespace

template <typename Document>
std::string Encode(const Document& document) {
  const std::string members =
      Writing::ToJson(document).dump(-1, ' ', false, Json::error_handler_t::replace).substr(1);
  const std::string rest = fmt::format(R"(","format":{},{}{})", kFormat, members, '\n');
  return fmt::format("{}{}{}", kChecksumKey, Checksum::Of(rest), rest);
}

template <typename Document>
Document Decode(std::string_view bytes, const std::string& file) {
  const Json json = Parse(bytes, file);
  Document document;
  try {
    Reading::FromJson(json, document);
  } catch (const std::exception& error) {
    throw Damage(fmt::format("{} is damaged: {}", file, error.what()));
  }
  return document;
}

bool IsCommit(std::string_view bytes, const std::string& id) {
  return bytes.find(fmt::format(R"("id":"{}")", id)) != std::string_view::npos;
}

template std::string Encode(const Identity&);
template std::string Encode(const Commit&);
template std::string Encode(const Checkpoint&);
template std::string Encode(const Lease::Held&);
template std::string Encode(const Registration&);
template Identity Decode(std::string_view, const std::string&);
template Commit Decode(std::string_view, const std::string&);
template Checkpoint Decode(std::string_view, const std::string&);
template Lease::Held Decode(std::string_view, const std::string&);
template Registration Decode(std::string_view, const std::string&);

}  // namespace caravan::store
