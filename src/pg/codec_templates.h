#pragma once

// Turns the rules for one value into a Codec for whole columns, with the loops inlined.

#include <arrow/array/array_binary.h>
#include <arrow/util/bit_util.h>

#include <type_traits>

#include "core/names.h"
#include "pg/array_maker.h"
#include "pg/big_endian.h"
#include "pg/codec.h"

namespace caravan::pg {

/// The default rules of a fixed-width type, whose binary form is its value in big-endian.
/// A type adds `arrow_type()` and `Verdict Parse(std::string_view, Value&)`.
template <typename T>
struct FixedRules {
  using Value = T;
  static constexpr size_t kLongestBinary = sizeof(T);

  static bool Holds(T /*value*/) { return true; }
  /// False for a misfit.
  static bool Decode(Cell binary, T& value) {
    if (binary.size() != sizeof(T)) ThrowGarbled();
    value = Load<T>(&binary.front());
    return true;
  }
  static char* Encode(T value, char* out) { return Store(value, out); }
  static std::string MisfitToText(Cell /*binary*/) { return {}; }
  static char* EncodeMisfit(Cell /*text*/, char* out) { return out; }
};

template <typename Rules>
class FixedCodec final : public Codec {
 public:
  explicit FixedCodec(Rules rules = {}) : rules_(rules), type_(rules.arrow_type()) {}

  [[nodiscard]] std::shared_ptr<arrow::DataType> arrow_type() const override { return type_; }

  [[nodiscard]] Decoded FromText(std::span<const Cell> cells) const override {
    return Read(cells, [rules = rules_](Cell cell, Value& value) {
      return rules.Parse(Trim(cell), value);
    });
  }

  [[nodiscard]] Decoded FromBinary(std::span<const Cell> cells) const override {
    return Read(cells, [rules = rules_](Cell cell, Value& value) {
      return rules.Decode(cell, value) ? Verdict::kOk : Verdict::kMisfit;
    });
  }

  [[nodiscard]] std::string MisfitToText(Cell binary) const override {
    return rules_.MisfitToText(binary);
  }

  void MisfitToBinary(Cell text, Cells& cells) const override {
    cells.Commit(rules_.EncodeMisfit(text, cells.Reserve(Rules::kLongestBinary)));
  }

  [[nodiscard]] bool Holds(const arrow::Array& array) const override {
    bool holds = true;
    Visit(array, [&holds, rules = rules_](int64_t, Value value) { holds &= rules.Holds(value); });
    return holds;
  }

  void ToBinary(const arrow::Array& array, Cells& cells) const override {
    char* out = cells.Allocate(array.length() * Rules::kLongestBinary);
    Cell* const added = cells.Extend(array.length()).data();
    Visit(array, [out, added, rules = rules_](int64_t row, Value value) mutable {
      char* const end = rules.Encode(value, out);
      added[row] = Cell(out, end);
      out = end;
    });
  }

 private:
  using Value = Rules::Value;
  static constexpr bool kPacked = std::is_same_v<Value, bool>;

  template <typename ReadOne>
  [[nodiscard]] Decoded Read(std::span<const Cell> cells, ReadOne read) const {
    Decoded decoded;
    ArrayMaker maker(type_, cells.size());
    auto* const values =
        maker.AddBuffer<uint8_t>(kPacked ? (cells.size() + 7) / 8 : cells.size() * sizeof(Value));
    for (int64_t row = 0; row < std::ssize(cells); ++row) {
      Value value{};
      if (IsNull(cells[row])) {
        maker.SetNull(row);
      } else if (const Verdict verdict = read(cells[row], value); verdict != Verdict::kOk) {
        maker.SetNull(row);
        decoded.faults.push_back({row, verdict});
      }
      if constexpr (kPacked) {
        arrow::bit_util::SetBitTo(values, row, value);
      } else {
        std::memcpy(values + row * sizeof value, &value, sizeof value);
      }
    }
    decoded.array = maker.Finish();
    return decoded;
  }

  /// Calls `visit(row, value)` for each value that is not null.
  template <typename VisitOne>
  static void Visit(const arrow::Array& array, VisitOne visit) {
    const auto* const values = array.data()->GetValues<uint8_t>(1, 0);
    const uint8_t* const validity = array.null_count() > 0 ? array.null_bitmap_data() : nullptr;
    const int64_t offset = array.offset();
    for (int64_t row = 0, rows = array.length(); row < rows; ++row) {
      if (validity != nullptr && !arrow::bit_util::GetBit(validity, offset + row)) continue;
      Value value;
      if constexpr (kPacked) {
        value = arrow::bit_util::GetBit(values, offset + row);
      } else {
        std::memcpy(&value, values + (offset + row) * sizeof value, sizeof value);
      }
      visit(row, value);
    }
  }

  Rules rules_;
  std::shared_ptr<arrow::DataType> type_;
};

/// The base of the types whose Arrow form is their text. By default their binary form is too.
class TextualCodec : public Codec {
 public:
  [[nodiscard]] std::shared_ptr<arrow::DataType> arrow_type() const override;
  [[nodiscard]] Decoded FromText(std::span<const Cell> cells) const override;
  [[nodiscard]] bool Holds(const arrow::Array& array) const override;
  [[nodiscard]] Decoded FromBinary(std::span<const Cell> cells) const override;
  void ToBinary(const arrow::Array& array, Cells& cells) const override;

 protected:
  [[nodiscard]] virtual Verdict Judge(Cell text) const = 0;
};

/// The base of textual types with a binary form of their own.
class TranscodingCodec : public TextualCodec {
 public:
  [[nodiscard]] Decoded FromBinary(std::span<const Cell> cells) const final;
  void ToBinary(const arrow::Array& array, Cells& cells) const final;

 protected:
  virtual void AddText(Cell binary, Cells& cells) const = 0;
  virtual void AddBinary(Cell text, Cells& cells) const = 0;
};

}  // namespace caravan::pg
