// The binary numeric is four 16-bit words (the count of groups, the weight, the sign and the
// scale to show) and then the groups, of four decimal digits each. The first counts 10000^weight.

#include <arrow/type.h>

#include <utility>

#include "pg/codec_templates.h"
#include "pg/digits.h"

namespace caravan::pg {
namespace {

constexpr uint16_t kPositive = 0x0000;
constexpr uint16_t kNegative = 0x4000;
constexpr uint16_t kNaN = 0xc000;
constexpr uint16_t kInfinity = 0xd000;
constexpr uint16_t kMinusInfinity = 0xf000;
constexpr size_t kHeaderBytes = 8;
constexpr int kBase = 10000;
constexpr std::array<unsigned, 5> kTens = {1, 10, 100, 1000, kBase};

struct Header {
  int count = 0;
  int weight = 0;
  uint16_t sign = kPositive;
  int scale = 0;

  static Header Of(Cell binary) {
    if (binary.size() < kHeaderBytes) ThrowGarbled();
    const char* const at = binary.data();
    const Header header{Load<uint16_t>(at), Load<int16_t>(at + 2), Load<uint16_t>(at + 4),
                        Load<uint16_t>(at + 6)};
    if (binary.size() != kHeaderBytes + 2 * static_cast<size_t>(header.count)) ThrowGarbled();
    return header;
  }

  char* Write(char* out) const {
    out = Store(static_cast<uint16_t>(count), out);
    out = Store(static_cast<int16_t>(weight), out);
    return Store(static_cast<uint16_t>(scale), Store(sign, out));
  }

  [[nodiscard]] bool is_finite() const { return sign == kPositive || sign == kNegative; }
};

unsigned Group(Cell binary, int index) {
  return Load<uint16_t>(binary.data() + kHeaderBytes + 2 * static_cast<size_t>(index));
}

std::string_view SpecialName(uint16_t sign) {
  if (sign == kNaN) return "NaN";
  return sign == kInfinity ? "Infinity" : "-Infinity";
}

std::optional<uint16_t> SpecialSign(std::string_view text) {
  const std::string word = ToLower(text.substr(text.starts_with('+') ? 1 : 0, 10));
  if (word == "nan") return kNaN;
  if (word == "infinity" || word == "inf") return kInfinity;
  if (word == "-infinity" || word == "-inf") return kMinusInfinity;
  return std::nullopt;
}

/// The usual number, short and with no exponent, which is read in one pass.
struct Plain {
  static constexpr int kLongest = 19;

  uint64_t digits = 0;
  int places = 0;
  bool negative = false;

  static std::optional<Plain> Parse(std::string_view text) {
    Plain plain{.negative = text.starts_with('-')};
    if (plain.negative) text.remove_prefix(1);
    if (text.empty() || text.size() > kLongest || text == ".") return std::nullopt;
    const char* point = nullptr;
    for (const char& c : text) {
      if (IsDigit(c)) {
        plain.digits = plain.digits * 10 + (c - '0');
      } else if (c != '.' || std::exchange(point, &c) != nullptr) {
        return std::nullopt;
      }
    }
    if (point != nullptr) plain.places = static_cast<int>(&text.back() - point);
    return plain;
  }

  [[nodiscard]] Int128 value() const { return negative ? -Int128{digits} : Int128{digits}; }
};

/// numeric(p,s) with up to 38 digits, as decimal128.
struct DecimalRules {
  using Value = Int128;
  static constexpr int kMostGroups = 11;
  static constexpr size_t kLongestBinary = kHeaderBytes + size_t{2} * kMostGroups;

  int precision;
  int scale;

  [[nodiscard]] auto arrow_type() const { return arrow::decimal128(precision, scale); }

  [[nodiscard]] bool Holds(Int128 value) const {
    const auto limit = static_cast<Int128>(kPowersOfTen[precision]);
    return value > -limit && value < limit;
  }

  Verdict Parse(std::string_view text, Int128& value) const {
    if (const auto plain = Plain::Parse(text);
        plain && plain->places <= scale && scale <= Plain::kLongest) {
      value = plain->value() * static_cast<Int128>(kPowersOfTen[scale - plain->places]);
      return Holds(value) ? Verdict::kOk : Verdict::kOutOfRange;
    }
    const auto number = Digits::Parse(text);
    if (!number) {
      const auto sign = SpecialSign(text);
      if (!sign) return Verdict::kMalformed;
      return sign == kNaN ? Verdict::kMisfit : Verdict::kOutOfRange;
    }
    const Verdict verdict = number->Fits(precision, scale);
    if (verdict == Verdict::kOk) value = number->Scaled(scale);
    return verdict;
  }

  bool Decode(Cell binary, Int128& value) const {
    const Header header = Header::Of(binary);
    if (!header.is_finite()) return false;
    if (header.count == 0) return true;
    // The power of ten of the last group's units. Below zero, that group ends in padding.
    const int power = scale + 4 * (header.weight - header.count + 1);
    if (power < -3 || power > kMaxDecimalDigits) ThrowGarbled();
    UInt128 sum = 0;
    for (int i = 0; i < header.count - 1; ++i) sum = sum * kBase + Group(binary, i);
    const unsigned last = Group(binary, header.count - 1);
    sum = power >= 0 ? (sum * kBase + last) * kPowersOfTen[power]
                     : sum * kTens[4 + power] + last / kTens[-power];
    value = static_cast<Int128>(header.sign == kNegative ? -sum : sum);
    return true;
  }

