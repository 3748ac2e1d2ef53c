#include "replicate/kafka/spelling.h"

#include <arrow/util/base64.h>
#include <fmt/format.h>
#include <openssl/bn.h>

#include <array>
#include <memory>

#include "replicate/capture.h"
#include "replicate/kafka/json.h"

namespace caravan::replicate {
namespace {

constexpr int64_t kNanosPerSecond = 1'000'000'000;
constexpr int64_t kOldInfiniteDays = -2147472692;  // Before Debezium 3.

using Room = std::array<char, pg::kLongestMoment>;

std::string SpellInteger(std::string_view bytes) {
  if (bytes.size() <= sizeof(int64_t)) {
    uint64_t bits = static_cast<signed char>(bytes.front()) < 0 ? ~uint64_t{0} : 0;
    for (const unsigned char byte : bytes) bits = bits << 8 | byte;
    return std::to_string(static_cast<int64_t>(bits));
  }
  const std::unique_ptr<BIGNUM, void (*)(BIGNUM*)> number(
      BN_signed_bin2bn(reinterpret_cast<const unsigned char*>(bytes.data()),
                       static_cast<int>(bytes.size()), nullptr),
      BN_free);
  const std::unique_ptr<char, void (*)(char*)> digits(number ? BN_bn2dec(number.get()) : nullptr,
                                                      [](char* text) { OPENSSL_free(text); });
  if (!digits) throw std::bad_alloc();
  return digits.get();
}

}  // namespace

std::string DecodeBase64(std::string_view text) {
  auto bytes = arrow::util::base64_decode(text);
  if (!bytes.ok()) throw Refusal("is not base64", "give the connector's modes with --setting");
  return *std::move(bytes);
}

std::string SpellDecimal(std::string_view bytes, int64_t scale) {
  // What PostgreSQL's numeric holds.
  constexpr size_t kMostBytes = 61'300;
  constexpr int64_t kMostPlaces = 16'383;
  if (bytes.empty() || bytes.size() > kMostBytes || scale > kMostPlaces || scale < -kMostPlaces) {
    throw Refusal("is not a decimal that PostgreSQL can hold");
  }
  std::string text = SpellInteger(bytes);
  if (scale <= 0) return text == "0" ? text : text.append(-scale, '0');
  const int64_t sign = text.starts_with('-') ? 1 : 0;
  text.insert(sign, std::max<int64_t>(scale + 1 + sign - std::ssize(text), 0), '0');
  return text.insert(text.size() - scale, 1, '.');
}

std::string SpellDays(int64_t days) {
  if (days == kInfiniteDays || days == kOldInfiniteDays) return "infinity";
  if (days == kMinusInfiniteDays) return "-infinity";
  if (days != static_cast<int32_t>(days)) throw Refusal("is out of range for a count of days");
  Room room;
  return {room.data(), pg::WriteDate(days, room.data())};
}

std::string SpellTime(int64_t ticks, int64_t per_second) {
  if (ticks < 0 || ticks > pg::kSecondsPerDay * per_second) throw Refusal("is not a time of day");
  Room room;
  return {room.data(),
          pg::WriteClock(ticks / per_second, ticks % per_second * (kNanosPerSecond / per_second),
                         room.data())};
}

std::string SpellTimestamp(int64_t ticks, int64_t per_second) {
  if (ticks == kInfiniteTicks || ticks == INT64_MAX) return "infinity";
  if (ticks == kMinusInfiniteTicks || ticks == INT64_MIN) return "-infinity";
  Room room;
  const int64_t nanos = pg::FloorRemainder(ticks, per_second) * (kNanosPerSecond / per_second);
  return {room.data(),
          pg::WriteTimestamp(pg::FloorDivide(ticks, per_second), nanos, false, room.data())};
}

std::string SpellInUtc(const pg::Moment& moment, bool with_zone) {
  const auto& [micros, finer, offset] = moment.clock;
  const int64_t seconds =
      moment.days * pg::kSecondsPerDay + micros / pg::kMicrosPerSecond - offset.value_or(0);
  Room room;
  return {room.data(), pg::WriteTimestamp(seconds, micros % pg::kMicrosPerSecond * 1000, with_zone,
                                          room.data())};
}

std::string SpellBits(std::string_view bytes, int64_t length) {
  constexpr int64_t kMostBits = 83'886'080;
  if (length < 0 || length > kMostBits) {
    throw Refusal("is a string of bits whose length the message does not give",
                  "give the column a fixed length at the source, or leave it out there");
  }
  std::string bits(length, '0');
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    if ((bytes[bit / 8] >> bit % 8 & 1) == 0) continue;
    if (bit >= bits.size()) throw Refusal(fmt::format("has more than {} bits", length));
    bits[bits.size() - 1 - bit] = '1';
  }
  return bits;
}

std::string SpellMoment(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const size_t dash = text.find('-', 1);
  const auto year = ParseInteger<int>(text.substr(0, dash));
  if (!year || dash == std::string_view::npos) return std::string(text);
  std::string rest(text.substr(dash));
  if (rest.size() > 6 && rest[6] == ':') rest[6] = ' ';
  // GoldenGate parts the offset from the clock by a space.
  if (const size_t space = rest.find(' ', 7);
      space != std::string::npos && rest.find_first_of("+-", space) == space + 1) {
    rest.erase(space, 1);
  }
  return *year > 0 ? fmt::format("{:04}{}", *year, rest)
                   : fmt::format("{:04}{} BC", 1L - *year, rest);
}

}  // namespace caravan::replicate
