// Both COPY codecs against a real server, on random values.

#include "pg/copy_format.h"

#include <arrow/array/array_base.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>
#include <random>

#include "pg/connection.h"
#include "pg/render.h"

namespace caravan::pg {
namespace {

constexpr int kValuesOfEachType = 300;

class CopyCodecs : public testing::Test {
 protected:
  void SetUp() override {
    const char* const url = std::getenv("CARAVAN_TEST_DB");
    if (url == nullptr) GTEST_SKIP() << "CARAVAN_TEST_DB is not set";
    server_ = std::make_unique<Connection>(Address{url}, std::stop_token());
  }

  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  /// Rich in runs of zeros and nines, which is where groups of digits go wrong.
  std::string DigitRun(int64_t count) {
    std::string digits;
    while (std::ssize(digits) < count) {
      digits.append(Between(1, 5), OneOf({'0', '0', '9', static_cast<char>(Between('1', '9'))}));
    }
    return digits.substr(0, count);
  }

  std::string Number(int precision, int scale) {
    if (Between(0, 99) == 0) return "NaN";
    return fmt::format("{}0{}e{}", OneOf({"", "-"}), DigitRun(Between(0, precision)), -scale);
  }

  std::string Text() {
    std::string text;
    for (int64_t i = Between(0, 6); i > 0; --i) {
      text += OneOf({"a", " ", "\t", "\n", "\r", "\\", "\\N", "\\.", "\"", ",", "{", "NULL", "é",
                     "😀", "\b\f\v", "long enough to span words"});
    }
    return text;
  }

  /// Fills a table from SQL expressions, sends it through Arrow in every pair of formats, and has
  /// the server compare the bytes of the result.
  void Check(const std::string& type, const std::function<std::string()>& expression) {
    std::string values = "(0, NULL)";
    for (int i = 1; i <= kValuesOfEachType; ++i) {
      values += fmt::format(", ({}, {})", i, expression());
    }
    server_->Execute(fmt::format(
        "CREATE TEMP TABLE a (id int, v {}); CREATE TEMP TABLE b (LIKE a); INSERT INTO a VALUES {}",
        type, values));
    const std::vector<Type> types = {Type("int"), Type(type)};
    for (const CopyFormat out : {CopyFormat::kText, CopyFormat::kBinary}) {
      for (const CopyFormat in : {CopyFormat::kText, CopyFormat::kBinary}) {
        // Small batches, so that most have no misfit and can go in binary.
        for (int first = 0; first <= kValuesOfEachType; first += 30) {
          Move(types, first, 30, out, in);
        }
        const Result wrong = server_->Execute(
            "SELECT a.v, b.v FROM a FULL JOIN b USING (id) WHERE a.v::text IS DISTINCT FROM "
            "b.v::text OR b.id IS NULL");
        ASSERT_TRUE(wrong.empty())
            << type << ": " << wrong[0].Text(0) << " became " << wrong[0].Text(1) << " by "
            << CopyOptions(out) << CopyOptions(in);
        server_->Execute("DELETE FROM b");
      }
    }
    server_->Execute("DROP TABLE a, b");
  }

  void CheckLiterals(const std::string& type, const std::function<std::string()>& text) {
    Check(type, [&] { return QuoteLiteral(text()); });
  }

 private:
  void Move(const std::vector<Type>& types, int first, int count, CopyFormat out, CopyFormat in) {
    CopyDecoder decoder(types, out);
    Batch batch;
    server_->CopyOut(
        fmt::format("COPY (SELECT * FROM a WHERE id - {} BETWEEN 0 AND {}) TO STDOUT {}", first,
                    count - 1, CopyOptions(out)),
        [&](std::span<char> rows) { batch = decoder.Decode(rows); });
    CopyEncoder encoder(types);
    if (encoder.FormatFor(batch) == CopyFormat::kText) in = CopyFormat::kText;
    server_->BeginCopyIn(fmt::format("COPY b FROM STDIN {}", CopyOptions(in)));
    if (in == CopyFormat::kBinary) server_->PutCopyData(kBinaryHeader);
    server_->PutCopyData(encoder.Encode(batch, in));
    server_->EndCopyIn();
  }

