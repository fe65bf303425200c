// A report's accuracy at each lag, as `evaluate` measured it.
import { element, styled } from "./dom.js";
import { table } from "./tables.js";
import { counted, percent, whole } from "./wording.js";

export function accuracyCard(evaluation) {
  const { model, sweep, observations, rejected, partial, drawn_lag, recommended_lag, offline_accuracy, baseline, commonest, matches } = evaluation;
  const rows = sweep.map(([lag, right, agreement, , delay]) => {
    const marks = [lag === drawn_lag && "drawn", lag === recommended_lag && "recommended"].filter(Boolean);
    return { name: marks.length ? element("strong", `Lag ${lag}, ${marks.join(" and ")}`) : `Lag ${lag}`, right, agreement, delay };
  });
  rows.push({ name: "Offline Viterbi", right: offline_accuracy }, { name: `Always ${commonest}`, right: baseline });
  const gain = (right) => Math.max(right - baseline, 0) / (1 - baseline || 1);
  const columns = [
    ["Decoder", ({ name }) => name],
    ["Right", ({ right }) => percent(right)],
    [`Gain on always ${commonest}`, ({ right }) => element("div.meter", styled(element("div"), { width: percent(gain(right)) }))],
    ["Agrees with offline", ({ agreement }) => agreement !== undefined && percent(agreement)],
    ["Median delay", ({ delay }) => typeof delay === "number" && whole(delay)],
  ];
  const meanings = Object.entries(matches ?? {}).map(([state, label]) => `${state} as ${label}`).join(", ");
  const note = element(
    "p.note",
    `On ${partial ? "the first" : "all"} ${counted(observations, "labelled observation")} of the log${meanings && `, taking ${meanings}`}.`,
    rejected && ` ${counted(rejected, "rejected observation")} counted as wrong.`,
  );
  return element("section.card.accuracy", element("h2", "Accuracy by lag", model && `: ${model}`), note, element("div.table", table(columns, rows)));
}
