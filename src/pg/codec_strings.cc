// Text, bytes, and the types that travel as text.

#include <arrow/type.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "pg/codec_templates.h"
#include "pg/digits.h"
#include "pg/hex.h"

namespace caravan::pg {
namespace {

class Text : public TextualCodec {
 public:
  enum class Measure : std::uint8_t { kCharacters, kCharactersBeforePadding, kBytes };

  explicit Text(std::optional<int> longest = {}, Measure measure = Measure::kCharacters)
      : longest_(longest.value_or(std::numeric_limits<int>::max())), measure_(measure) {}

  [[nodiscard]] Decoded FromText(std::span<const Cell> cells) const final {
    Decoded decoded{BytesArray(arrow::utf8(), cells)};
    return IsPlainlyValid(*decoded.array) ? decoded : TextualCodec::FromText(cells);
  }

  [[nodiscard]] bool Holds(const arrow::Array& array) const final {
    return IsPlainlyValid(array) || TextualCodec::Holds(array);
  }

 protected:
  [[nodiscard]] Verdict Judge(Cell text) const final {
    if (text.find('\0') != Cell::npos) return Verdict::kHasNul;
    if (measure_ == Measure::kCharactersBeforePadding) {
      text = text.substr(0, text.find_last_not_of(' ') + 1);
    }
    const auto counts = [this](char c) {
      return measure_ == Measure::kBytes || (c & 0xc0) != 0x80;
    };
    return std::ranges::count_if(text, counts) <= longest_ ? Verdict::kOk : Verdict::kTooLong;
  }

 private:
  /// Judges the whole array at once, by bytes.
  [[nodiscard]] bool IsPlainlyValid(const arrow::Array& array) const {
    const auto& text = static_cast<const arrow::StringArray&>(array);
    if (text.length() == 0 || text.total_values_length() == 0) return true;
    const int32_t* const offsets = text.raw_value_offsets();
    int32_t longest = 0;
    for (int64_t row = 0, rows = text.length(); row < rows; ++row) {
      longest = std::max(longest, offsets[row + 1] - offsets[row]);
    }
    return longest <= longest_ &&
           std::memchr(text.raw_data() + offsets[0], 0, text.total_values_length()) == nullptr;
  }

  int longest_;
  Measure measure_;
};

class Opaque final : public Text {
 public:
  [[nodiscard]] bool has_binary() const override { return false; }
};

/// A type whose input function rounds silently.
class LimitedPlaces : public TextualCodec {
 public:
  explicit LimitedPlaces(size_t places) : places_(places) {}
  [[nodiscard]] bool has_binary() const override { return false; }

 protected:
  [[nodiscard]] Verdict Judge(Cell text) const override {
    const size_t point = text.rfind('.');
    if (point == Cell::npos) return Verdict::kOk;
    text.remove_prefix(point + 1);
    const Cell fraction(text.begin(), std::ranges::find_if_not(text, IsDigit));
    return fraction.find_first_not_of('0', places_) == Cell::npos ? Verdict::kOk
                                                                  : Verdict::kInexact;
  }

 private:
  size_t places_;
};

/// The server skips a comma wherever it stands, and so reads 12,50 as 1250.
class Money final : public LimitedPlaces {
 public:
  Money() : LimitedPlaces(2) {}

 private:
  [[nodiscard]] Verdict Judge(Cell text) const override {
    const size_t comma = text.rfind(',');
    if (comma != Cell::npos) {
      const Cell group = text.substr(comma + 1);
      const bool parts_thousands =
          text.find('.') > comma && std::ranges::find_if_not(group, IsDigit) - group.begin() == 3;
      if (!parts_thousands) return Verdict::kMalformed;
    }
    return LimitedPlaces::Judge(text);
  }
};

/// The one byte of a "char", which may be written as an octal escape.
class ByteChar final : public TextualCodec {
 public:
  [[nodiscard]] bool has_binary() const override { return false; }

 private:
  [[nodiscard]] Verdict Judge(Cell text) const override {
    return text.size() <= 1 || (text.size() == 4 && text.starts_with('\\')) ? Verdict::kOk
                                                                            : Verdict::kTooLong;
  }
};

/// The binary form is the text after a version byte. The server checks the syntax.
class Jsonb final : public TranscodingCodec {
  [[nodiscard]] Verdict Judge(Cell text) const override {
    return text.empty() ? Verdict::kMalformed : Verdict::kOk;
  }
  void AddText(Cell binary, Cells& cells) const override {
    if (!binary.starts_with('\1')) ThrowGarbled();
    cells.Add(binary.substr(1));
  }
  void AddBinary(Cell text, Cells& cells) const override {
    cells.Commit(Append(text, Append("\1", cells.Reserve(text.size() + 1))));
  }
};

class Uuid final : public TranscodingCodec {
  static constexpr size_t kBytes = 16;

