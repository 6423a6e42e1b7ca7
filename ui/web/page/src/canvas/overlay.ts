// What is drawn over the lanes: gaps, the critical path, crashes and hangs, a finding's steps and the selection.

import { clamp, moment } from "../format";
import { type Rows, Size } from "../rows";
import type { View } from "../view";
import { colour, Font, type Surface } from "./surface";

/** Where a step of the open finding was drawn. */
export interface Callout {
  step: number;
  left: number;
  right: number;
  y: number;
}

export function drawGaps(surface: Surface, view: View, rows: Rows): void {
  const { context } = surface;
  const area = new Path2D();
  let last = "";
  for (const gap of view.chart.gaps) {
    if (gap.to < view.from || gap.from > view.to) continue;
    const extent = gap.section < 0 ? [view.scroll, rows.height] : rows.extent(gap.section);
    if (!extent) continue;
    // A gap that hides no event is marked along the top only.
    const [top, bottom] = [extent[0], gap.hidesEvents ? extent[1] : extent[0] + 6].map((y) =>
      clamp(y - view.scroll, 0, surface.height),
    );
    const left = Math.floor(surface.edge(gap.from));
    const box = [left, top, Math.max(3, Math.ceil(surface.edge(gap.to)) - left), bottom - top] as const;
    if (top === bottom || String(box) === last) continue;
    last = String(box);
    area.rect(...box);
  }
  if (!last) return;
  context.save();
  context.clip(area);
  context.strokeStyle = colour("hatch");
  context.lineWidth = 1;
  context.beginPath();
  for (let x = Size.gutter - surface.height; x < surface.width; x += 8) {
    context.moveTo(x, surface.height);
    context.lineTo(x + surface.height, 0);
  }
  context.stroke();
  context.restore();
}

/** Draws a line over each thread for as long as it is on the critical path. */
export function drawCritical(surface: Surface, view: View, rows: Rows): void {
  if (view.hidden.has("critical-path")) return;
  for (const { lane, from, to } of view.chart.header.critical ?? []) {
    if (to < view.from || from > view.to || rows.ofLane[lane] < 0) continue;
    const left = Math.floor(surface.edge(from));
    const width = Math.max(1, Math.round(surface.edge(to)) - left);
    surface.box("critical-path", left, rows.barTop(lane) - view.scroll - 4, width, 3);
  }
}

export function drawEndings(surface: Surface, view: View, rows: Rows): void {
  const { chart } = view;
  const processes = new Set<number>();
  for (let row = rows.at(view.scroll); row < rows.ids.length && rows.tops[row] < view.scroll + surface.height; row++) {
    const id = rows.ids[row];
    processes.add(chart.processOf(id < 0 ? chart.sections[~id].first : id));
  }
  for (const process of processes) {
    const { ending } = chart.sections[process];
    const extent = ending && rows.extent(process);
    if (!ending || !extent || ending.time < view.from) continue;
    const [top, bottom] = [Math.max(0, extent[0] - view.scroll), Math.min(surface.height, extent[1] - view.scroll)];
    const later = ending.time > view.to;
    const x = Math.round(surface.edge(ending.time));
    const label = later ? `${ending.label} at ${moment(ending.time, 1e6)} →` : ending.label;
    const width = surface.measure(label, Font.bold) + 18;
    const left = clamp(x - width / 2, Size.gutter, surface.width - width - 4);
    if (!later) surface.box("fault", x - 1, top + 4, 2, bottom - top - 4);
    surface.pill("fault", left, top + 3, width, 20);
    surface.text(label, "on-fault", left + 9, top + 13, Infinity, Font.bold);
    if (later || ending.hang || ending.lane < 0 || rows.ofLane[ending.lane] < 0) continue;
    const y = rows.barTop(ending.lane) - view.scroll + 9;
    surface.pill("fault", x - 8, y - 8, 16, 16);
    surface.text("×", "on-fault", x - surface.measure("×", Font.bold) / 2, y, Infinity, Font.bold);
  }
}

export function drawSteps(surface: Surface, view: View, rows: Rows): Callout[] {
  const callouts: Callout[] = [];
  const lines = new Map<number, number>();
  for (const [step, { lane, time, text }] of (view.chart.findings[view.finding]?.steps ?? []).entries()) {
    if (lane < 0 || rows.ofLane[lane] < 0) continue;
    const line = lines.get(lane) ?? 0;
    lines.set(lane, line + 1);
    const y = rows.tops[rows.ofLane[lane]] - view.scroll + Size.pad + line * Size.callout + 8;
    const x = Math.round(clamp(surface.x(time), Size.gutter + 10, surface.width - 10));
    const label = time < view.from ? `← ${text}` : time > view.to ? `${text} →` : text;
    const ink = step === view.selection?.step ? "accent" : "text";
    if (label === text) surface.box(ink, Math.round(surface.x(time)), y, 1, rows.barTop(lane) - view.scroll + 3 - y);

    const [before, after] = [x - 16 - Size.gutter, surface.width - x - 64];
    const wanted = surface.measure(label);
    const leftward = wanted > after && before > after;
    const width = Math.min(wanted, leftward ? before : after);
    const left = leftward ? x - 12 - width : x + 12;
    surface.box("page", left - 2, y - 7, width + 4, 15);
    surface.text(label, ink, left, y, width);
    const number = String(step + 1);
    surface.pill(ink, x - 8, y - 8, 17, 17);
    surface.text(number, "page", x + 0.5 - surface.measure(number, Font.bold) / 2, y, Infinity, Font.bold);
    callouts.push({ step, left: Math.min(left, x - 8), right: Math.max(left + width, x + 8), y });
  }
  return callouts;
}

export function drawSelection(surface: Surface, view: View, rows: Rows): void {
  const { range, selection, chart } = view;
  if (range) {
    const left = surface.edge(range.from);
    surface.box("range", left, 0, surface.edge(range.to) - left, surface.height);
  }
  if (!selection || selection.step >= 0) return;
  const { item, lane, time } = selection;
  surface.box("accent", Math.round(surface.x(time)), 0, 1, surface.height);
  if (item < 0 || rows.ofLane[lane] < 0) return;
  const y = rows.barTop(lane) + rows.offset(lane, chart.trackOf(item)) - view.scroll;
  const [left, right] = [chart.items.start[item], chart.items.end[item]].map((at) =>
    Math.round(clamp(surface.x(at), 0, surface.width + 9)),
  );
  surface.context.strokeStyle = colour("text");
  surface.context.lineWidth = 2;
  surface.context.strokeRect(left - 1, y - 1, Math.max(1, right - left) + 2, Size.track + 1);
}
