// The page's tables of alerts, stretches and rejections, each as PagedTable takes it.
import { linkTo, surroundings } from "./address.js";
import { alertColumns } from "./alerts.js";
import { element, having } from "./dom.js";
import { swatch } from "./lanes.js";
import { moment } from "./tables.js";
import { stateColour, whole } from "./wording.js";

export const alertList = (named, limit) => ({ list: "alerts", limit, columns: alertColumns(named), keyOf: ({ id }) => id });

function stretchLink({ stream, epoch, state, state_index, first, last }) {
  const link = having(element("a", state), { href: linkTo({ stream, epoch, ...surroundings(first, last) }) });
  return [swatch(stateColour(state_index)), link, epoch > 0 && element("small", `epoch ${epoch}`)];
}

export const STRETCH_LIST = {
  list: "stretches",
  limit: 10,
  keyOf: ({ epoch, first }) => `${epoch} ${first}`,
  columns: [
    ["State", stretchLink],
    ["From", ({ first_time, first }) => moment(first_time, first)],
    ["To", ({ last_time, last }) => moment(last_time, last)],
    ["Length", ({ first, last }) => whole(last - first + 1)],
  ],
};

export function rejectionList(named, limit) {
  const arrival = ({ time, file, line }) => [...(time ? moment(time) : []), line && element("small", `${file ? `${file}, ` : ""}line ${whole(line)}`)];
  const columns = [
    ["Reason", ({ stream, reason }) => [named && element("bdi.name", stream), named && ": ", reason]],
    ["Input", ({ input }) => element("code", String(input))],
    ["Came", arrival],
  ];
  return { list: "rejections", limit, columns, keyOf: ({ stream, n }) => `${n} ${stream}` };
}
