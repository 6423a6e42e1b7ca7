import { byId, drag } from "../dom";
import { duration, moment } from "../format";
import { Size } from "../rows";
import type { View } from "../view";
import { Density } from "./density";
import { Font, Surface } from "./surface";

/** Returns round times across the view, and the step between them. */
export function ticks(view: View, width: number): { times: number[]; step: number } {
  const least = Math.max(1, (view.span * 110) / Math.max(110, width - Size.gutter));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((multiple) => multiple * power >= least) ?? 10);
  const times = [];
  for (let time = Math.max(0, Math.ceil(view.from / step)) * step; time < view.to; time += step) times.push(time);
  return { times, step };
}

/** Selects the time that the pointer is dragged over. */
export function dragRange(view: View, surface: Surface, press: PointerEvent): void {
  const at = (event: PointerEvent) => surface.time(event.clientX - surface.canvas.getBoundingClientRect().left);
  const anchor = at(press);
  view.set({ range: undefined });
  drag(press, (event) => {
    const [from, to] = [Math.max(0, Math.min(anchor, at(event))), Math.max(anchor, at(event))].map(Math.round);
    view.set({ range: from < to ? { from, to } : undefined });
  });
}

export function mountRuler(view: View, width: () => number): void {
  const surface = new Surface(byId("ruler"));
  surface.canvas.addEventListener("pointerdown", (press) => dragRange(view, surface, press));
  view.onFrame(() => {
    surface.begin(width(), 24, view, "panel");
    const { range } = view;
    if (range) surface.box("range", surface.edge(range.from), 0, surface.edge(range.to) - surface.edge(range.from), 24);
    const { times, step } = ticks(view, surface.width);
    for (const time of times) {
      surface.box("line", Math.round(surface.x(time)), 6, 1, 18);
      surface.text(moment(time, step), "muted", surface.x(time) + 5, 13);
    }
    const label = range ? `${duration(range.to - range.from)} selected` : `${duration(view.span)} in view`;
    surface.text(label, range ? "accent" : "muted", 12, 13);
    surface.box("line", 0, 23, surface.width, 1);
  });
}

export function mountMinimap(view: View, width: () => number): void {
  const { chart } = view;
  const surface = new Surface(byId("minimap"));
  const density = new Density(chart, 0, chart.laneCount);
  const end = Math.max(1, chart.header.end);
  const endings = chart.sections.flatMap((section) => section.ending ?? []);
  const height = 38;

  surface.canvas.addEventListener("pointerdown", (press) => {
    const at = (event: PointerEvent) => surface.time(event.clientX - surface.canvas.getBoundingClientRect().left);
    const [anchor, { from, to }] = [at(press), view];
    const inside = from <= anchor && anchor <= to && view.span < end;
    if (!inside) view.pan(anchor - (from + to) / 2);
    drag(press, (event) => {
      if (inside) view.show(from + at(event) - anchor, to + at(event) - anchor);
      else if (Math.abs(event.clientX - press.clientX) > 3) {
        view.show(Math.min(anchor, at(event)), Math.max(anchor, at(event)));
      }
    });
  });

  view.onFrame(() => {
    surface.begin(width(), height, { from: -end * 0.005, to: end * 1.01 }, "panel");
    surface.text("Whole trace", "text", 12, 13, Infinity, Font.bold);
    surface.text(`${duration(end)}, threads alive`, "muted", 12, 28);
    const left = Math.min(Math.round(surface.edge(view.from)), surface.width - 4);
    const across = Math.max(4, Math.round(surface.edge(view.to)) - left);
    surface.box("range", left, 2, across, height - 4);
    density.draw(surface, 6, height - 10);
    for (const { time } of endings) surface.box("fault", surface.x(time) - 1, 2, 2, height - 4);
    for (const x of [left, left + across - 1]) surface.box("accent", x, 2, 1, height - 4);
    for (const y of [2, height - 3]) surface.box("accent", left, y, across, 1);
    surface.box("line", 0, height - 1, surface.width, 1);
  });
}
