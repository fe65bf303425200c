// Times, in the viewer's zone. Each function takes ISO 8601 or milliseconds.

const FORMAT = new Intl.DateTimeFormat("en-GB", {
  year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit",
  fractionalSecondDigits: 3, hourCycle: "h23", timeZoneName: "short",
});
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

export const ZONE = FORMAT.resolvedOptions().timeZone;

export function timeParts(time) {
  const part = Object.fromEntries(FORMAT.formatToParts(new Date(time)).map(({ type, value }) => [type, value]));
  return {
    date: `${part.year}-${part.month}-${part.day}`,
    clock: `${part.hour}:${part.minute}:${part.second}`,
    fraction: part.fractionalSecond === "000" ? "" : `.${part.fractionalSecond}`,
    zone: part.timeZoneName,
  };
}

export function timeText(time, exactly = false) {
  const { date, clock, fraction, zone } = timeParts(time);
  return `${date} ${clock}${exactly ? fraction : ""} ${zone}`;
}

export function period(start, end) {
  const [from, to] = [timeParts(start), timeParts(end)];
  if (from.date !== to.date || from.zone !== to.zone) return `${timeText(start)} to ${timeText(end)}`;
  return from.clock === to.clock ? timeText(start) : `${from.date} ${from.clock} to ${to.clock} ${to.zone}`;
}

export function age(time, now) {
  const seconds = (new Date(now) - new Date(time)) / 1000;
  if (seconds < 3) return "now";
  const [size, unit] = UNITS.find(([size]) => seconds >= size);
  return `${Math.floor(seconds / size)} ${unit}`;
}
