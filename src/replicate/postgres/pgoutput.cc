#include "replicate/postgres/pgoutput.h"

#include "replicate/capture.h"

namespace caravan::replicate::wal {

Layout MessageReader::TakeLayout() {
  TakeName();  // The schema and the name, which the OID makes needless.
  TakeName();
  Layout layout{.has_full_identity = Take<char>() == 'f'};
  layout.fields.resize(Take<uint16_t>());
  for (Layout::Field& field : layout.fields) {
    field.is_identity = (Take<uint8_t>() & 1) != 0;
    field.name = TakeName();
    Take<uint64_t>();  // The type and its modifier.
  }
  return layout;
}

void MessageReader::TakeRow(std::vector<pg::Cell>& cells) {
  cells.resize(Take<uint16_t>());
  for (pg::Cell& cell : cells) {
    switch (Take<char>()) {
      case 't':
        cell = TakeBytes(Take<uint32_t>());
        break;
      case 'n':
        cell = pg::kNull;
        break;
      case 'u':
        cell = changes::kAbsent;
        break;
      default:
        ThrowMalformed();
    }
  }
}

std::string_view MessageReader::TakeName() {
  const std::string_view name = TakeBytes(rest_.find('\0'));
  rest_.remove_prefix(1);
  return name;
}

void MessageReader::ThrowMalformed() { throw Refusal("pgoutput sent a malformed message"); }

}  // namespace caravan::replicate::wal