  static bool Parse(Cell text, char* out) {
    text = Trim(text);
    if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
    for (size_t i = 0; i < kBytes; i += 2) {
      if (i > 0 && text.starts_with('-')) text.remove_prefix(1);
      if (text.size() < 4 || !ReadHex(text.substr(0, 4), out + i)) return false;
      text.remove_prefix(4);
    }
    return text.empty();
  }

  [[nodiscard]] Verdict Judge(Cell text) const override {
    std::array<char, kBytes> bytes{};
    return Parse(text, bytes.data()) ? Verdict::kOk : Verdict::kMalformed;
  }
  void AddText(Cell binary, Cells& cells) const override {
    if (binary.size() != kBytes) ThrowGarbled();
    char* out = WriteHex(binary.substr(0, 4), cells.Reserve(2 * kBytes + 4));
    for (const size_t at : {4, 6, 8}) out = WriteHex(binary.substr(at, 2), Append("-", out));
    cells.Commit(WriteHex(binary.substr(10), Append("-", out)));
  }
  void AddBinary(Cell text, Cells& cells) const override {
    char* const out = cells.Reserve(kBytes);
    Parse(text, out);
    cells.Commit(out + kBytes);
  }
};

class Bytea final : public Codec {
 public:
  [[nodiscard]] std::shared_ptr<arrow::DataType> arrow_type() const override {
    return arrow::binary();
  }
  [[nodiscard]] bool Holds(const arrow::Array& /*array*/) const override { return true; }
  [[nodiscard]] Decoded FromBinary(std::span<const Cell> cells) const override {
    return {BytesArray(arrow::binary(), cells)};
  }
  void ToBinary(const arrow::Array& array, Cells& cells) const override { AddViews(array, cells); }

  [[nodiscard]] Decoded FromText(std::span<const Cell> cells) const override {
    Decoded decoded;
    Cells bytes;
    for (int64_t row = 0; row < std::ssize(cells); ++row) {
      const Cell text = cells[row];
      char* const end = IsNull(text) ? nullptr : Parse(text, bytes.Reserve(text.size()));
      end != nullptr ? bytes.Commit(end) : bytes.Add(kNull);
      if (end == nullptr && !IsNull(text)) decoded.faults.push_back({row, Verdict::kMalformed});
    }
    decoded.array = BytesArray(arrow::binary(), bytes.span());
    return decoded;
  }

 private:
  /// Reads `\x6869`, or the older form with octal escapes. Returns null if it is neither.
  static char* Parse(Cell text, char* out) {
    if (text.starts_with("\\x")) {
      return ReadHex(text.substr(2), out) ? out + text.size() / 2 - 1 : nullptr;
    }
    while (!text.empty()) {
      auto byte = static_cast<uint8_t>(text[0]);
      size_t length = text.starts_with("\\\\") ? 2 : 1;
      if (byte == '\\' && length == 1) {
        length = 4;
        const Cell octal = text.substr(1, 3);
        const auto [end, error] = std::from_chars(octal.begin(), octal.end(), byte, 8);
        if (error != std::errc() || end - octal.begin() != 3) return nullptr;
      }
      *out++ = static_cast<char>(byte);
      text.remove_prefix(length);
    }
    return out;
  }
};

}  // namespace

CodecPtr VarcharCodec(Modifiers modifiers) { return std::make_shared<Text>(modifiers.first); }
CodecPtr CharCodec(Modifiers modifiers) {
  return std::make_shared<Text>(modifiers.first, Text::Measure::kCharactersBeforePadding);
}
CodecPtr NameCodec(Modifiers) {
  return std::make_shared<Text>(kMaxNameBytes, Text::Measure::kBytes);
}
CodecPtr JsonbCodec(Modifiers) { return std::make_shared<Jsonb>(); }
CodecPtr UuidCodec(Modifiers) { return std::make_shared<Uuid>(); }
CodecPtr ByteaCodec(Modifiers) { return std::make_shared<Bytea>(); }
CodecPtr IntervalCodec(Modifiers modifiers) {
  return std::make_shared<LimitedPlaces>(modifiers.first.value_or(6));
}
CodecPtr MoneyCodec(Modifiers) { return std::make_shared<Money>(); }
CodecPtr ByteCharCodec(Modifiers) { return std::make_shared<ByteChar>(); }
CodecPtr OpaqueCodec(Modifiers) { return std::make_shared<Opaque>(); }

}  // namespace caravan::pg
