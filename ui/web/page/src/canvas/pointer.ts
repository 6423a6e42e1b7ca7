import { Role } from "../data";
import { byId, drag, element, fill, swatch } from "../dom";
import { duration, moment } from "../format";
import { Size } from "../rows";
import type { Selection } from "../view";
import { dragRange } from "./axis";
import type { Timeline } from "./timeline";

/** Returns what is under a point: a section, or something to select. */
function hit({ view, rows, surface, callouts }: Timeline, x: number, y: number): number | Selection | undefined {
  const { chart } = view;
  const lane = rows.ids[rows.at(y + view.scroll)];
  if (lane === undefined) return undefined;
  if (lane < 0) return ~lane;
  const step = callouts.find((c) => c.left <= x && x <= c.right && Math.abs(c.y - y) <= 9)?.step ?? -1;
  const evidence = chart.findings[view.finding]?.steps?.[step];
  if (evidence) return { lane, time: evidence.time, item: -1, step };
  if (x < Size.gutter) return { lane, time: view.selection?.time ?? chart.lanes.start[lane], item: -1, step };

  const [time, reach] = [surface.time(x), surface.time(x + 4) - surface.time(x)];
  for (let track = chart.lanes.track[lane + 1] - 1; track >= chart.lanes.track[lane]; track--) {
    const below = y + view.scroll - rows.barTop(lane) - rows.offset(lane, track);
    const within = chart.tracks.role[track] === Role.marks ? Math.abs(below) <= 4 : below >= 0 && below < Size.track;
    const item = within ? chart.itemNear(track, time, reach) : -1;
    if (item < 0 || view.hidden.has(chart.kind(item))) continue;
    return { lane, time: Math.max(chart.items.start[item], Math.min(time, chart.items.end[item])), item, step };
  }
  return undefined;
}

function describe(timeline: Timeline, event: PointerEvent): HTMLElement[] {
  const { chart } = timeline.view;
  const target = hit(timeline, event.offsetX, event.offsetY);
  const line = (text: string) => element("div", "muted", text);
  if (typeof target === "number") {
    if (event.offsetX > Size.gutter) return [];
    return [element("div", "", chart.sections[target].label), line(chart.sections[target].detail)];
  }
  if (!target || target.step >= 0) return [];
  const { item, lane, time } = target;
  if (item < 0) return [element("div", "", chart.label(lane)), line(chart.strings[chart.lanes.detail[lane]])];
  const [start, length] = [chart.items.start[item], chart.items.end[item] - chart.items.start[item]];
  const gap = chart.gaps.find((g) => g.from <= time && time <= g.to && [-1, chart.processOf(lane)].includes(g.section));
  return [
    element("div", "", swatch(chart.kind(item)), chart.name(item)),
    line(length > 0 ? `${duration(length)} from ${moment(start)}` : `at ${moment(start)}`),
    ...(gap ? [line(`Not seen: ${gap.text}`)] : []),
  ];
}

/** Lets the mouse pan, zoom and select. It returns a function that gives the time under the pointer. */
export function mountPointer(timeline: Timeline): () => number | undefined {
  const { view, surface } = timeline;
  const { canvas } = surface;
  const tooltip = byId("tooltip");
  let hover: number | undefined;

  canvas.addEventListener("pointerdown", (press) => {
    if (press.button !== 0) return;
    tooltip.hidden = true;
    if (press.shiftKey) return dragRange(view, surface, press);
    const { from, to, scroll } = view;
    const [x, y, perPixel] = [press.offsetX, press.offsetY, surface.time(1) - surface.time(0)];
    let moved = false;
    const pan = (event: PointerEvent) => {
      const [across, down] = [press.clientX - event.clientX, press.clientY - event.clientY];
      moved ||= Math.hypot(across, down) > 3;
      if (!moved) return;
      view.show(from + across * perPixel, to + across * perPixel);
      view.scroll = scroll + down;
    };
    drag(press, pan, () => {
      if (moved) return;
      const target = hit(timeline, x, y);
      if (typeof target === "number") view.toggle(target);
      else view.set({ selection: target, range: target && view.range, sought: target?.lane ?? -1 });
    });
  });

  canvas.addEventListener("dblclick", (event) => {
    const selected = view.selected();
    if (selected && typeof hit(timeline, event.offsetX, event.offsetY) === "object") view.fit(selected);
  });

  canvas.addEventListener("pointermove", (event) => {
    hover = event.offsetX >= Size.gutter ? event.offsetX : undefined;
    const lines = event.buttons ? [] : describe(timeline, event);
    fill(tooltip, ...lines);
    tooltip.hidden = lines.length === 0;
    canvas.style.cursor = hit(timeline, event.offsetX, event.offsetY) === undefined ? "" : "pointer";
    tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + 16}px`;
  });

  canvas.addEventListener("pointerleave", () => {
    hover = undefined;
    tooltip.hidden = true;
  });

  const wheel = (event: WheelEvent) => {
    tooltip.hidden = true;
    const across = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
    // A pinch on a touchpad arrives as a wheel with the control key.
    if (event.ctrlKey || event.metaKey) {
      view.zoom(Math.exp(Math.max(-40, Math.min(40, event.deltaY)) / 100), surface.time(event.offsetX));
    } else if (event.shiftKey || Math.abs(across) > Math.abs(event.deltaY)) {
      view.pan(surface.time(across) - surface.time(0));
    } else return;
    event.preventDefault();
  };
  canvas.addEventListener("wheel", wheel, { passive: false });

  return () => (hover === undefined ? undefined : surface.time(hover));
}
