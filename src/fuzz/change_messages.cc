// An input's first line has the settings. Each other line is a message: its value, and after a tab
// its key. The table `typed` has a base, and any other is as its messages describe it.

#include <fmt/format.h>

#include <set>

#include "changes/fold.h"
#include "core/names.h"
#include "fuzz/target.h"
#include "replicate/capture.h"
#include "replicate/kafka/row_reader.h"
#include "replicate/kafka/shapes.h"

namespace caravan::fuzz {
namespace {

using replicate::Event;
using replicate::MessageFormat;

/// Its columns are called a, b, c and so on.
Table Typed() {
  Table table;
  for (const std::string_view type :
       Split("integer;numeric(9,2);varchar(4);boolean;date;time(3);timestamp(3);timestamptz;bytea;"
             "bit(10);point;hstore;interval;jsonb;numeric[];real",
             ";")) {
    table.columns.push_back(
        pg::Type(type).MakeColumn({static_cast<char>('a' + table.columns.size())}));
  }
  return table;
}

void ReadRows(const Table& table, const Event& event, const replicate::Dialect& dialect) {
  const std::vector<std::string> names = table.column_names();
  Require(std::set(names.begin(), names.end()).size() == names.size(), "columns' names differ");
  replicate::RowReader reader(table, {names.front()}, dialect);
  std::vector<pg::Cell> cells;
  reader.ReadKey(event.key, event, cells);
  for (const replicate::Image& image : {event.before, event.after}) {
    reader.Read(image, event, cells);
    for (size_t i = 0; i < cells.size(); ++i) {
      if (changes::IsAbsent(cells[i])) continue;
      Require(pg::Type(table.columns[i].base_type).FromText({&cells[i], 1}).invalid.empty(),
              "each cell is a value of its column");
    }
  }
}

void ReadAll(MessageFormat format, std::string_view input) {
  static const Table kTyped = Typed();
  const auto settings = Split(TakeUntil(input, "\n"), " ");
  const auto dialect =
      replicate::Dialect::From({.format = format, .settings = {settings.begin(), settings.end()}});
  replicate::Layouts layouts;
  replicate::Decoder decoder("shop.public.flat", dialect, layouts);
  std::optional<Table> table;
  std::set<std::string> gone;
  const auto bytes = [](std::string_view text) {
    return text.empty() ? std::nullopt : kafka::Bytes(text);
  };
  for (std::string_view line : Split(input, "\n")) {
    const std::string_view value = TakeUntil(line, "\t");
    const Event& event = decoder.Decode({bytes(line), bytes(value)});
    if (event.kind == Event::Kind::kNothing || (!table && event.removes())) continue;
    if (!table) table = event.table == "typed" ? kTyped : ShapeOf({"public", "t"}, event);
    if (!event.removes()) table = Reshape(*table, event, std::nullopt, true, gone).value_or(*table);
    ReadRows(*table, event, dialect);
  }
}

void Parse(MessageFormat format, std::string_view input) {
  try {
    ReadAll(format, input);
  } catch (const Error& error) {
    // Any other is taken for a passing failure, and the stream would try again for ever.
    Require(dynamic_cast<const replicate::Refusal*>(&error) != nullptr ||
                error.kind() == ErrorKind::kUsage,
            fmt::format("this is a refusal: {}", error.what()));
    throw;
  }
}

/// A Debezium event, whose schema has these `fields`.
std::string WithSchema(std::string_view fields, std::string_view row) {
  return fmt::format(
      R"({{"schema":{{"type":"struct","fields":[{{"field":"after","fields":[{}]}}]}},"payload":)"
      R"({{"op":"c","after":{},"source":{{"connector":"mysql","table":"t","file":"bin.03","pos":4}}}}}})"
      "\n",
      fields, row);
}

}  // namespace

Target Debezium() {
  const std::string typed =
      R"(,"source":{"connector":"postgresql","schema":"s","table":"typed","lsn":90,"txId":1,)"
      R"("sequence":"[\"10\",\"90\"]","ts_ms":5},"transaction":{"total_order":2}})";
  return {
      "debezium",
      std::bind_front(Parse, MessageFormat::kDebezium),
      {"decimal.handling.mode=precise time.precision.mode=adaptive\n"
       R"({"op":"u","before":{"a":1},"after":{"a":1,"b":"BNI=","c":"é","d":true,"e":20000,"f":1000,)"
       R"("g":-1500,"h":"2026-01-31T04:05:06.5Z","i":"AP8=","j":"AQI="})" +
           typed + "\t{\"a\":1}\n",
       "decimal.handling.mode=string binary.handling.mode=hex "
       "unavailable.value.placeholder=hex:3f\n"
       R"({"op":"c","after":{"b":"1.5","c":"?","i":"00ff","k":{"x":1,"y":2},"l":"{\"k\":null}",)"
       R"("m":1500000,"n":{"x":[1,null]},"o":[{"scale":2,"value":"BNI="},null],"p":1e3})" +
           typed,
       "\n" +
           WithSchema(R"({"field":"id","type":"int32"},{"field":"n","type":"string",)"
                      R"x("parameters":{"caravan.type":"character varying(5)"}})x",
                      R"({"id":1,"n":"x"})") +
           WithSchema(R"({"field":"id","type":"int64"},{"field":"n","type":"string"},)"
                      R"({"field":"new","type":"int16","optional":true,"default":7})",
                      R"({"id":2,"n":"","new":7})"),
       "\n" + WithSchema(R"({"field":"d","name":"org.apache.kafka.connect.data.Decimal",)"
                         R"("parameters":{"scale":"2","connect.decimal.precision":"30"}})",
                         R"({"d":"AQIDBAUGBwgJCg=="})"),
       "\n" +
           WithSchema(
               R"({"field":"t","type":"array","items":{"name":"io.debezium.time.NanoTimestamp"}},)"
               R"({"field":"i","name":"io.debezium.time.IsoDate"},)"
               R"({"field":"b","name":"io.debezium.data.Bits","parameters":{"length":"9"}})",
               R"({"t":[1000],"i":"-0043-03-15Z","b":"AQE="})"),
       "\n{\"id\":1,\"v\":[1],\"__op\":\"r\",\"__table\":\"t\"}\t{\"id\":1}\n\t1\n{\"ts_ms\":1}\n" +
           std::string(
               R"({"op":"d","before":{"id":1},"source":{"connector":"sqlserver","table":"t",)"
               R"("commit_lsn":"00000027:00000758:0005"}})")}};
}

Target GoldenGate() {
  return {
      "goldengate",
      std::bind_front(Parse, MessageFormat::kGoldenGate),
      {"binary.handling.mode=base64\n"
       R"({"table":"DB.S.typed","op_type":"U","op_ts":"2026-01-31 04:05:06.000001","pos":"00000000020000001444",)"
       R"("primary_keys":["A"],"before":{"A":"1"},"after":{"A":2,"B":"12.50","C":null,"C_isMissing":true,)"
       R"("E":"1995-12-31:00:00:00","G":"1995-12-31:15:00:00.123","H":"1995-12-31:15:00:00 -05:00","I":"AP8="}})",
       "insertOpKey=NEW\n"
       R"({"table":"S.T","op_type":"NEW","pos":"1","after":{"ID":1,"Name":"a\u00e9","OK":false}})"
       "\n"
       R"({"table":"S.T","op_type":"U","pos":"2","after":{"ID":1e2,"MORE":{"x":[]}}})"
       "\n"
       R"({"table":"S.T","op_type":"D","before":{"ID":1}})"
       "\n"
       R"({"table":"S.T","op_type":"T"})"}};
}

}  // namespace caravan::fuzz
