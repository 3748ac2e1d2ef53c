#include "pg/result.h"

#include <libpq-fe.h>

#include <cstdlib>

#include "core/names.h"

namespace caravan::pg {
namespace {

std::string Diagnostic(const pg_result* result, int field) {
  const char* const text = PQresultErrorField(result, field);
  return text == nullptr ? "" : text;
}

std::string Message(const pg_result* result) {
  constexpr size_t kLongest = 2000;  // The server quotes whole values.
  const std::string message = Diagnostic(result, PG_DIAG_MESSAGE_PRIMARY).substr(0, kLongest);
  if (message.empty()) return std::string(Trim(PQresultErrorMessage(result)));
  const std::string detail = Diagnostic(result, PG_DIAG_MESSAGE_DETAIL).substr(0, kLongest);
  return detail.empty() ? message : message + "\n" + detail;
}

}  // namespace

ServerError::ServerError(const pg_result* result)
    : Error(Message(result), Diagnostic(result, PG_DIAG_MESSAGE_HINT)),
      state_(Diagnostic(result, PG_DIAG_SQLSTATE)),
      context_(Diagnostic(result, PG_DIAG_CONTEXT)) {}

bool ServerError::is_about_data() const {
  return state_.starts_with("22") || state_.starts_with("23");
}

bool Row::IsNull(int column) const { return PQgetisnull(result_, row_, column) != 0; }

std::string Row::Text(int column) const { return PQgetvalue(result_, row_, column); }

int64_t Row::Int(int column) const {
  return std::strtoll(PQgetvalue(result_, row_, column), nullptr, 10);
}

int Result::size() const { return PQntuples(get()); }

Row Result::operator[](int row) const {
  if (row >= size()) throw Error("the server gave fewer rows than expected");
  return {get(), row};
}

std::vector<std::string> Result::Texts() const {
  std::vector<std::string> texts;
  for (const Row row : *this) texts.push_back(row.Text(0));
  return texts;
}

std::vector<Result::Field> Result::fields() const {
  std::vector<Field> fields(PQnfields(get()));
  for (int i = 0; i < std::ssize(fields); ++i) {
    fields[i] = {PQfname(get(), i), PQftype(get(), i), PQfmod(get(), i)};
  }
  return fields;
}

int64_t Result::affected() const { return std::strtoll(PQcmdTuples(handle_.get()), nullptr, 10); }

void Result::Clear::operator()(pg_result* result) const noexcept { PQclear(result); }

}  // namespace caravan::pg
