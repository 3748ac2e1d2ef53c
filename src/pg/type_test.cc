#include "pg/type.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <gtest/gtest.h>

#include "core/error.h"
#include "pg/big_endian.h"
#include "pg/render.h"
#include "pg/url.h"

namespace caravan::pg {
namespace {

/// The value as it is spelled afterwards, or the reason against it.
std::string Read(std::string_view type, Cell text) {
  const Parsed parsed = Type(type).FromText({&text, 1});
  if (!parsed.invalid.empty()) return parsed.invalid.front().reason;
  return (parsed.misfits.empty() ? "" : "misfit ") + TextOf(*parsed.array, 0).value_or("NULL");
}

TEST(Type, TakesAliasesAndSpellsThemAsTheServerDoes) {
  const std::array<std::string_view, 3> cases[] = {
      {"Decimal(38, 9)", "numeric(38,9)", "decimal128(38, 9)"},
      {"numeric(39)", "numeric(39,0)", "string"},
      {"numeric(5,-2)", "numeric(5,-2)", "string"},
      {"timestamptz(3)", "timestamp(3) with time zone", "timestamp[us, tz=UTC]"},
      {"varchar(5)[]", "character varying(5)[]", "list<item: string>"},
      {"uuid[]", "uuid[]", "string"},
      {"char", "character(1)", "string"},
      {"integer(3)", "integer(3)", "string"},
      {"numeric(1,-2147483648)", "numeric(1,-2147483648)", "string"},
      {"geometry(Point,4326)", "geometry(Point,4326)", "string"},
  };
  for (const auto& [given, name, arrow_type] : cases) {
    EXPECT_EQ(Type(given).name(), name);
    EXPECT_EQ(Type(given).arrow_type()->ToString(), arrow_type);
  }
}

TEST(Type, ReadsTextExactlyOrNotAtAll) {
  const std::array<std::string_view, 3> cases[] = {
      {"int", " +3.0 ", "3"},
      {"int", "3.5", "would have to be rounded to fit integer"},
      {"int", "2147483648", "is out of range for integer"},
      {"int", "1e999999999", "is out of range for integer"},
      {"int", "", "is not a valid integer"},
      {"bool", "Yes", "true"},
      {"bool", "falsehood", "is not a valid boolean"},
      {"float8", "0.10000000000000001", "0.1"},
      {"float8", "-0", "-0"},
      {"float8", "9007199254740993", "would have to be rounded to fit double precision"},
      {"float8", "1e999", "is out of range for double precision"},
      {"real", "16777217", "would have to be rounded to fit real"},
      {"numeric(5,2)", "1.230", "1.23"},
      {"numeric(5,2)", "-.5", "-0.50"},
      {"numeric(5,2)", "1.234", "would have to be rounded to fit numeric(5,2)"},
      {"numeric(5,2)", "1e3", "is out of range for numeric(5,2)"},
      {"numeric(5,2)", "NaN", "misfit NaN"},
      {"numeric(2,-2)", "1250", "would have to be rounded to fit numeric(2,-2)"},
      {"date", "2023-02-29", "is not a valid date"},
      {"date", "01/02/2024", "is not a valid date"},
      {"date", "today", "is not a valid date"},
      {"date", "2024-01-02 00:00:00", "2024-01-02"},
      {"date", "2024-01-02 00:00:01", "would have to be rounded to fit date"},
      {"time", "24:00:00", "misfit 24:00:00"},
      {"timestamp", "2024-01-02T03:04:05.1234567",
       "would have to be rounded to fit timestamp without time zone"},
      {"timestamp(0)", "2024-01-02 03:04:05.5",
       "would have to be rounded to fit timestamp(0) without time zone"},
      {"timestamp", "2024-01-02 03:04+02",
       "has a time zone, which timestamp without time zone cannot keep"},
      {"timestamptz", "2024-01-02T03:04+05:30", "2024-01-01 21:34:00+00"},
      {"timestamp", "294276-12-31 23:59:59", "misfit 294276-12-31 23:59:59"},
      {"varchar(2)", "éé", "éé"},
      {"varchar(2)", "ab ", "is too long for character varying(2)"},
      {"text", std::string_view("a\0b", 3), "has a NUL character, which PostgreSQL cannot store"},
      {"bytea", R"(a\000\\)", R"(\x61005c)"},
      {"bytea", R"(\x6)", "is not a valid bytea"},
      {"interval", "1.0000001 seconds", "would have to be rounded to fit interval"},
      {"money", "-$1,234.50", "-$1,234.50"},
      {"money", "12,50", "is not a valid money"},
      {"money", "1.200,000", "is not a valid money"},
      {"numeric(50,1)[]", "{{1.5},{NULL}}", "{{1.5},{NULL}}"},
      {"numeric(50,1)[]", "{1.5,1.25}", "would have to be rounded to fit numeric(50,1)[]"},
      {"interval(0)[]", "{00:00:01.5}", "would have to be rounded to fit interval(0)[]"},
      {"int[]", "{ 1, NULL }", "{1,NULL}"},
      {"int[]", "{{1},{2}}", "misfit {{1},{2}}"},
      {"int[]", "[0:0]={1}", "misfit [0:0]={1}"},
      {"int[]", "{{1.5}}", "would have to be rounded to fit integer[]"},
      {"int[]", "{1,", "is not a valid integer[]"},
      {"int[]", "{{{{{{{1}}}}}}}", "is not a valid integer[]"},
      {"text[]", R"({"NULL",a b,"\""})", R"({"NULL","a b","\""})"},
  };
  for (const auto& [type, text, result] : cases) {
    EXPECT_EQ(Read(type, text), result) << type << ' ' << text;
  }
}

TEST(Type, RefusesBinaryValuesThatNoServerHas) {
  const auto read = [](std::string_view type, const std::vector<int32_t>& words) {
    std::string bytes(4 * words.size(), 0);
    for (char* out = bytes.data(); const int32_t word : words) out = Store(word, out);
    const Cell cell = bytes;
    return Type(type).FromBinary({&cell, 1});
  };
  EXPECT_THROW(read("date", {INT32_MAX - 1}), Error);
  EXPECT_THROW(read("time", {-1, 0}), Error);
  EXPECT_THROW(read("time", {1000, 0}), Error);
  // The dimensions, a flag, the OID, each one's length and lower bound, and the elements.
  EXPECT_THROW(read("int[]", {1, 0, 23, -1, 0}), Error);
  EXPECT_THROW(read("int[]", {1, 0, 23, 2, INT32_MAX, -1, -1}), Error);
  EXPECT_EQ(TextOf(*read("int[]", {2, 0, 23, INT32_MAX, 1, 0, 1}), 0), "{}");
  const Cell two = "\2";
  EXPECT_EQ(TextOf(*Type("bool").FromBinary({&two, 1}), 0), "true");
}

TEST(DescribeUrl, LeavesThePasswordOut) {
  EXPECT_EQ(DescribeUrl("postgresql://ann:secret@db:5433/shop?password=x"),
            "postgresql://ann@db:5433/shop");
  for (const char* url : {"postgresql://ann:se@cret@db/shop", "postgresql://ann:se/cret@db/shop",
                          "postgresql://ann:1/cret@db/shop", "postgresql://ann:se%cret@db/shop"}) {
    EXPECT_ANY_THROW(DescribeUrl(url)) << url;
  }
}

}  // namespace
}  // namespace caravan::pg
