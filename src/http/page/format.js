// Writes numbers, times and the proxy's keywords for people to read.

/** @import { Way } from "./api.js" */

const WAYS = { sni: "SNI", port: "port", connect: "CONNECT", connect_h2: "CONNECT h2" };
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
/** @type {[number, string][]} */
const TIME_UNITS = [[86400, "d"], [3600, "h"], [60, "min"]];

/** @param {Way} way */
export const wayIn = (way) => WAYS[way];

/** @param {number} number */
export const count = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });

/** @param {string} time */
export const timeOfDay = (time) => new Date(time).toLocaleTimeString();

/** @type {(start: string, end: string) => number} */
export const secondsBetween = (start, end) => (Date.parse(end) - Date.parse(start)) / 1000;

/**
 * The IP address of an address with a port.
 * @param {string} address
 */
export const withoutPort = (address) => address.replace(/^\[|\]?:\d+$/gu, "");

/** @param {number} bytes */
export function size(bytes) {
  const exactPower = Math.floor(Math.log2(bytes) / 10);
  const power = Math.max(0, Math.min(SIZE_UNITS.length - 1, exactPower));
  const number = bytes / 1024 ** power;
  const decimals = power > 0 && number < 100 ? 1 : 0;
  return `${number.toFixed(decimals)} ${SIZE_UNITS[power]}`;
}

/**
 * A duration in the largest unit of which it has at least two.
 * @param {number} seconds
 */
export function duration(seconds) {
  const [length, unit] = TIME_UNITS.find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / length))} ${unit}`;
}
