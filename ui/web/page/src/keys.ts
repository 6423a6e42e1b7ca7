import type { Timeline } from "./canvas/timeline";
import { byId } from "./dom";

/** The keys that move the view, by position as in Perfetto: each gives a zoom and a pan. */
const moves: Record<string, [number, number]> = { KeyW: [-1, 0], KeyS: [1, 0], KeyA: [0, -1], KeyD: [0, 1] };

/** Selects the neighbour of the selection on its track. */
function stepAcross({ view }: Timeline, by: number): void {
  const { chart, selection } = view;
  if (!selection || selection.lane < 0) return;
  const track = selection.item < 0 ? chart.lanes.track[selection.lane] : chart.trackOf(selection.item);
  const item = selection.item < 0 ? chart.itemNear(track, selection.time, Infinity) : selection.item + by;
  if (item >= chart.tracks.item[track] && item < chart.tracks.item[track + 1]) view.goToItem(item);
}

/** Selects the closest item on the next track above or below. */
function stepDown({ view, rows }: Timeline, by: number): void {
  const { chart, selection } = view;
  const time = selection?.time ?? view.from + view.span / 2;
  let track = -1;
  if (selection && selection.lane >= 0) {
    track = selection.item < 0 ? chart.lanes.track[selection.lane] : chart.trackOf(selection.item);
  }
  for (track += by; track >= 0 && track < chart.tracks.role.length; track += by) {
    const item = chart.itemNear(track, time, Infinity);
    if (item < 0 || rows.ofLane[chart.laneOf(item)] < 0) continue;
    const within = Math.max(chart.items.start[item], Math.min(time, chart.items.end[item]));
    view.goTo({ lane: chart.laneOf(item), time: within, item, step: -1 });
    return;
  }
}

export function mountKeys(timeline: Timeline, pointer: () => number | undefined): void {
  const { view } = timeline;
  const held = new Set<string>();
  let last: number | undefined;

  const move = (code: string, seconds: number) => {
    const [zoom, pan] = moves[code];
    const chosen = view.selection?.time ?? Number.NaN;
    const centre = chosen >= view.from && chosen <= view.to ? chosen : view.from + view.span / 2;
    view.zoom(Math.exp(zoom * seconds * 4), pointer() ?? centre);
    view.pan(pan * seconds * view.span);
  };
  const glide = (now: number) => {
    for (const code of held) move(code, Math.min(0.1, Math.max(0, now - (last ?? now)) / 1000));
    last = held.size > 0 ? now : undefined;
    if (held.size > 0) requestAnimationFrame(glide);
  };

  const anywhere: Record<string, () => void> = {
    f: () => view.fit(view.selected() ?? view),
    t: () => view.focus(view.chart.header.teardown),
    "0": () => view.fitAll(),
    e: () => byId("expand").click(),
    "/": () => byId("search").focus(),
    "?": () => byId("help").togglePopover(),
    Escape: () => view.set({ selection: undefined, range: undefined, query: "" }),
  };
  const onLanes: Record<string, () => void> = {
    ArrowLeft: () => stepAcross(timeline, -1),
    ArrowRight: () => stepAcross(timeline, 1),
    ArrowUp: () => stepDown(timeline, -1),
    ArrowDown: () => stepDown(timeline, 1),
  };

  addEventListener("keydown", (event) => {
    const target = event.target as Element;
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
    if (event.key === "Escape" && byId("help").matches(":popover-open")) return;
    if (event.code in moves) {
      if (held.has(event.code)) return;
      // A tap that ends before the next frame still moves.
      move(event.code, 0.06);
      held.add(event.code);
      if (last === undefined) glide(performance.now());
      return;
    }
    const action = anywhere[event.key] ?? (target.matches("body, #scroller") && !view.table && onLanes[event.key]);
    if (!action) return;
    event.preventDefault();
    action();
  });
  addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());
}
