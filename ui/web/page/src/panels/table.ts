import { byId, element, fill, swatch } from "../dom";
import { clamp, count, duration, moment } from "../format";
import { laneFilter } from "../rows";
import { search } from "../search";
import type { View } from "../view";

const pageSize = 100;

/** Returns the items that the timeline would show with every section open, in order of time. */
function itemsInView(view: View): number[] {
  const { chart } = view;
  const { lanes, tracks, items } = chart;
  const [passes, matches] = [laneFilter(view), search(chart, view.query)];
  const hidden = chart.header.kinds.map((kind) => view.hidden.has(kind));
  const found = [];
  for (let lane = 0; lane < chart.laneCount; lane++) {
    if (!passes(lane)) continue;
    for (let item = tracks.item[lanes.track[lane]]; item < tracks.item[lanes.track[lane + 1]]; item++) {
      if (items.end[item] < view.from || items.start[item] > view.to || hidden[items.kind[item]]) continue;
      if (!matches || matches.named[lane] || matches.items[item]) found.push(item);
    }
  }
  return chart.inOrder(found);
}

export function mountTable(view: View): void {
  const { chart } = view;
  const body = byId<HTMLTableSectionElement>("rows");
  let items: number[] = [];
  let first = 0;

  const row = (item: number, i: number) => {
    const [lane, start, end] = [chart.laneOf(item), chart.items.start[item], chart.items.end[item]];
    const node = element(
      "tr",
      "",
      element("td", "number", moment(start)),
      element("td", "number", end > start ? duration(end - start) : ""),
      element("td", "", chart.sections[chart.processOf(lane)].label),
      element("td", "", chart.label(lane)),
      element("td", "", swatch(chart.kind(item)), chart.kind(item)),
      element("td", "what", chart.name(item)),
    );
    node.tabIndex = i === 0 ? 0 : -1;
    node.addEventListener("focus", () => {
      for (const other of body.rows) other.tabIndex = other === node ? 0 : -1;
      view.set({ selection: { lane, time: start, item, step: -1 } });
    });
    return node;
  };
  const turnTo = (index: number) => {
    view.set({ page: Math.floor(clamp(index, 0, Math.max(0, items.length - 1)) / pageSize) });
    first = view.page * pageSize;
    fill(body, ...items.slice(first, first + pageSize).map(row));
    const shown = items.length > pageSize ? `${first + 1} to ${first + body.rows.length} of ` : "";
    const when = `from ${moment(Math.max(0, view.from))} to ${moment(view.to)}`;
    fill(byId("caption"), `${shown}${count(items.length, "row")} ${when}`);
    byId<HTMLButtonElement>("earlier").disabled = first === 0;
    byId<HTMLButtonElement>("later").disabled = first + pageSize >= items.length;
  };

  byId("earlier").addEventListener("click", () => turnTo(first - pageSize));
  byId("later").addEventListener("click", () => turnTo(first + pageSize));
  body.addEventListener("keydown", (event) => {
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, End: Infinity, Home: -Infinity };
    const by = steps[event.key as keyof typeof steps];
    const current = first + (event.target as HTMLTableRowElement).sectionRowIndex;
    if (event.key === "Enter") {
      view.table = false;
      view.goToItem(items[current]);
    }
    if (!by) return;
    event.preventDefault();
    const index = clamp(current + by, 0, items.length - 1);
    if (index < first || index >= first + pageSize) turnTo(index);
    body.rows[index - first].focus();
  });

  view.watch(
    () => view.table && [view.from, view.to, view.query, view.filter, view.finding, [...view.hidden]],
    () => {
      items = view.table ? itemsInView(view) : [];
      turnTo(view.restored ? view.page * pageSize : 0);
    },
  );
  view.onFrame(() => first === view.page * pageSize || turnTo(view.page * pageSize));
}
