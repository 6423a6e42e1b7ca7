import type { Chart } from "./chart";

/** The items and lanes whose names, facts or stacks contain a text, in any case. */
export class Matches {
  readonly items: Uint8Array;
  /** Lanes that match by their own label, and lanes that hold a matching item. */
  readonly named: Uint8Array;
  readonly holding: Uint8Array;
  /** Each match: an item, or the complement of a lane. Lanes come first, then items in order of time. */
  readonly all: number[];

  constructor(chart: Chart, query: string) {
    const wanted = query.trim().toLowerCase();
    const has = (text = "") => text.toLowerCase().includes(wanted);
    const { lanes, tracks, items, notes, stacks } = chart;
    const strings = chart.strings.map((text) => has(text));
    const frames = chart.header.frames.map(
      (frame) => has(frame.function) || has(frame.file && `${frame.file}:${frame.line}`),
    );
    // A caller always comes before its callees.
    const inStack = new Uint8Array(stacks.frame.length);
    for (let i = 1; i < inStack.length; i++) inStack[i] = Number(frames[stacks.frame[i]]) | inStack[stacks.caller[i]];

    this.items = new Uint8Array(chart.itemCount);
    this.named = new Uint8Array(chart.laneCount);
    this.holding = new Uint8Array(chart.laneCount);
    const [foundLanes, foundItems]: number[][] = [[], []];
    for (let lane = 0; lane < chart.laneCount; lane++) {
      const section = chart.sections[lanes.section[lane]];
      const leads = section.first === lane && (has(section.label) || has(section.detail));
      if (leads || strings[lanes.label[lane]] || strings[lanes.detail[lane]]) {
        this.named[lane] = 1;
        foundLanes.push(~lane);
      }
      for (let item = tracks.item[lanes.track[lane]]; item < tracks.item[lanes.track[lane + 1]]; item++) {
        const note = items.note[item];
        if (strings[items.name[item]] || strings[notes.facts[note]] || inStack[notes.stack[note]]) {
          this.items[item] = this.holding[lane] = 1;
          foundItems.push(item);
        }
      }
    }
    this.all = foundLanes.concat(chart.inOrder(foundItems));
  }
}

let latest: { query: string; matches: Matches } | undefined;

export function search(chart: Chart, query: string): Matches | undefined {
  if (!query.trim()) return undefined;
  if (latest?.query !== query) latest = { query, matches: new Matches(chart, query) };
  return latest.matches;
}
