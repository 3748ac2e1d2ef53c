// An input has a message on each line. The archive refuses none, and keeps each as a row.

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <nlohmann/json.hpp>

#include "archive/intake/shredder.h"
#include "archive/intake/values.h"
#include "fuzz/target.h"

namespace caravan::fuzz {
namespace {

namespace intake = archive::intake;

/// The other parser refuses half a surrogate pair and a huge number, and takes a byte-order mark,
/// a NUL at the end and any depth.
void RequireSameVerdict(std::string_view text, bool is_object) {
  try {
    const bool is_plain =
        text.find('\0') == std::string_view::npos && !text.starts_with('\xef') &&
        std::ranges::count(text, '[') + std::ranges::count(text, '{') < intake::Tape::kDeepest;
    Require(!is_plain || nlohmann::json::parse(text).is_object() == is_object, "JSON is taken");
  } catch (const nlohmann::json::exception& error) {
    const std::string_view why = error.what();
    Require(!is_object || why.find("surrogate") < why.size() || why.find("overflow") < why.size(),
            "only JSON is taken");
  }
}

void Parse(std::string_view input) {
  intake::Tape tape;
  std::vector<intake::Record> records;
  for (const std::string_view value : Split(input, "\n")) {
    records.push_back({.offset = std::ssize(records), .value = value});
    const bool is_object = tape.Parse(value);
    RequireSameVerdict(value, is_object);
    if (!is_object) continue;
    for (const intake::Member& member : tape.members()) intake::RoughTime(member);
  }

  arrow::FieldVector columns = intake::OwnColumns();
  columns.push_back(intake::MakeColumn({"price"}, intake::Form::kDecimal, arrow::decimal128(9, 2)));
  intake::Surveyor surveyor(columns, 12, "at");
  int64_t rows = 0;
  Shred(records, {.topic = "t"}, surveyor, [&](const arrow::RecordBatchVector& batches) {
    for (const auto& batch : batches) {
      Require(batch->ValidateFull().ok(), "a batch is well formed, and its text UTF-8");
      rows += batch->num_rows();
    }
  });
  Require(rows == std::ssize(records), "each message is a row");
}

}  // namespace

Target ArchiveMessages() {
  return {
      "archive_messages",
      Parse,
      {R"({"id":1,"price":12.5,"ok":true,"at":"2026-01-31T04:05:06.5+01:00","day":"2026-01-31"})"
       "\n"
       R"({"id":12345678901234567890,"price":"free","at":1.7e9,"x":-0.25E-3,"id":null})",
       R"({"user":{"name":"\u00e9\n\ud83d\ude00","Name":"é","a.b":{"c":{"d":{"e":1}}}},"tags":[1,{"a":[]}]})"
       "\n"
       R"( { "user" : 5 , "\ud800" : "\udc00" , "" : { } , "_rest" : false } )"
       "\nnot JSON\n[1]"}};
}

}  // namespace caravan::fuzz
