#include "files/write/parquet.h"

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/io/memory.h>
#include <arrow/table.h>
#include <gtest/gtest.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_reader.h>
#include <parquet/statistics.h>

#include <bit>
#include <random>

#include "core/error.h"

// The library is the judge: it must read back what went in, and find the same bounds.

namespace caravan::files {
namespace {

constexpr int64_t kRows = 6000;
using Buffer = std::shared_ptr<arrow::Buffer>;

/// Stretches of one number, of a few, of rising ones and of noise, `bits` wide.
std::vector<uint64_t> Numbers(int bits, std::mt19937_64& random) {
  std::vector<uint64_t> numbers;
  while (std::ssize(numbers) < kRows) {
    const uint64_t style = random() % 4;
    const uint64_t base = random();
    for (uint64_t i = 0, count = 1 + random() % 1500; i < count; ++i) {
      const uint64_t choices[] = {base, base * (random() % 9), (base + i) << (64 - bits), random()};
      numbers.push_back(choices[style] >> (64 - bits));
    }
  }
  return numbers;
}

template <typename Builder, typename Value>
std::shared_ptr<arrow::Array> Make(const std::shared_ptr<arrow::DataType>& type, int bits,
                                   std::mt19937_64& random, const Value& value) {
  Builder builder(type, arrow::default_memory_pool());
  for (const uint64_t number : Numbers(bits, random)) Check(builder.Append(value(number)));
  const auto data = Unwrap(builder.Finish())->Slice(0, kRows)->data()->Copy();
  // Nulls are laid over the values, so the bytes beneath them are not zero.
  arrow::TypedBufferBuilder<bool> valid;
  while (valid.length() < kRows) {
    const uint64_t nulls_in_three = random() % 4;
    for (uint64_t i = random() % 900; i > 0; --i) {
      Check(valid.Append(random() % 3 >= nulls_in_three));
    }
  }
  if (random() % 2 == 0) data->buffers[0] = Unwrap(valid.Finish());
  data->null_count = arrow::kUnknownNullCount;
  return arrow::MakeArray(data);
}

std::shared_ptr<arrow::Table> RandomTable(int bits) {
  std::mt19937_64 random(bits);
  const auto text = [](uint64_t n) { return std::string(n % 41, 'x') + std::to_string(n % 5000); };
  const auto bytes = [](uint64_t n) { return std::string(n % 30, static_cast<char>(n >> 5)); };
  const auto real = [](uint64_t n) { return static_cast<double>(static_cast<int16_t>(n)) / 8; };
  const auto small = [](uint64_t n) { return arrow::Decimal128(static_cast<int32_t>(n) / 4); };
  const auto large = [](uint64_t n) { return arrow::Decimal128(static_cast<int64_t>(n) / 10); };
  const arrow::ArrayVector arrays = {
      Make<arrow::Int16Builder>(arrow::int16(), bits, random,
                                [](uint64_t n) { return static_cast<int16_t>(n); }),
      Make<arrow::Int32Builder>(arrow::int32(), bits, random,
                                [](uint64_t n) { return static_cast<int32_t>(n); }),
      Make<arrow::Int64Builder>(arrow::int64(), bits, random, std::bit_cast<int64_t, uint64_t>),
      Make<arrow::TimestampBuilder>(arrow::timestamp(arrow::TimeUnit::MICRO), bits, random,
                                    std::bit_cast<int64_t, uint64_t>),
      Make<arrow::BooleanBuilder>(arrow::boolean(), bits, random,
                                  [](uint64_t n) { return n % 2 == 0; }),
      Make<arrow::DoubleBuilder>(arrow::float64(), bits, random, real),
      Make<arrow::Decimal128Builder>(arrow::decimal128(9, 2), bits, random, small),
      Make<arrow::Decimal128Builder>(arrow::decimal128(18, 2), bits, random, large),
      Make<arrow::Decimal128Builder>(arrow::decimal128(30, 2), bits, random, large),
      Make<arrow::StringBuilder>(arrow::utf8(), bits, random, text),
      Make<arrow::BinaryBuilder>(arrow::binary(), bits, random, bytes),
  };
  arrow::FieldVector fields;
  for (const auto& array : arrays) {
    fields.push_back(arrow::field(array->type()->ToString(), array->type(),
                                  array->null_count() > 0 || random() % 2 == 0));
  }
  return arrow::Table::Make(arrow::schema(fields), arrays);
}

Buffer Write(const arrow::Table& table, int64_t row_group_rows) {
  const auto encoding = MakeParquetEncoding(table.schema(), {arrow::Compression::ZSTD, 1});
  const auto encoder = encoding->MakeEncoder(100 << 10);  // Small pages and dictionaries.
  const auto framer = encoding->MakeFramer();
  arrow::BufferVector file = framer->Begin();
  const auto add = [&](const arrow::BufferVector& more) {
    file.insert(file.end(), more.begin(), more.end());
  };
  constexpr int64_t kBatchRows = 75;
  for (int64_t row = 0; row < table.num_rows(); row += kBatchRows) {
    Batch batch{.rows = kBatchRows};
    for (const auto& column : table.columns()) {
      batch.columns.push_back(column->chunk(0)->Slice(row, kBatchRows));
    }
    encoder->Add(batch);
    if ((row + kBatchRows) % row_group_rows == 0) add(framer->Add(encoder->Cut()));
  }
  add(framer->End());
  return Unwrap(arrow::ConcatenateBuffers(file));
}

Buffer WriteWithLibrary(const arrow::Table& table, int64_t row_group_rows) {
  const auto file = Unwrap(arrow::io::BufferOutputStream::Create());
  Check(parquet::arrow::WriteTable(
      table, arrow::default_memory_pool(), file, row_group_rows,
      parquet::WriterProperties::Builder().enable_store_decimal_as_integer()->build()));
  return Unwrap(file->Finish());
}

std::unique_ptr<parquet::arrow::FileReader> Open(const Buffer& file) {
  parquet::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  parquet::arrow::FileReaderBuilder builder;
  Check(builder.Open(std::make_shared<arrow::io::BufferReader>(file), properties));
  return Unwrap(builder.Build());
}

std::vector<std::string> Statistics(const Buffer& file) {
  const auto metadata = Open(file)->parquet_reader()->metadata();
  std::vector<std::string> found;
  for (int group = 0; group < metadata->num_row_groups(); ++group) {
    for (int column = 0; column < metadata->num_columns(); ++column) {
      const auto chunk = metadata->RowGroup(group)->ColumnChunk(column)->encoded_statistics();
      found.insert(found.end(), {chunk->min(), chunk->max(), std::to_string(chunk->null_count)});
    }
  }
  return found;
}

TEST(Parquet, ValuesAndStatisticsSurviveAtEveryBitWidth) {
  for (int bits = 1; bits <= 64; ++bits) {
    const auto table = RandomTable(bits);
    // Thrift spells the length of a list differently from 15 on.
    const int64_t row_group_rows = std::array<int64_t, 4>{6000, 3000, 375, 6000}[bits % 4];
    const Buffer file = Write(*table, row_group_rows);
    EXPECT_TRUE(Unwrap(Open(file)->ReadTable())->Equals(*table)) << bits;
    EXPECT_EQ(Statistics(file), Statistics(WriteWithLibrary(*table, row_group_rows))) << bits;
  }
}

}  // namespace
}  // namespace caravan::files
