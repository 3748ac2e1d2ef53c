#pragma once

// The messages of pgoutput's first protocol, with values as text. It sends only committed
// transactions, whole and in the order of their commits.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "changes/fold.h"
#include "pg/big_endian.h"

namespace caravan::replicate::wal {

/// How the rows of one relation are laid out, from here on in the stream.
struct Layout {
  struct Field {
    std::string name;
    bool is_identity = false;  // Its old value comes with an update or delete.
  };

  bool has_full_identity = false;
  std::vector<Field> fields;
};

/// Takes the parts of one message from its front. Throws if it ends too soon.
class MessageReader {
 public:
  explicit MessageReader(std::string_view message) : rest_(message) {}

  template <typename T>
  T Take() {
    return pg::Load<T>(TakeBytes(sizeof(T)).begin());
  }

  /// What follows the OID in a Relation message.
  Layout TakeLayout();
  /// The cells point into the message. An unchanged TOAST value is changes::kAbsent.
  void TakeRow(std::vector<pg::Cell>& cells);

 private:
  std::string_view TakeBytes(size_t size) {
    if (size > rest_.size()) ThrowMalformed();
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }
  std::string_view TakeName();
  [[noreturn]] static void ThrowMalformed();

  std::string_view rest_;
};

}  // namespace caravan::replicate::wal
