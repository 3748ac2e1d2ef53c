// Amounts and times as people read them.

const NUMBERS = new Intl.NumberFormat("en-US");
const SHORT_NUMBERS = new Intl.NumberFormat("en-US", { notation: "compact" });
const TIME = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const CLOCK = new Intl.DateTimeFormat("en-US", TIME);
const DAY = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric" });
const MOMENT = new Intl.DateTimeFormat("en-US", {
  ...TIME,
  year: "numeric",
  month: "short",
  day: "numeric",
  second: "2-digit",
  timeZoneName: "short",
});

/**
 * `1,234`, or with a noun `1 row`, `2 rows`
 * @param {number} number
 * @param {string} [noun]
 */
export function count(number, noun) {
  const digits = NUMBERS.format(number);
  return noun ? `${digits} ${noun}${number === 1 ? "" : "s"}` : digits;
}

/** @param {number} number */
export function roughly(number) {
  return SHORT_NUMBERS.format(number);
}

/** @param {number} size */
export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  const amount = size / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 100 ? 1 : 0)} ${units[power]}`;
}

/**
 * `0.4s`, `31s`, `2m 5s`, `1h 12m`, `3d`
 * @param {number} seconds
 */
export function duration(seconds) {
  if (seconds > 0 && seconds < 0.95) return `${Math.max(seconds, 0.1).toFixed(1)}s`;
  const whole = Math.round(Math.max(seconds, 0));
  const parts = [
    `${Math.floor(whole / 86400)}d`,
    `${Math.floor(whole / 3600) % 24}h`,
    `${Math.floor(whole / 60) % 60}m`,
    `${whole % 60}s`,
  ];
  const first = parts.findIndex((part) => !part.startsWith("0"));
  if (first < 0) return "0s";
  return parts
    .slice(first, first + 2)
    .filter((part) => !part.startsWith("0"))
    .join(" ");
}

/**
 * @param {string} start
 * @param {string | null} end Now, if null.
 */
export function secondsBetween(start, end) {
  return ((end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000;
}

/**
 * `5m ago`, `in 30s`
 * @param {string} time
 */
export function relative(time) {
  const seconds = secondsBetween(time, null);
  if (Math.abs(seconds) < 2) return "now";
  const amount = duration(Math.abs(seconds)).split(" ")[0];
  return seconds > 0 ? `${amount} ago` : `in ${amount}`;
}

/**
 * `04:05`, after the day unless that is today.
 * @param {string} time
 */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? CLOCK.format(date) : `${DAY.format(date)}, ${CLOCK.format(date)}`;
}

/** @param {string} time */
export function moment(time) {
  return MOMENT.format(new Date(time));
}

/** @param {string} word */
export function capitalised(word) {
  return word.charAt(0).toUpperCase() + word.slice(1);
}
