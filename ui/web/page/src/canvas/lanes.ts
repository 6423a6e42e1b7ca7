import { firstAbove } from "../chart";
import { Role } from "../data";
import { brief } from "../format";
import { type Rows, Size } from "../rows";
import { type Matches, search } from "../search";
import type { View } from "../view";
import { Density } from "./density";
import { colour, Font, type Surface } from "./surface";

const thickness = Size.track - 1;
const faded = 0.2;
const densities = new Map<number, Density>();

/** Draws the rows that are in sight. */
export function drawRows(surface: Surface, view: View, rows: Rows): void {
  const { chart } = view;
  const matches = search(chart, view.query);
  const hidden = chart.header.kinds.map((kind) => view.hidden.has(kind));
  for (let row = rows.at(view.scroll); row < rows.ids.length; row++) {
    const [id, top, bottom] = [rows.ids[row], rows.tops[row] - view.scroll, rows.tops[row + 1] - view.scroll];
    if (top > surface.height) break;
    if (id < 0) drawSection(surface, view, ~id, top);
    else {
      const y = rows.barTop(id) - view.scroll;
      if (id === view.selection?.lane) surface.box("chosen", 0, top, Size.gutter - 1, bottom - top);
      drawLabel(surface, view, id, y + thickness / 2, matches?.named[id] === 1);
      for (let track = chart.lanes.track[id]; track < chart.lanes.track[id + 1]; track++) {
        const draw = chart.tracks.role[track] === Role.marks ? drawMarks : drawSpans;
        draw({
          surface,
          view,
          track,
          y: y + rows.offset(id, track),
          hidden,
          matches: matches?.named[id] ? undefined : matches,
        });
      }
      surface.context.globalAlpha = 1;
    }
    surface.box("grid", 0, bottom - 1, surface.width, 1);
  }
}

function drawSection(surface: Surface, view: View, index: number, top: number): void {
  const { label, detail, parent, first, end } = view.chart.sections[index];
  const open = view.isOpen(index);
  const [indent, y] = [parent < 0 ? 12 : 24, top + Size.section / 2];
  surface.box(parent < 0 ? "band" : "panel", 0, top, surface.width, Size.section);
  surface.triangle("muted", indent + 2, y, open ? Math.PI / 2 : 0);
  // An open section has nothing to summarise, so its name may run on past the gutter.
  const right = open ? surface.width : Size.gutter - 6;
  let x = indent + 12;
  x += surface.text(label, "text", x, y, right - x, parent < 0 ? Font.bold : Font.label) + 8;
  surface.text(detail, "muted", x, y, right - x);
  if (open) return;
  const density = densities.get(index) ?? new Density(view.chart, first, end);
  densities.set(index, density);
  density.draw(surface, top + 3, Size.section - 5);
}

function drawLabel(surface: Surface, { chart }: View, lane: number, y: number, found: boolean): void {
  const x = chart.sections[chart.lanes.section[lane]].parent < 0 ? 24 : 36;
  const right = Size.gutter - 8;
  const font = found ? Font.bold : Font.label;
  const used = x + surface.text(chart.label(lane), found ? "accent" : "text", x, y, right - x, font);
  const detail = chart.strings[chart.lanes.detail[lane]];
  const left = right - surface.measure(detail);
  if (left > used + 6) surface.text(detail, "muted", left, y);
}

interface TrackScene {
  surface: Surface;
  view: View;
  track: number;
  y: number;
  hidden: boolean[];
  matches?: Matches;
}

/** One shape stands for the items up to end, and fades only if none of them matches. */
function strengthOf(matches: Matches | undefined, item: number, end: number): number {
  return !matches || matches.items.subarray(item, end).includes(1) ? 1 : faded;
}

/** Visits about one item for each pixel at most, so a frame costs the same however many items are in view. */
function drawSpans({ surface, view, track, y, hidden, matches }: TrackScene): void {
  const { items, tracks, strings, header } = view.chart;
  const { context } = surface;
  const [role, high] = [tracks.role[track], tracks.item[track + 1]];
  const fills = header.kinds.map(colour);
  const least = role === Role.bar ? 1 : 3;
  let painted: number = Size.gutter;
  let written = painted;
  for (let item = firstAbove(items.end, view.from, tracks.item[track], high); item < high; ) {
    if (items.start[item] > view.to) break;
    const left = Math.max(painted, Math.floor(surface.x(items.start[item])));
    const right = Math.max(left + least, Math.round(surface.edge(items.end[item])));
    const next = right - left > least ? item + 1 : firstAbove(items.end, surface.time(right), item + 1, high);
    if (!hidden[items.kind[item]]) {
      const strength = strengthOf(matches, item, next);
      const width = right - left - (role !== Role.bar && right - left > least ? 1 : 0);
      context.fillStyle = fills[items.kind[item]];
      const tinted = role === Role.phases && width > 12 && !matches?.items[item];
      context.globalAlpha = strength * (tinted ? 0.3 : 1);
      context.fillRect(left, y, width, thickness);
      context.globalAlpha = strength;
      if (role === Role.phases) context.fillRect(left, y + thickness - 2, width, 2);

      // A call that is too short for its name has it on one side, if that space is free.
      const beside = role !== Role.bar;
      const before = beside ? left - Math.max(painted, written) : 0;
      const after = beside ? (next < high ? surface.edge(items.start[next]) : surface.width) - right : 0;
      const outside = after > 120 ? after : Math.max(before, after);
      painted = right;
      if (width > 28 || outside > 48) {
        const name = strings[items.name[item]];
        const fit = (room: number) => (role === Role.calls && surface.measure(name) > room ? brief(name) : name);
        if (outside > Math.max(48, width) && surface.measure(fit(width - 8)) > width - 8) {
          const label = fit(Math.min(240, outside - 10)) + (next - item > 1 ? ` and ${next - item - 1} more` : "");
          const x = outside === after ? right + 4 : left - 6 - Math.min(surface.measure(label), outside - 10);
          written = x + surface.text(label, "text", x, y + thickness / 2, outside - 10);
        } else {
          const ink = tinted ? "text" : `on-${header.kinds[items.kind[item]]}`;
          surface.text(fit(width - 8), ink, left + 4, y + thickness / 2, width - 8);
        }
      }
    }
    item = next;
  }
}

function drawMarks({ surface, view, track, y, hidden, matches }: TrackScene): void {
  const { items, tracks, header } = view.chart;
  const high = tracks.item[track + 1];
  for (let item = firstAbove(items.start, view.from, tracks.item[track], high); item < high; ) {
    if (items.start[item] > view.to) break;
    const x = surface.x(items.start[item]);
    const next = firstAbove(items.start, surface.time(x + 4), item + 1, high);
    surface.context.globalAlpha = strengthOf(matches, item, next);
    if (!hidden[items.kind[item]]) surface.triangle(header.kinds[items.kind[item]], x, y - 0.5, Math.PI / 2, 4);
    item = next;
  }
}