  std::unique_ptr<Connection> server_;
  std::mt19937_64 random_{20240229};  // NOLINT(*-random-generator-seed): seeded to be repeatable.
};

TEST_F(CopyCodecs, KeepDecimalsOfEveryScale) {
  for (int scale = 0; scale <= 38; ++scale) {
    for (const int precision :
         {std::max(scale, 1), static_cast<int>(Between(std::max(scale, 1), 38)), 38}) {
      CheckLiterals(fmt::format("numeric({},{})", precision, scale),
                    [&] { return Number(precision, scale); });
    }
  }
}

TEST_F(CopyCodecs, KeepNumericsThatAreNoDecimals) {
  for (const auto& [precision, scale] :
       {std::pair(39, 0), {100, 50}, {5, -3}, {3, 9}, {1000, 999}}) {
    CheckLiterals(fmt::format("numeric({},{})", precision, scale),
                  [&] { return Number(precision, scale); });
  }
  CheckLiterals("numeric", [&] { return Number(60, static_cast<int>(Between(-70, 70))); });
  CheckLiterals("numeric",
                [&] { return OneOf({"Infinity", "-Infinity", "0.000", "1e-16383", "9e2000"}); });
}

TEST_F(CopyCodecs, KeepIntegersAndBooleans) {
  for (const auto& [type, bits] : {std::pair("smallint", 16), {"integer", 32}, {"bigint", 64}}) {
    CheckLiterals(type, [&] {
      return std::to_string(
          OneOf({INT64_MIN, INT64_MAX, Between(INT64_MIN, INT64_MAX) >> Between(0, 63)}) >>
          (64 - bits));
    });
  }
  CheckLiterals("boolean", [&] { return OneOf({"t", "f"}); });
}

TEST_F(CopyCodecs, KeepEveryBitOfFloats) {
  const auto special = [&] {
    return OneOf({"NaN", "Infinity", "-Infinity", "-0", "1e23", "1e-40"});
  };
  CheckLiterals("double precision", [&] {
    return fmt::to_string(std::bit_cast<double>(Between(INT64_MIN, INT64_MAX)));
  });
  CheckLiterals("double precision", [&] {
    return fmt::to_string(std::ldexp(1.0, static_cast<int>(Between(-1074, 1023))));
  });
  CheckLiterals("real", [&] {
    return fmt::to_string(std::bit_cast<float>(static_cast<uint32_t>(Between(0, UINT32_MAX))));
  });
  CheckLiterals("double precision", special);
  CheckLiterals("real", special);
}

TEST_F(CopyCodecs, KeepDatesAndTimesOverTheirWholeRange) {
  const auto day = [&](int64_t last) {
    return fmt::format(
        "date '2000-01-01' + {}",
        OneOf({Between(-2451545, last), Between(-800000, 40000), last - Between(0, 20000)}));
  };
  const auto clock = [&] {
    return fmt::format("time '0:0' + interval '{} microseconds'", Between(0, 86399999999));
  };
  Check("date", [&] { return day(2145031948); });
  Check("time", clock);
  CheckLiterals("time", [&] { return OneOf({"24:00", "00:00", "12:00:00.5"}); });
  for (const char* type : {"timestamp", "timestamptz"}) {
    Check(type, [&] { return fmt::format("({}) + ({})", day(106751982), clock()); });
    Check(type, [&] { return fmt::format("({}) + ({})", day(20000), clock()); });
  }
  for (const char* type : {"date", "timestamp", "timestamptz"}) {
    CheckLiterals(
        type, [&] { return OneOf({"infinity", "-infinity", "4714-11-24 BC", "0001-02-29 BC"}); });
  }
}

TEST_F(CopyCodecs, KeepTextAndBytes) {
  for (const char* type : {"text", "varchar(200)", "char(200)"}) {
    CheckLiterals(type, [&] { return Text(); });
  }
  Check("bytea", [&] {
    return fmt::format("substr(sha512('{}'), 1, {})", Between(0, 999), Between(0, 64));
  });
  Check("uuid", [&] { return fmt::format("md5('{}')::uuid", Between(0, 999)); });
  Check("jsonb", [&] { return fmt::format("to_jsonb({}::text)", QuoteLiteral(Text())); });
}

TEST_F(CopyCodecs, KeepAnEmptyArrayThatHasBounds) {
  Check("smallint[]",
        [&] { return OneOf({"''::int2vector::int2[]", "'1 2'::int2vector::int2[]"}); });
}

TEST_F(CopyCodecs, KeepArraysOfAnyShape) {
  const auto arrays_of = [&](const std::function<std::string()>& element) {
    return [&, element] {
      std::vector<std::string> elements(Between(0, 4));
      std::ranges::generate(elements, element);
      std::string list = ArrayLiteral(elements);
      if (elements.empty() || Between(0, 30) > 0) return list;
      return OneOf({fmt::format("{{{0},{0}}}", list),
                    fmt::format("[-1:{}]={}", std::ssize(elements) - 2, list),
                    "{NULL," + list.substr(1)});
    };
  };
  CheckLiterals("text[]", arrays_of([&] { return Text(); }));
  CheckLiterals("numeric(20,3)[]", arrays_of([&] { return Number(20, 3); }));
  CheckLiterals("boolean[]", arrays_of([&] { return OneOf({"t", "f"}); }));
  CheckLiterals("bytea[]", arrays_of([&] { return OneOf({"\\x", "\\x00ff"}); }));
  CheckLiterals("timestamptz[]", arrays_of([&] {
                  return Between(0, 99) == 0 ? "infinity" : "1999-12-31 23:59:59.25+03";
                }));
}

}  // namespace
}  // namespace caravan::pg
