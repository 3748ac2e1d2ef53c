#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pg/cells.h"

namespace caravan::pg {

/// What reading one cell came to.
enum class Verdict : std::uint8_t {
  kOk,
  kMisfit,  // A value of the PostgreSQL type, but not of its Arrow form.
  kMalformed,
  kOutOfRange,
  kInexact,
  kTooLong,
  kZoned,
  kHasNul,
};

struct Decoded {
  struct Fault {
    int64_t row;
    Verdict verdict;
  };
  std::shared_ptr<arrow::Array> array;  // In the Arrow form, with a null for each fault.
  std::vector<Fault> faults;
};

/// The conversions of one type, behind pg::Type, which says what each must do.
class Codec {
 public:
  virtual ~Codec() = default;

  [[nodiscard]] virtual std::shared_ptr<arrow::DataType> arrow_type() const = 0;
  [[nodiscard]] virtual Decoded FromText(std::span<const Cell> cells) const = 0;
  /// `array` has the Arrow form.
  [[nodiscard]] virtual bool Holds(const arrow::Array& array) const = 0;

  [[nodiscard]] virtual bool has_binary() const { return true; }
  /// Its only faults are misfits.
  [[nodiscard]] virtual Decoded FromBinary(std::span<const Cell> cells) const = 0;
  [[nodiscard]] virtual std::string MisfitToText(Cell /*binary*/) const { return {}; }
  /// The reverse, for the types that rows are distributed by.
  virtual void MisfitToBinary(Cell /*text*/, Cells& cells) const { cells.Add(kNull); }
  virtual void ToBinary(const arrow::Array& array, Cells& cells) const = 0;

  /// FromBinary(), as utf8 if there are misfits.
  [[nodiscard]] std::shared_ptr<arrow::Array> FromBinaryOrAsText(std::span<const Cell> cells) const;
};

/// The numbers in `numeric(15,2)` or `varchar(40)`.
struct Modifiers {
  std::optional<int> first;
  std::optional<int> second;
};

using CodecPtr = std::shared_ptr<const Codec>;

CodecPtr BoolCodec(Modifiers);
CodecPtr SmallintCodec(Modifiers);
CodecPtr IntegerCodec(Modifiers);
CodecPtr BigintCodec(Modifiers);
CodecPtr RealCodec(Modifiers);
CodecPtr DoubleCodec(Modifiers);
CodecPtr NumericCodec(Modifiers);
CodecPtr DateCodec(Modifiers);
CodecPtr TimeCodec(Modifiers);
CodecPtr TimestampCodec(Modifiers);
CodecPtr TimestampTzCodec(Modifiers);
CodecPtr VarcharCodec(Modifiers);
CodecPtr CharCodec(Modifiers);
CodecPtr NameCodec(Modifiers);
CodecPtr JsonbCodec(Modifiers);
CodecPtr UuidCodec(Modifiers);
CodecPtr ByteaCodec(Modifiers);
/// Text only. Refuses more digits after a point than the server would keep.
CodecPtr IntervalCodec(Modifiers);
CodecPtr MoneyCodec(Modifiers);
CodecPtr ByteCharCodec(Modifiers);
/// Text only, unchecked.
CodecPtr OpaqueCodec(Modifiers);
CodecPtr ArrayCodec(CodecPtr element, uint32_t element_oid);
/// Text only. Refuses an array with an element that `element` refuses.
CodecPtr TextArrayCodec(CodecPtr element);

[[noreturn]] void ThrowGarbled();

}  // namespace caravan::pg
