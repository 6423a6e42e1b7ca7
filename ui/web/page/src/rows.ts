import { firstAbove } from "./chart";
import { Role } from "./data";
import { search } from "./search";
import type { View } from "./view";

export const Size = { gutter: 228, section: 26, track: 19, pad: 5, callout: 19 } as const;

/** Returns a test of whether the lane filter lets a lane through. */
export function laneFilter(view: View): (lane: number) => boolean {
  const { chart, filter } = view;
  const matches = search(chart, view.query);
  const involved = chart.findings[view.finding]?.lanes;
  if (filter === "finding" && involved) return (lane) => involved.includes(lane);
  if (filter === "teardown") return (lane) => chart.track(lane, Role.phases) >= 0;
  if (filter === "matches" && matches) return (lane) => matches.named[lane] + matches.holding[lane] > 0;
  return () => true;
}

/** Where the sections and lanes are, from top to bottom. Only the rows in sight are ever drawn. */
export class Rows {
  /** Each row's lane, or the complement of its section. */
  readonly ids: number[] = [];
  /** Each row's top, and then the height of them all. */
  readonly tops: number[] = [0];
  /** Each lane's row, or -1. */
  readonly ofLane: Int32Array;
  readonly ofSection = new Map<number, number>();
  /** The number of the open finding's steps on a lane. Each takes a line above its tracks. */
  private readonly callouts = new Map<number, number>();

  constructor(private readonly view: View) {
    const { chart } = view;
    const finding = chart.findings[view.finding];
    for (const { lane } of finding?.steps ?? []) this.callouts.set(lane, (this.callouts.get(lane) ?? 0) + 1);
    // These lanes show even in a closed section.
    const pinned = new Set([...(finding?.lanes ?? []), view.selection?.lane]);
    const passes = laneFilter(view);
    const isOpen = (section: number) => view.isOpen(section);

    this.ofLane = new Int32Array(chart.laneCount).fill(-1);
    for (let lane = 0; lane < chart.laneCount; lane++) {
      if (!passes(lane) && lane !== view.selection?.lane) continue;
      const [process, section] = [chart.processOf(lane), chart.lanes.section[lane]];
      const shown = pinned.has(lane) || (isOpen(process) && isOpen(section));
      this.addSection(process);
      if (shown || isOpen(process)) this.addSection(section);
      if (!shown) continue;
      this.ofLane[lane] = this.ids.length;
      this.add(lane, this.headroom(lane) + this.depth(lane) * Size.track + Size.pad);
    }
  }

  get height(): number {
    return this.tops[this.ids.length];
  }

  /** Returns the row at a height, which is the number of rows for a height below them all. */
  at(y: number): number {
    return Math.max(0, firstAbove(this.tops, y) - 1);
  }

  /** Returns the top of a visible lane's first track. */
  barTop(lane: number): number {
    return this.tops[this.ofLane[lane]] + this.headroom(lane);
  }

  /** Returns a track's distance from its lane's first. Marks, which come last, lie on the first. */
  offset(lane: number, track: number): number {
    const { lanes, tracks } = this.view.chart;
    return tracks.role[track] === Role.marks ? 0 : (track - lanes.track[lane]) * Size.track;
  }

  /** Returns the top and bottom of a process's rows, if it has any. */
  extent(process: number): [number, number] | undefined {
    const row = this.ofSection.get(process);
    if (row === undefined) return undefined;
    const { sections, laneCount } = this.view.chart;
    for (let lane = sections[process].end; lane < laneCount; ) {
      const next = this.view.chart.processOf(lane);
      const below = this.ofSection.get(next);
      if (below !== undefined) return [this.tops[row], this.tops[below]];
      lane = sections[next].end;
    }
    return [this.tops[row], this.height];
  }

  private headroom(lane: number): number {
    return Size.pad + (this.callouts.get(lane) ?? 0) * Size.callout;
  }

  private depth(lane: number): number {
    const { lanes, tracks } = this.view.chart;
    const last = lanes.track[lane + 1] - 1;
    return last - lanes.track[lane] + (tracks.role[last] === Role.marks ? 0 : 1);
  }

  private addSection(section: number): void {
    if (this.ofSection.has(section)) return;
    this.ofSection.set(section, this.ids.length);
    this.add(~section, Size.section);
  }

  private add(id: number, height: number): void {
    this.tops.push(this.height + height);
    this.ids.push(id);
  }
}
