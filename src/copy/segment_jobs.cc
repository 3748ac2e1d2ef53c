#include "copy/segment_jobs.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "pg/hex.h"
#include "pg/type.h"

using Json = nlohmann::json;

/// As a list, since a command has room for few bytes a column.
template <>
struct nlohmann::adl_serializer<caravan::Column> {
  // NOLINTBEGIN(readability-identifier-naming): the library's names.
  static void to_json(Json& json, const caravan::Column& column) {
    json = {column.name, column.base_type, column.type == column.base_type ? "" : column.type,
            column.not_null, column.comment};
  }

  static caravan::Column from_json(const Json& json) {
    caravan::Column column = caravan::pg::Type(json.at(1).get<std::string>()).MakeColumn(json[0]);
    if (const std::string type = json.at(2); !type.empty()) column.type = type;
    column.not_null = json.at(3);
    column.comment = json.at(4);
    return column;
  }
  // NOLINTEND(readability-identifier-naming)
};

namespace caravan {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits, jobs, memory, max_rate)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableName, schema, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Table, name, columns, primary_key, comment)

namespace copy {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WriteJob, limits, label, table, casts, compression, file_size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReadJob, limits, folder, path, any_name, fingerprint, selected,
                                   casts, columns, sources, hint)

namespace {

constexpr std::string_view kErrorMark = "caravan-error ";

/// MessagePack, since a path need not be UTF-8.
std::string PackVersioned(const Json& job) {
  std::string bytes;
  Json::to_msgpack(Json::array({CARAVAN_VERSION, job}), bytes);
  return bytes;
}

Json UnpackVersioned(std::string_view bytes) {
  const Json packed = Json::from_msgpack(bytes);
  if (const std::string version = packed.at(0); version != CARAVAN_VERSION) {
    throw Error(
        fmt::format("a segment has Caravan {}, but the copy runs {}", CARAVAN_VERSION, version),
        "install the same version on every host, or name it with --segment-program");
  }
  return packed.at(1);
}

}  // namespace

std::string Pack(const WriteJob& job) { return PackVersioned(job); }
std::string Pack(const ReadJob& job) { return PackVersioned(job); }
std::string Pack(const std::vector<store::File>& files) {
  Json list = Json::array();
  for (const store::File& file : files) {
    list.push_back({file.path, file.bytes, file.rows, file.groups, file.checksum});
  }
  return PackVersioned(list);
}

void Unpack(std::string_view bytes, std::vector<store::File>& files) {
  for (const Json& file : UnpackVersioned(bytes)) {
    files.push_back({file.at(0), file.at(1), file.at(2), file.at(3), file.at(4)});
  }
}

void Unpack(std::string_view bytes, WriteJob& job) { UnpackVersioned(bytes).get_to(job); }
void Unpack(std::string_view bytes, ReadJob& job) { UnpackVersioned(bytes).get_to(job); }

std::string ToWord(std::string_view bytes) {
  std::string word(2 * bytes.size(), '\0');
  pg::WriteHex(bytes, word.data());
  return word;
}

std::string FromWord(std::string_view word) {
  std::string bytes(word.size() / 2, '\0');
  if (!pg::ReadHex(word, bytes.data())) throw Error(Excerpt(word) + " is not a segment's job");
  return bytes;
}

uint64_t Fingerprint(const std::vector<files::InputFile>& files) {
  std::string all;
  for (const auto& file : files) all += fmt::format("{}//{}//", file.entry.path, file.entry.size);
  return std::hash<std::string>()(all);
}

std::string PackError(const Error& error) {
  constexpr size_t kLongest = 700;
  const Json parts = Json::array(
      {std::string(error.what()).substr(0, kLongest), error.hint().substr(0, kLongest)});
  return fmt::format("{}{}\n", kErrorMark,
                     parts.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

std::optional<Error> FindPackedError(const std::string& message) {
  const size_t mark = message.find(kErrorMark);
  if (mark == std::string::npos) return std::nullopt;
  try {
    Json parts;
    std::istringstream(message.substr(mark + kErrorMark.size())) >> parts;
    return Error(parts.at(0).get<std::string>(), parts.at(1).get<std::string>());
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace copy
}  // namespace caravan
