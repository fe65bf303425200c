// The report: shows the history that is embedded in the page.
import { accuracyCard } from "./accuracy.js";
import { address, amend } from "./address.js";
import { period } from "./clock.js";
import { byId, fill, showText } from "./dom.js";
import { EmbeddedSource, unpacked } from "./embedded.js";
import { onPaper } from "./paper.js";
import { Viewer } from "./viewer.js";

async function showReport(report) {
  const source = new EmbeddedSource(report), viewer = new Viewer(source, () => viewer.refresh());
  const single = report.streams.length === 1;
  if (single && address().stream === null) amend({ stream: report.streams[0].stream });
  document.title = `${report.subject} · streamhmm report`;
  document.body.classList.add("report");
  document.body.classList.toggle("single", single);
  fill(byId("subject"), report.subject);
  fill(byId("link"), report.period && period(...report.period));
  byId("zone").hidden = !report.period;
  fill(byId("state-heading"), "Last state");
  fill(byId("last-heading"), "Length");
  fill(byId("alerts-heading"), "All alerts, latest first");
  showText("limit", report.notes.join(" "));
  fill(byId("accuracy"), ...report.evaluations.map(accuracyCard));
  addEventListener("beforeprint", () => byId("paper").firstChild || byId("paper").append(onPaper(source)));
  await viewer.refresh();
  viewer.showFigures(report.status, ["Alerts", report.status.alerts]);
}

showText("limit", "Opening the report…");
unpacked(byId("report").textContent).then(showReport);
