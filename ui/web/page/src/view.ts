import type { Chart } from "./chart";
import type { Focus, Interval } from "./data";
import { clamp } from "./format";

/** A moment on a lane. With neither an item nor a step of the open finding, it is the lane itself. */
export interface Selection {
  lane: number;
  time: number;
  item: number;
  step: number;
}

export const laneFilters = ["all", "finding", "teardown", "matches"] as const;
export type LaneFilter = (typeof laneFilters)[number];

const narrowest = 50;

/** Everything that the user can change. Whoever changes it calls changed, and the page follows in the next frame. */
export class View implements Interval {
  from = 0;
  to = 1;
  scroll = 0;
  /** A lane to bring into sight once the rows are laid out, or -1. */
  sought = -1;
  finding = -1;
  selection?: Selection;
  range?: Interval;
  query = "";
  filter: LaneFilter = "all";
  table = false;
  /** The table's page, counted from 0. */
  page = 0;
  /** Set for the frame in which the view comes from the address, and not from something that the user did. */
  restored = false;
  /** The kinds of item, and "arrows", that the legend has turned off. */
  readonly hidden = new Set<string>();
  /** The sections that are not as they began. With expanded, all begin open. */
  readonly toggled = new Set<number>();
  expanded = false;

  private readonly watchers: (() => void)[] = [];
  private pending = false;

  constructor(readonly chart: Chart) {}

  /** Calls update in every frame that follows a change. */
  onFrame(update: () => void): void {
    this.watchers.push(update);
  }

  /** Calls update in each frame in which inputs gives a new value. */
  watch(inputs: () => unknown, update: () => void): void {
    let last: string | undefined;
    this.onFrame(() => {
      const now = JSON.stringify([inputs()]);
      if (now === last) return;
      last = now;
      update();
    });
  }

  changed(): void {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      for (const update of this.watchers) update();
    });
  }

  set(changes: Partial<View>): void {
    Object.assign(this, changes);
    this.changed();
  }

  get span(): number {
    return this.to - this.from;
  }

  /** Shows a stretch of time. The view may overhang the trace, so that its end can be in the middle. */
  show(from: number, to: number): void {
    const end = Math.max(this.chart.header.end, narrowest);
    const span = clamp(to - from, narrowest, end * 1.25);
    from = clamp(from, -span / 2, end - span / 2);
    this.set({ from, to: from + span });
  }

  fit({ from, to }: Interval): void {
    const margin = Math.max((to - from) * 0.06, 100);
    this.show(from - margin, to + margin);
  }

  fitAll(): void {
    this.fit({ from: 0, to: this.chart.header.end });
  }

  pan(by: number): void {
    this.show(this.from + by, this.to + by);
  }

  zoom(factor: number, around: number): void {
    const span = clamp(this.span * factor, narrowest, Math.max(this.chart.header.end, narrowest) * 1.25);
    const from = around - ((around - this.from) / this.span) * span;
    this.show(from, from + span);
  }

  isOpen(section: number): boolean {
    return (this.expanded || !this.chart.sections[section].collapsed) !== this.toggled.has(section);
  }

  toggle(section: number): void {
    if (!this.toggled.delete(section)) this.toggled.add(section);
    this.changed();
  }

  focus(focus: Focus): void {
    this.fit(focus);
    if (focus.lane < 0) return;
    const process = this.chart.processOf(focus.lane);
    if (!this.isOpen(process)) this.toggle(process);
    this.sought = focus.lane;
  }

  openFinding(finding: number): void {
    const { focus, steps = [] } = this.chart.findings[finding];
    const step = steps.length - 1;
    const selection = step < 0 ? undefined : { lane: steps[step].lane, time: steps[step].time, item: -1, step };
    this.set({ finding, selection, range: undefined });
    this.focus(focus);
  }

  goToStep(step: number): void {
    const { lane, time } = this.chart.findings[this.finding].steps?.[step] ?? { lane: -1, time: 0 };
    this.goTo({ lane, time, item: -1, step });
  }

  /** Selects an item, and zooms in if it is too small to see. */
  goToItem(item: number): void {
    const [time, end] = [this.chart.items.start[item], this.chart.items.end[item]];
    this.hidden.delete(this.chart.kind(item));
    if (end > time && (end - time) * 200 < this.span) this.zoom(((end - time) * 20) / this.span, time);
    this.goTo({ lane: this.chart.laneOf(item), time, item, step: -1 });
  }

  goTo(selection: Selection): void {
    const place = (selection.time - this.from) / this.span;
    if (place < 0.02 || place > 0.98) this.pan((place - 0.5) * this.span);
    this.set({ selection, sought: selection.lane });
  }

  /** Returns the time that the selection covers. */
  selected(): Interval | undefined {
    const { selection, chart } = this;
    if (this.range || !selection) return this.range;
    const { item, lane, step, time } = selection;
    if (item < 0 && step < 0) return { from: chart.lanes.start[lane], to: chart.lanes.end[lane] };
    if (item >= 0 && chart.items.end[item] > chart.items.start[item]) {
      return { from: chart.items.start[item], to: chart.items.end[item] };
    }
    return { from: time - this.span / 8, to: time + this.span / 8 };
  }
}
