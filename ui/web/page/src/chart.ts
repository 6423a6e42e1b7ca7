import { type Data, type Finding, type Frame, type Gap, type Header, Role, type Section, type Tables } from "./data";

/** Returns the first index from low up to high whose value exceeds limit, or high. The values are sorted. */
export function firstAbove(values: ArrayLike<number>, limit: number, low = 0, high = values.length): number {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] > limit) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Answers questions about the lanes, tracks and items of a trace. */
export class Chart {
  readonly header: Header;
  readonly served: boolean;
  readonly strings: string[];
  readonly sections: Section[];
  readonly findings: Finding[];
  readonly gaps: Gap[];
  readonly lanes: Tables["lanes"];
  readonly tracks: Tables["tracks"];
  readonly items: Tables["items"];
  readonly notes: Tables["notes"];
  readonly stacks: Tables["stacks"];
  readonly arrows: Tables["arrows"];
  readonly laneCount: number;
  readonly itemCount: number;

  constructor({ header, tables, served }: Data) {
    this.header = header;
    this.served = served;
    this.strings = header.strings;
    this.sections = header.sections ?? [];
    this.findings = header.findings ?? [];
    this.gaps = header.gaps ?? [];
    this.lanes = tables.lanes;
    this.tracks = tables.tracks;
    this.items = tables.items;
    this.notes = tables.notes;
    this.stacks = tables.stacks;
    this.arrows = tables.arrows;
    this.laneCount = tables.lanes.start.length;
    this.itemCount = tables.items.start.length;
  }

  label(lane: number): string {
    return this.strings[this.lanes.label[lane]];
  }

  name(item: number): string {
    return this.strings[this.items.name[item]];
  }

  kind(item: number): string {
    return this.header.kinds[this.items.kind[item]];
  }

  trackOf(item: number): number {
    return firstAbove(this.tracks.item, item) - 1;
  }

  laneOf(item: number): number {
    return firstAbove(this.lanes.track, this.trackOf(item)) - 1;
  }

  /** Returns the section of the process that holds a lane. */
  processOf(lane: number): number {
    const section = this.lanes.section[lane];
    const { parent } = this.sections[section];
    return parent < 0 ? section : parent;
  }

  /** Returns a lane's track of a role, or -1. */
  track(lane: number, role: number): number {
    for (let track = this.lanes.track[lane]; track < this.lanes.track[lane + 1]; track++) {
      if (this.tracks.role[track] === role) return track;
    }
    return -1;
  }

  /** Returns the item of a track that is closest to a time and no further than reach from it, or -1. */
  itemNear(track: number, time: number, reach: number): number {
    const [low, high] = [this.tracks.item[track], this.tracks.item[track + 1]];
    const next = firstAbove(this.items.start, time, low, high);
    const before = next > low ? Math.max(0, time - this.items.end[next - 1]) : Number.NaN;
    const after = next < high ? this.items.start[next] - time : Number.NaN;
    if (before <= reach && !(after < before)) return next - 1;
    return after <= reach ? next : -1;
  }

  /** Returns the spans of a lane at a time: its state, then its phase and the calls within. */
  spansAt(lane: number, time: number): number[] {
    const spans = [];
    for (let track = this.lanes.track[lane]; track < this.lanes.track[lane + 1]; track++) {
      const item = this.tracks.role[track] === Role.marks ? -1 : this.itemNear(track, time, 0);
      if (item >= 0) spans.push(item);
    }
    return spans;
  }

  /** Returns a stack's frames, innermost first. */
  frames(stack: number): Frame[] {
    const frames = [];
    for (; stack > 0; stack = this.stacks.caller[stack]) frames.push(this.header.frames[this.stacks.frame[stack]]);
    return frames;
  }

  /** Sorts items by their start. */
  inOrder(items: number[]): number[] {
    const { start } = this.items;
    return items.sort((a, b) => start[a] - start[b]);
  }
}
