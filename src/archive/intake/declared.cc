#include "archive/intake/declared.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <fstream>
#include <sstream>

#include "archive/intake/layout.h"
#include "archive/intake/tape.h"
#include "core/error.h"

namespace caravan::archive::intake {
namespace {

/// Of `numeric(12,2)`; null for any other text.
std::shared_ptr<arrow::DataType> DecimalType(const std::string& name) {
  if (!name.starts_with("numeric(") && !name.starts_with("decimal(")) return nullptr;
  const char* const end = name.data() + name.size();
  int precision = 0;
  int scale = 0;
  const char* next = std::from_chars(&name[name.find('(') + 1], end, precision).ptr;
  if (*next == ',') next = std::from_chars(next + 1, end, scale).ptr;
  if (std::string_view(next, end) != ")" || scale < 0 || scale > precision) return nullptr;
  return arrow::Decimal128Type::Make(precision, scale).ValueOr(nullptr);
}

std::shared_ptr<arrow::Field> Declare(const Path& path, std::string_view type) {
  static const std::map<std::string, Form> kForms{
      {"boolean", Form::kBool},        {"bool", Form::kBool},
      {"bigint", Form::kInteger},      {"integer", Form::kInteger},
      {"int", Form::kInteger},         {"long", Form::kInteger},
      {"double", Form::kDouble},       {"doubleprecision", Form::kDouble},
      {"text", Form::kText},           {"string", Form::kText},
      {"date", Form::kDate},           {"timestamptz", Form::kTimestamp},
      {"timestamp", Form::kTimestamp}, {"json", Form::kJson},
      {"jsonb", Form::kJson}};
  std::string name;
  for (const unsigned char c : type) {
    if (c != ' ') name += static_cast<char>(std::tolower(c));
  }
  if (const auto found = kForms.find(name); found != kForms.end()) {
    return MakeColumn(path, found->second);
  }
  const auto decimal = DecimalType(name);
  return decimal ? MakeColumn(path, Form::kDecimal, decimal) : nullptr;
}

}  // namespace

arrow::FieldVector ReadDeclaredColumns(const std::string& file) {
  const auto refuse = [&](const std::string& why) {
    return Error(
        ErrorKind::kUsage, fmt::format("--schema {}: {}", file, why),
        R"x(it is a JSON file such as {"user.id": "bigint", "price": "numeric(12,2)"}; the )x"
        "other types are boolean, double, text, date, timestamptz and json");
  };
  const std::ifstream stream(file);
  if (!stream) throw refuse("cannot read the file");
  std::ostringstream text;
  text << stream.rdbuf();
  Tape tape;
  if (!tape.Parse(text.view())) throw refuse("it is not a JSON object");

  arrow::FieldVector columns;
  Names names(OwnColumns());
  for (const Member& member : tape.members()) {
    const auto column = Declare(ParsePath(member.key), member.text);
    if (!column) {
      throw refuse(
          fmt::format("{} has the unknown type {}", Excerpt(member.key), Excerpt(member.text)));
    }
    if (!names.Claim(column->name())) {
      throw refuse(fmt::format("the name {} is taken, or too long", Excerpt(column->name())));
    }
    columns.push_back(column);
  }
  return columns;
}

}  // namespace caravan::archive::intake