  char* Encode(Int128 value, char* out) const {
    const UInt128 magnitude = value < 0 ? -static_cast<UInt128>(value) : value;
    const uint16_t sign = value < 0 ? kNegative : kPositive;
    if (magnitude >> 64 != 0) return Encode(magnitude, sign, out);
    return Encode(static_cast<uint64_t>(magnitude), sign, out);  // Far cheaper to divide.
  }

  template <typename Unsigned>
  char* Encode(Unsigned magnitude, uint16_t sign, char* out) const {
    std::array<uint16_t, kMostGroups> groups;  // NOLINT(*-member-init): filled up to `count`.
    int count = 0;
    if (const int odd = scale % 4; odd != 0) {
      groups[count++] = static_cast<uint16_t>(magnitude % kTens[odd] * kTens[4 - odd]);
      magnitude /= kTens[odd];
    }
    for (; magnitude != 0; magnitude /= kBase) {
      groups[count++] = static_cast<uint16_t>(magnitude % kBase);
    }
    out = Header{count, count - 1 - (scale + 3) / 4, sign, scale}.Write(out);
    while (count > 0) out = Store(groups[--count], out);
    return out;
  }

  static char* EncodeMisfit(Cell /*text*/, char* out) { return Header{.sign = kNaN}.Write(out); }

  static std::string MisfitToText(Cell binary) {
    return std::string(SpecialName(Header::Of(binary).sign));
  }
};

/// Any other numeric, as text.
class WideNumeric final : public TranscodingCodec {
 public:
  explicit WideNumeric(Modifiers modifiers) : modifiers_(modifiers) {}

 private:
  static constexpr int kMostWholeDigits = 131072;
  static constexpr int kMostPlaces = 16383;

  [[nodiscard]] Verdict Judge(Cell text) const override {
    if (!modifiers_.first && Plain::Parse(text)) return Verdict::kOk;
    if (const auto number = Digits::Parse(Trim(text))) {
      if (number->written_scale() > kMostPlaces) return Verdict::kOutOfRange;
      if (modifiers_.first) return number->Fits(*modifiers_.first, modifiers_.second.value_or(0));
      return number->Fits(kMostWholeDigits + kMostPlaces, kMostPlaces);
    }
    const auto sign = SpecialSign(Trim(text));
    if (!sign) return Verdict::kMalformed;
    return sign != kNaN && modifiers_.first ? Verdict::kOutOfRange : Verdict::kOk;
  }

  void AddText(Cell binary, Cells& cells) const override {
    const Header header = Header::Of(binary);
    if (!header.is_finite()) return cells.Add(SpecialName(header.sign));
    char* out = cells.Reserve(4 * std::max(header.weight + 1, 1) + header.scale + 8);
    if (header.sign == kNegative) *out++ = '-';
    const auto write_group = [&](int index, bool padded) {
      const unsigned group = index >= 0 && index < header.count ? Group(binary, index) : 0;
      for (const unsigned unit : {1000, 100, 10, 1}) {
        if (padded || group >= unit || unit == 1) {
          *out++ = static_cast<char>('0' + group / unit % 10);
        }
      }
    };
    if (header.weight < 0) *out++ = '0';
    for (int i = 0; i <= header.weight; ++i) write_group(i, i > 0);
    if (header.scale == 0) return cells.Commit(out);
    *out++ = '.';
    char* const end = out + header.scale;
    for (int i = header.weight + 1; out < end; ++i) write_group(i, true);
    cells.Commit(end);
  }

  void AddBinary(Cell text, Cells& cells) const override {
    if (const auto plain = Plain::Parse(text)) {
      const DecimalRules rules{kMaxDecimalDigits, plain->places};
      return cells.Commit(
          rules.Encode(plain->value(), cells.Reserve(DecimalRules::kLongestBinary)));
    }
    const auto number = Digits::Parse(Trim(text));
    if (!number) {
      const Header special{.sign = SpecialSign(Trim(text)).value_or(kNaN)};
      return cells.Commit(special.Write(cells.Reserve(kHeaderBytes)));
    }
    Header header{.scale = static_cast<int>(number->written_scale())};
    if (!number->is_zero()) {
      header.weight = static_cast<int>(number->highest() >> 2);
      header.count = header.weight - static_cast<int>(number->lowest() >> 2) + 1;
      header.sign = number->negative() ? kNegative : kPositive;
    }
    char* out = header.Write(cells.Reserve(kHeaderBytes + 2 * static_cast<size_t>(header.count)));
    for (int64_t weight = header.weight; weight > header.weight - header.count; --weight) {
      int group = 0;
      for (int place = 3; place >= 0; --place) group = group * 10 + number->At(4 * weight + place);
      out = Store(static_cast<uint16_t>(group), out);
    }
    cells.Commit(out);
  }

  Modifiers modifiers_;
};

}  // namespace

CodecPtr NumericCodec(Modifiers modifiers) {
  const int precision = modifiers.first.value_or(0);
  const int scale = modifiers.second.value_or(0);
  // Parquet has no decimal with a scale below zero or above its precision.
  if (precision < 1 || precision > kMaxDecimalDigits || scale < 0 || scale > precision) {
    return std::make_shared<WideNumeric>(modifiers);
  }
  return std::make_shared<FixedCodec<DecimalRules>>(DecimalRules{precision, scale});
}

}  // namespace caravan::pg
