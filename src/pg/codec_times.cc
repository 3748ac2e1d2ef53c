// Dates, times and timestamps. PostgreSQL counts from 2000 and Arrow from 1970.

#include <arrow/type.h>

#include <limits>

#include "pg/calendar.h"
#include "pg/codec_templates.h"
#include "pg/digits.h"

namespace caravan::pg {
namespace {

constexpr int32_t kDaysTo2000 = 10957;
constexpr int64_t kMicrosTo2000 = kDaysTo2000 * kMicrosPerDay;
constexpr int64_t kFirstDay = -2440588;           // 4714-11-24 BC
constexpr int64_t kLastDay = 2145042905;          // 5874897-12-31
constexpr int64_t kLastTimestampDay = 106762939;  // 294276-12-31

Verdict JudgeInfinity(std::string_view text) {
  const std::string word = ToLower(text.substr(0, 10));
  return word == "infinity" || word == "-infinity" ? Verdict::kMisfit : Verdict::kMalformed;
}

template <typename T>
bool IsInfinite(T value) {
  return value == std::numeric_limits<T>::max() || value == std::numeric_limits<T>::min();
}

std::string InfinityText(int64_t value) { return value > 0 ? "infinity" : "-infinity"; }

template <typename T>
char* StoreInfinity(Cell text, char* out) {
  return Store(
      text.starts_with('-') ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max(), out);
}

Int128 MicrosOf(const Moment& moment) {
  return Int128{moment.days} * kMicrosPerDay + moment.clock.micros -
         Int128{moment.clock.offset.value_or(0)} * kMicrosPerSecond;
}

/// The finest step of `time(3)` or `timestamp(0)`, in microseconds.
int64_t StepOf(Modifiers modifiers) {
  return static_cast<int64_t>(kPowersOfTen[6 - std::clamp(modifiers.first.value_or(6), 0, 6)]);
}

bool IsOnStep(int64_t micros, int64_t step) { return step == 1 || micros % step == 0; }

Verdict JudgeClock(const Clock& clock, int64_t step, bool zoned) {
  if (!zoned && clock.offset.value_or(0) != 0) return Verdict::kZoned;
  return clock.finer || !IsOnStep(clock.micros, step) ? Verdict::kInexact : Verdict::kOk;
}

struct DateRules : FixedRules<int32_t> {
  static auto arrow_type() { return arrow::date32(); }
  static bool Holds(int64_t days) { return days >= kFirstDay && days <= kLastDay; }

  static Verdict Parse(std::string_view text, int32_t& days) {
    if (ParsePlainDate(text, days)) return Verdict::kOk;
    const auto moment = ParseMoment(text);
    if (!moment) return JudgeInfinity(text);
    if (!Holds(moment->days)) return Verdict::kOutOfRange;
    if (moment->clock.micros != 0) return Verdict::kInexact;
    days = static_cast<int32_t>(moment->days);
    return JudgeClock(moment->clock, 1, false);
  }

  static bool Decode(Cell binary, int32_t& days) {
    FixedRules::Decode(binary, days);
    if (IsInfinite(days)) return false;
    if (__builtin_add_overflow(days, kDaysTo2000, &days)) ThrowGarbled();
    return true;
  }
  static char* Encode(int32_t days, char* out) { return Store(days - kDaysTo2000, out); }
  static char* EncodeMisfit(Cell text, char* out) { return StoreInfinity<int32_t>(text, out); }
  static std::string MisfitToText(Cell binary) {
    return InfinityText(Load<int32_t>(&binary.front()));
  }
};

struct TimeRules : FixedRules<int64_t> {
  int64_t step;

  static auto arrow_type() { return arrow::time64(arrow::TimeUnit::MICRO); }
  [[nodiscard]] bool Holds(int64_t micros) const {
    return micros >= 0 && micros < kMicrosPerDay && IsOnStep(micros, step);
  }

  Verdict Parse(std::string_view text, int64_t& micros) const {
    const auto clock = ParseClock(text);
    if (!clock) return Verdict::kMalformed;
    const Verdict verdict = JudgeClock(*clock, step, false);
    micros = clock->micros % kMicrosPerDay;
    return verdict == Verdict::kOk && clock->micros == kMicrosPerDay ? Verdict::kMisfit : verdict;
  }

  static bool Decode(Cell binary, int64_t& micros) {
    FixedRules::Decode(binary, micros);
    if (micros < 0 || micros > kMicrosPerDay) ThrowGarbled();
    return micros < kMicrosPerDay;
  }
  static std::string MisfitToText(Cell /*binary*/) { return "24:00:00"; }
};

struct TimestampRules : FixedRules<int64_t> {
  int64_t step;
  bool zoned;

  [[nodiscard]] auto arrow_type() const {
    return arrow::timestamp(arrow::TimeUnit::MICRO, zoned ? "UTC" : "");
  }
  [[nodiscard]] bool Holds(int64_t micros) const {
    return micros >= kFirstDay * kMicrosPerDay && !IsInfinite(micros) && IsOnStep(micros, step);
  }

  Verdict Parse(std::string_view text, int64_t& micros) const {
    const auto moment = ParseMoment(text);
    if (!moment) return JudgeInfinity(text);
    if (const Verdict verdict = JudgeClock(moment->clock, step, zoned); verdict != Verdict::kOk) {
      return verdict;
    }
    const Int128 wide = MicrosOf(*moment);
    if (wide < Int128{kFirstDay} * kMicrosPerDay ||
        wide >= Int128{kLastTimestampDay + 1} * kMicrosPerDay) {
      return Verdict::kOutOfRange;
    }
    micros = static_cast<int64_t>(wide);
    return micros == wide && !IsInfinite(micros) ? Verdict::kOk
                                                 : Verdict::kMisfit;  // Arrow ends 30 years sooner.
  }

  static bool Decode(Cell binary, int64_t& micros) {
    FixedRules::Decode(binary, micros);
    return !IsInfinite(micros) && !__builtin_add_overflow(micros, kMicrosTo2000, &micros) &&
           !IsInfinite(micros);
  }
  static char* Encode(int64_t micros, char* out) { return Store(micros - kMicrosTo2000, out); }
  static char* EncodeMisfit(Cell text, char* out) {
    const auto moment = ParseMoment(text);
    if (!moment) return StoreInfinity<int64_t>(text, out);
    return Store(static_cast<int64_t>(MicrosOf(*moment) - kMicrosTo2000), out);
  }

  [[nodiscard]] std::string MisfitToText(Cell binary) const {
    const auto micros = Load<int64_t>(&binary.front());
    if (IsInfinite(micros)) return InfinityText(micros);
    std::array<char, kLongestMoment> text{};
    const int64_t seconds = micros / kMicrosPerSecond + kDaysTo2000 * kSecondsPerDay;
    return {text.data(),
            WriteTimestamp(seconds, micros % kMicrosPerSecond * 1000, zoned, text.data())};
  }
};

}  // namespace

CodecPtr DateCodec(Modifiers) { return std::make_shared<FixedCodec<DateRules>>(); }

CodecPtr TimeCodec(Modifiers modifiers) {
  return std::make_shared<FixedCodec<TimeRules>>(TimeRules{{}, StepOf(modifiers)});
}

CodecPtr TimestampCodec(Modifiers modifiers) {
  return std::make_shared<FixedCodec<TimestampRules>>(TimestampRules{{}, StepOf(modifiers), false});
}

CodecPtr TimestampTzCodec(Modifiers modifiers) {
  return std::make_shared<FixedCodec<TimestampRules>>(TimestampRules{{}, StepOf(modifiers), true});
}

}  // namespace caravan::pg
