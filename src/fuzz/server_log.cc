// A server's log on its way to a digest, and one statement on its way to a shape.

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "fuzz/target.h"
#include "health/digest/digest.h"
#include "health/digest/shape.h"
#include "health/query/lexer.h"

namespace caravan::fuzz {
namespace {

namespace digest = health::digest;
namespace query = health::query;

void ParseLog(std::string_view input) {
  const std::string path = ScratchPath("server.log");
  std::filesystem::remove(path);  // Overwriting it would wait for the disk.
  std::ofstream(path) << input;
  Job job;
  const digest::Report report =
      digest::Digest({.places = {path}, .since = Time(), .literals = true}, job);
  ToText(Present(report, job.notes()));
}

void ParseSql(std::string_view sql) {
  std::string_view rest = sql;
  for (const query::Token& token : query::Tokenize(sql)) {
    Require(
        !token.text.empty() && token.text.begin() >= rest.begin() && token.text.end() <= rest.end(),
        "tokens follow one another");
    rest = {token.text.end(), rest.end()};
  }
  std::string shape;
  digest::MakeShape(sql, shape);
  for (const query::Token& token : query::Tokenize(shape)) {
    Require(!token.text.starts_with('\''), "a shape has no string");
  }
  digest::ReadsOnlyCatalog(shape);
  digest::VerbOf(shape);
  digest::MayShowLiterals(sql);
}

std::string Csvlog(std::string_view severity, std::string_view message,
                   std::string_view statement = "") {
  return fmt::format(
      "2026-01-31 04:05:06.789 "
      "CET,ann,shop,7,\"::1:5\",6.7,1,,,,0,{},57014,\"{}\",,,,,,\"{}\",,,app\n",
      severity, message, statement);
}

}  // namespace

Target ServerLog() {
  return {
      "server_log",
      ParseLog,
      {Csvlog("LOG", "duration: 12.5 ms  execute a: select \"\"x\"\"\nfrom pg_class") +
           Csvlog("LOG", "statement: update t set a = 1") + Csvlog("LOG", "duration: 9 ms"),
       Csvlog("LOG", "temporary file: path x, size 4096", "select * from t order by 1") +
           Csvlog("LOG", "process 7 acquired a lock after 1000.5 ms") +
           Csvlog("ERROR", "canceled", "delete from t where a not in (select 1)"),
       "2026-01-31 04:05:06.000001 +0530,ann,shop,p7,th1,host,5,,0,con1,cmd1,seg-1,,,,,LOG,00000,"
       "\"statement: SET application_name = 'etl'\",,,,,,,0,,f.c,1,\n",
       R"({"timestamp":"2026-01-31 04:05:06 UTC","user":"é","session_id":"1","error_severity":"LOG",)"
       R"("message":"duration: 1.5 ms  statement: select 'a' like '%b'"})"
       "\n"}};
}

Target Sql() {
  return {
      "sql",
      ParseSql,
      {"SELECT \"a\"\"b\", -1.5e+3, 0x1F, $1::int, E'\\'', U&'a'\n'b', $x$ $ $x$ /* /* */ */ -- c",
       "insert into t values (1, null, 'a'::text), (2, default, array[3]), (+4); select ‘x’",
       "with c as (select 1) select * from pg_class join c on (a, b) in ((1, 2), (3, 4))",
       "alter role r password 'a\\' b'; set time zone utc; set a to b, c"}};
}

}  // namespace caravan::fuzz
