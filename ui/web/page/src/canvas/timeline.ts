import { byId } from "../dom";
import { clamp } from "../format";
import { Rows, Size } from "../rows";
import type { View } from "../view";
import { drawArrows } from "./arrows";
import { mountMinimap, mountRuler, ticks } from "./axis";
import { drawRows } from "./lanes";
import { type Callout, drawCritical, drawEndings, drawGaps, drawSelection, drawSteps } from "./overlay";
import { Surface } from "./surface";

/** The lanes: a canvas the size of the window, which stays put while an empty element of their height scrolls. */
export class Timeline {
  readonly surface = new Surface(byId("lanes"));
  readonly scroller = byId("scroller");
  rows!: Rows;
  callouts: Callout[] = [];

  constructor(readonly view: View) {
    const { scroller } = this;
    view.watch(
      () => [view.finding, view.selection?.lane, view.filter, view.query, view.expanded, [...view.toggled]],
      () => {
        this.rows = new Rows(view);
        byId("extent").style.height = `${this.rows.height}px`;
      },
    );
    view.onFrame(() => view.table || this.draw());
    const width = () => (view.table ? byId("stage") : scroller).clientWidth;
    mountMinimap(view, width);
    mountRuler(view, width);
    scroller.addEventListener("scroll", () => view.table || view.set({ scroll: Math.round(scroller.scrollTop) }));
    new ResizeObserver(() => view.changed()).observe(byId("stage"));
  }

  private draw(): void {
    const { view, surface, rows, scroller } = this;
    this.settleScroll();
    surface.begin(scroller.clientWidth, scroller.clientHeight, view, "page");
    for (const time of ticks(view, surface.width).times) {
      surface.box("grid", Math.round(surface.x(time)), 0, 1, surface.height);
    }
    surface.box("line", Size.gutter - 1, 0, 1, surface.height);
    drawRows(surface, view, rows);
    const { context } = surface;
    context.save();
    context.beginPath();
    context.rect(Size.gutter, 0, surface.width, surface.height);
    context.clip();
    drawGaps(surface, view, rows);
    drawCritical(surface, view, rows);
    drawSelection(surface, view, rows);
    drawEndings(surface, view, rows);
    drawArrows(surface, view, rows);
    this.callouts = drawSteps(surface, view, rows);
    context.restore();
  }

  private settleScroll(): void {
    const { view, rows, scroller } = this;
    const height = scroller.clientHeight;
    const row = rows.ofLane[view.sought] ?? -1;
    if (row >= 0 && (rows.tops[row] < view.scroll || rows.tops[row + 1] > view.scroll + height)) {
      // The process's heading stays in sight where the two fit together.
      const heading = rows.extent(view.chart.processOf(view.sought))?.[0] ?? 0;
      view.scroll = rows.tops[row + 1] - heading <= height ? heading : rows.tops[row] - height / 3;
    }
    view.sought = -1;
    view.scroll = Math.round(clamp(view.scroll, 0, rows.height - height));
    if (Math.round(scroller.scrollTop) !== view.scroll) scroller.scrollTop = view.scroll;
  }
}
