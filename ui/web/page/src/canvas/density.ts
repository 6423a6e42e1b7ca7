import { type Chart, firstAbove } from "../chart";
import { Role } from "../data";
import { Size } from "../rows";
import type { Surface } from "./surface";

/** Counts the intervals that touch any stretch of time with two binary searches. */
class Overlaps {
  private readonly starts: Float64Array;
  private readonly ends: Float64Array;

  constructor(starts: number[], ends: number[]) {
    this.starts = Float64Array.from(starts).sort();
    this.ends = Float64Array.from(ends).sort();
  }

  count(from: number, to: number): number {
    return firstAbove(this.starts, to) - firstAbove(this.ends, from);
  }
}

const bin = 2;

/** A summary of many lanes: how many are alive, and when any of them tears something down. */
export class Density {
  private readonly alive: Overlaps;
  private readonly teardown: Overlaps;
  private readonly fill: string;

  constructor(chart: Chart, first: number, end: number) {
    const [births, deaths, starts, ends]: number[][] = [[], [], [], []];
    const threadsOnly = chart.lanes.thread[first] === 1;
    for (let lane = first; lane < end; lane++) {
      if (threadsOnly && !chart.lanes.thread[lane]) continue;
      births.push(chart.lanes.start[lane]);
      deaths.push(chart.lanes.end[lane]);
      const track = chart.track(lane, Role.phases);
      if (track < 0) continue;
      for (let item = chart.tracks.item[track]; item < chart.tracks.item[track + 1]; item++) {
        starts.push(chart.items.start[item]);
        ends.push(chart.items.end[item]);
      }
    }
    this.fill = threadsOnly ? "density" : "library";
    this.alive = new Overlaps(births, deaths);
    this.teardown = new Overlaps(starts, ends);
  }

  draw(surface: Surface, top: number, height: number): void {
    const counts = (overlaps: Overlaps) =>
      Array.from({ length: Math.max(0, Math.ceil((surface.width - Size.gutter) / bin)) }, (_, i) =>
        overlaps.count(surface.time(Size.gutter + i * bin), surface.time(Size.gutter + (i + 1) * bin)),
      );
    const bars = (name: string, heights: number[], bottom: number) => {
      for (let i = 0, next = 0; i < heights.length; i = next) {
        while (heights[next] === heights[i]) next++;
        if (heights[i]) surface.box(name, Size.gutter + i * bin, bottom - heights[i], (next - i) * bin, heights[i]);
      }
    };
    const alive = counts(this.alive);
    const most = Math.max(2, ...alive);
    const levels = alive.map((n) => Math.ceil((n / most) * (height - 4)));
    const ticks = counts(this.teardown).map((n) => (n > 0 ? 3 : 0));
    bars(this.fill, levels, top + height - 4);
    bars("teardown", ticks, top + height);
  }
}
