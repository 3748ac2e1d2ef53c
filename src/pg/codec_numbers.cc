// Booleans, integers and floats.

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <charconv>
#include <cmath>
#include <limits>

#include "pg/codec_templates.h"
#include "pg/digits.h"

namespace caravan::pg {
namespace {

struct BoolRules : FixedRules<bool> {
  static auto arrow_type() { return arrow::boolean(); }

  static bool Decode(Cell binary, bool& value) {
    if (binary.size() != 1) ThrowGarbled();
    value = binary.front() != 0;
    return true;
  }

  static Verdict Parse(std::string_view text, bool& value) {
    const std::string word = ToLower(text.substr(0, 6));
    value = word == "t" || word == "true" || word == "1" || word == "y" || word == "yes" ||
            word == "on";
    const bool known = value || word == "f" || word == "false" || word == "0" || word == "n" ||
                       word == "no" || word == "off";
    return known ? Verdict::kOk : Verdict::kMalformed;
  }
};

template <typename T>
struct IntegerRules : FixedRules<T> {
  static auto arrow_type() { return arrow::CTypeTraits<T>::type_singleton(); }

  static Verdict Parse(std::string_view text, T& value) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error == std::errc() && end == text.end()) return Verdict::kOk;

    const auto number = Digits::Parse(text);  // +3, 3.0 and 3e2 are whole numbers too.
    if (!number) return Verdict::kMalformed;
    if (const Verdict verdict = number->Fits(kMaxDecimalDigits, 0); verdict != Verdict::kOk) {
      return verdict;
    }
    const Int128 wide = number->Scaled(0);
    value = static_cast<T>(wide);
    return value == wide ? Verdict::kOk : Verdict::kOutOfRange;
  }
};

template <typename T>
struct FloatRules : FixedRules<T> {
  static auto arrow_type() { return arrow::CTypeTraits<T>::type_singleton(); }

  static Verdict Parse(std::string_view text, T& value) {
    if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error == std::errc::invalid_argument || end != text.end()) return Verdict::kMalformed;
    if (error != std::errc()) return Verdict::kOutOfRange;
    const bool safe = text.size() <= std::numeric_limits<T>::digits10 && std::isnormal(value);
    return safe || !std::isfinite(value) || Spells(text, value) ? Verdict::kOk : Verdict::kInexact;
  }

  /// Whether `text` is `value` to as many digits as it has, so that none of them is lost.
  static bool Spells(std::string_view text, T value) {
    std::array<char, 1024> buffer;  // NOLINT(*-member-init): written next.
    const auto print = [&](auto... format) {
      return std::string_view(buffer.data(),
                              std::to_chars(buffer.begin(), buffer.end(), value, format...).ptr);
    };
    if (print() == text) return true;
    const auto written = Digits::Parse(text);
    if (!written) return false;
    if (written == Digits::Parse(print(std::chars_format::scientific))) return true;
    constexpr int64_t kMostDigits = 800;  // No double has more.
    const auto places = std::clamp<int64_t>(written->highest() - written->lowest(), 0, kMostDigits);
    return written == Digits::Parse(print(std::chars_format::scientific, static_cast<int>(places)));
  }
};

}  // namespace

CodecPtr BoolCodec(Modifiers) { return std::make_shared<FixedCodec<BoolRules>>(); }
CodecPtr SmallintCodec(Modifiers) { return std::make_shared<FixedCodec<IntegerRules<int16_t>>>(); }
CodecPtr IntegerCodec(Modifiers) { return std::make_shared<FixedCodec<IntegerRules<int32_t>>>(); }
CodecPtr BigintCodec(Modifiers) { return std::make_shared<FixedCodec<IntegerRules<int64_t>>>(); }
CodecPtr RealCodec(Modifiers) { return std::make_shared<FixedCodec<FloatRules<float>>>(); }
CodecPtr DoubleCodec(Modifiers) { return std::make_shared<FixedCodec<FloatRules<double>>>(); }

}  // namespace caravan::pg
