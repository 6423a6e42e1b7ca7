import { mountPointer } from "./canvas/pointer";
import { Timeline } from "./canvas/timeline";
import { Chart } from "./chart";
import { load } from "./data";
import { byId, fill } from "./dom";
import { mountKeys } from "./keys";
import { keepInAddress, restore } from "./link";
import { mountDetails } from "./panels/details";
import { mountFindings } from "./panels/findings";
import { mountTable } from "./panels/table";
import { mountToolbar } from "./panels/toolbar";
import { View } from "./view";

async function start(): Promise<void> {
  const chart = new Chart(await load());
  const view = new View(chart);
  // The panels come first, because they decide how much room the canvas has.
  mountToolbar(view);
  mountFindings(view);
  mountDetails(view);
  mountTable(view);
  const timeline = new Timeline(view);
  mountKeys(timeline, mountPointer(timeline));
  keepInAddress(view);
  view.onFrame(() => document.body.classList.add("painted"));

  if (restore(view)) return;
  if (chart.findings.length > 0) view.openFinding(0);
  else view.focus(chart.header.teardown);
}

start().catch((error) => {
  fill(byId("status"), `The trace could not be shown: ${error}`);
  throw error;
});
