// An input is some messages about two tables, one of them with a key.

#include "core/definition.h"
#include "fuzz/target.h"
#include "pg/type.h"
#include "replicate/postgres/decoder.h"
#include "store/store.h"

namespace caravan::fuzz {
namespace {

namespace wal = replicate::wal;

constexpr const char* kBetween = "\xfe\xfe";
constexpr uint32_t kKeyed = 1;
constexpr uint32_t kKeyless = 2;

void Watch(replicate::Journal& journal, uint32_t oid) {
  Table table{.name = {"public", std::to_string(oid)},
              .columns = {pg::Type("integer").MakeColumn("id"), pg::Type("text").MakeColumn("mood"),
                          pg::Type("text").MakeColumn("note")},
              .definition = std::make_shared<Definition>(
                  Definition{.types = {{.name = "mood", .labels = {"glad", "sad"}}}})};
  table.columns[1].type = "mood";
  for (int number = 0; Column& column : table.columns) column.number = ++number;
  wal::Fingerprint print{.oid = oid};
  if (oid == kKeyed) print.key = {"id"};
  journal.Add(table, print.kind()).SetNote(print.Pack());
}

struct Stream {
  Stream() {
    Watch(journal, kKeyed);
    Watch(journal, kKeyless);
  }

  Job job;
  std::string place = store::Store::OpenOrCreate(ScratchPath("store"), job)->label();
  replicate::Journal journal{place, "stream", {}, job};
};

void Parse(std::string_view input) {
  static Stream stream;
  for (replicate::Track* track : stream.journal.tracks()) track->Restart();
  wal::Roster roster(stream.journal, {.lsn = 1}, {}, stream.job);
  roster.BeginCopy({});  // Which makes the tables known by their OIDs.
  wal::Decoder decoder(roster, 1, [](uint32_t, uint32_t) { return true; });
  for (const std::string_view message : Split(input, kBetween)) decoder.Take({message});
}

template <typename T>
std::string Big(T value) {
  std::string bytes(sizeof value, 0);
  pg::Store(value, bytes.data());
  return bytes;
}

std::string Relation(uint32_t oid, const std::vector<std::string>& names) {
  std::string message = 'R' + Big(oid) + "public" + '\0' + 't' + '\0' +
                        (oid == kKeyed ? 'd' : 'f') + Big(static_cast<uint16_t>(names.size()));
  for (const std::string& name : names) {
    message += Big(name == "id") + name + '\0' + Big<uint64_t>(25);
  }
  return message;
}

/// `n` is NULL, and `u` an unchanged value.
std::string Row(char kind, const std::vector<std::string>& cells) {
  std::string row = kind + Big(static_cast<uint16_t>(cells.size()));
  for (const std::string& cell : cells) {
    row += cell == "n" || cell == "u" ? cell : 't' + Big(static_cast<uint32_t>(cell.size())) + cell;
  }
  return row;
}

std::string Transaction(const std::vector<std::string>& messages) {
  std::string all = 'B' + Big<pg::Lsn>(100) + Big<int64_t>(0) + Big<uint32_t>(7) + kBetween;
  for (const std::string& message : messages) all += message + kBetween;
  return all + 'C' + '\0' + Big<pg::Lsn>(100) + Big<pg::Lsn>(120) + Big<int64_t>(0);
}

}  // namespace

Target Pgoutput() {
  const std::string keyed = Big(kKeyed);
  const std::string keyless = Big(kKeyless);
  return {
      "pgoutput",
      Parse,
      {Transaction(
           {Relation(kKeyed, {"id", "mood", "note"}), 'I' + keyed + Row('N', {"1", "glad", "n"}),
            'U' + keyed + Row('N', {"1", "sad", "u"}),
            'U' + keyed + Row('K', {"5", "n", "n"}) + Row('N', {"2", "sad", "u"}),
            'D' + keyed + Row('K', {"2", "n", "n"}), 'T' + Big<uint32_t>(1) + '\0' + keyed}),
       Transaction({Relation(kKeyless, {"id", "mood"}), 'I' + keyless + Row('N', {"1", "n"}),
                    'U' + keyless + Row('O', {"1", "sad"}) + Row('N', {"2", "u"}),
                    'D' + keyless + Row('O', {"2", "sad"})})}};
}

}  // namespace caravan::fuzz
