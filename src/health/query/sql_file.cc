#include "health/query/sql_file.h"

#include <fmt/format.h>

#include "core/error.h"
#include "files/read/text_stream.h"
#include "health/query/lexer.h"

namespace caravan::health::query {

std::vector<std::string> ReadStatements(const storage::Entry& file, Job& job) {
  if (file.shape == storage::Shape::kNothing) throw Error("there is no file " + file.path);
  if (file.shape == storage::Shape::kFolder) throw Error(file.path + " is a folder, not a file");
  files::Reading reading{.job = job};
  files::TextStream stream({.entry = file}, reading);
  if (!stream.has_ended()) {
    throw Error(fmt::format("{} is over the limit of {} MiB for a file of SQL", file.label(),
                            files::TextStream::kSampleBytes >> 20));
  }
  const files::Chunk all = stream.Sample([](std::string_view text) { return text.size(); });
  if (!files::IsUtf8(all.text) || all.text.find('\0') != std::string_view::npos) {
    throw Error(file.label() + " is not UTF-8 text", "save it as UTF-8");
  }
  std::string sql;
  for (const char c : all.text) {
    if (c == '\n' && sql.ends_with('\r')) sql.pop_back();
    sql += c;
  }
  std::vector<std::string> statements = SplitStatements(sql);
  if (statements.empty()) throw Error(file.label() + " holds no statement");
  return statements;
}

std::vector<std::string> SplitStatements(std::string_view sql) {
  std::vector<std::string> statements;
  std::string_view statement;
  const auto finish = [&] {
    if (!statement.empty()) statements.emplace_back(statement);
    statement = {};
  };
  Lexer lexer(sql);
  for (Token token; lexer.Next(token);) {
    if (token.Is(";")) {
      finish();
    } else {
      statement = {statement.empty() ? token.text.begin() : statement.begin(), token.text.end()};
    }
  }
  finish();
  return statements;
}

std::string FirstWord(std::string_view statement) {
  Lexer lexer(statement);
  Token token;
  while (lexer.Next(token) && token.Is("(")) continue;
  return token.kind == Token::Kind::kWord ? NameOf(token) : "";
}

bool StartsAsQuery(std::string_view statement) {
  const std::string word = FirstWord(statement);
  return word == "select" || word == "with" || word == "values" || word == "table";
}

}  // namespace caravan::health::query
