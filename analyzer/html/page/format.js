// Numbers, as the command's own reports write them.

/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString("en-US");
}

/**
 * Rounds as the command's own reports do, ties to even.
 * @param {number} value
 */
function oneDecimal(value) {
  return (value % 0.5 === 0.25 && value % 1 < 0.5 ? value - 0.05 : value).toFixed(1);
}

/** @param {number} bytes */
function formatBytes(bytes) {
  if (Math.abs(bytes) < 1024) return `${bytes} B`;
  let unit = 0;
  for (bytes /= 1024; Math.abs(bytes) >= 1023.95; unit++) bytes /= 1024;
  return `${oneDecimal(bytes)} ${"KMGTPE"[unit]}iB`;
}

/** @param {number} value @param {Metric["unit"]} unit */
function formatFigure(value, unit) {
  if (unit === "count") return formatCount(value);
  return unit === "rate" ? `${formatBytes(value)}/s` : formatBytes(value);
}

/** @param {number} change @param {Metric["unit"]} unit */
function formatChange(change, unit) {
  return `${change > 0 ? "+" : change < 0 ? "-" : ""}${formatFigure(Math.abs(change), unit)}`;
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return part < whole && percent >= 99.95 ? ">99.9%" : `${oneDecimal(percent)}%`;
}

/** @param {number} time A round one. @param {Profile["timeUnit"]} timeUnit */
function formatTick(time, timeUnit) {
  const base = timeUnit === "ns" ? 1000 : 1024;
  const units = {
    ns: ["ns", "\u00b5s", "ms", "s"],
    bytes: ["B", "KiB", "MiB", "GiB", "TiB"],
    instructions: ["i", "ki", "Mi", "Gi", "Ti"],
  }[timeUnit];
  let unit = 0;
  for (; time >= base && unit < units.length - 1; unit++) time /= base;
  return time === 0 ? "0" : `${formatCount(time)} ${units[unit]}`;
}
