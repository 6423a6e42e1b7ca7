// The view lives in the address's fragment, which works for a file on disk as well as for a server.

import type { Interval } from "./data";
import { laneFilters, type View } from "./view";

function interval({ from, to }: Interval): string {
  return `${Math.round(from)}_${Math.round(to)}`;
}

export function fragment(view: View): string {
  const { selection: s, range } = view;
  const fields = {
    time: interval(view),
    y: view.scroll > 0 && Math.round(view.scroll),
    finding: view.finding >= 0 && view.finding + 1,
    select: s && [s.lane, Math.round(s.time), s.item, s.step].join("_"),
    range: range && interval(range),
    search: view.query,
    lanes: view.filter !== "all" && view.filter,
    hide: [...view.hidden].join("_"),
    expand: view.expanded && 1,
    toggle: [...view.toggled].join("_"),
    table: view.table && view.page + 1,
  };
  const given = Object.entries(fields).filter(([, value]) => value);
  return `#${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

/** Restores the view from the address and reports whether it held one. What does not fit this trace is ignored. */
export function restore(view: View): boolean {
  const { chart } = view;
  const fields = new URLSearchParams(location.hash.slice(1));
  const words = (key: string) => fields.get(key)?.split("_") ?? [];
  const numbers = (key: string) => words(key).map(Number).filter(Number.isInteger);
  const [from, to] = numbers("time");
  if (!(from < to)) return false;
  view.show(from, to);

  const finding = chart.findings[numbers("finding")[0] - 1];
  const [lane, time, item, step] = numbers("select");
  const exists = step >= 0 ? finding?.steps?.[step]?.lane === lane : step < 0 && lane >= 0 && lane < chart.laneCount;
  const [since, until] = numbers("range");
  view.set({
    scroll: numbers("y")[0] ?? 0,
    finding: chart.findings.indexOf(finding),
    selection: exists && item < chart.itemCount ? { lane, time, item, step } : undefined,
    range: since < until ? { from: since, to: until } : undefined,
    query: fields.get("search") ?? "",
    filter: laneFilters.find((filter) => filter === fields.get("lanes")) ?? "all",
    expanded: fields.has("expand"),
    table: fields.has("table"),
    page: Math.max(0, (numbers("table")[0] ?? 1) - 1),
    restored: true,
  });
  view.hidden.clear();
  for (const kind of words("hide")) view.hidden.add(kind);
  view.toggled.clear();
  for (const section of numbers("toggle")) view.toggled.add(section);
  return true;
}

/** Names the fields in which two fragments differ. */
function difference(a: string, b: string): string {
  const [before, after] = [a, b].map((text) => new URLSearchParams(text.slice(1)));
  const keys = new Set([...before.keys(), ...after.keys()]);
  return [...keys].filter((key) => before.get(key) !== after.get(key)).join();
}

/** Gives each step its own entry in the history. Typing a word, or one stretch of zooming or scrolling, is one step. */
export function keepInAddress(view: View): void {
  let timer = 0;
  let latest = { fields: "", at: 0 };
  const record = () => {
    const fields = difference(location.hash, fragment(view));
    if (!fields) return;
    const goesOn = fields === latest.fields && /^(time|y|search)$/.test(fields) && performance.now() - latest.at < 1000;
    history[goesOn ? "replaceState" : "pushState"](null, "", fragment(view));
    latest = { fields, at: performance.now() };
  };
  let shown = "";
  view.onFrame(() => {
    const now = fragment(view);
    if (!shown || view.restored) {
      clearTimeout(timer);
      latest.fields = "";
      // This also drops the token, which the cookie has by now.
      history.replaceState(null, "", location.pathname + now);
    } else if (now !== shown) {
      // Browsers limit how often the address may change, so it waits for the view to come to rest.
      clearTimeout(timer);
      timer = setTimeout(record, 150);
    }
    shown = now;
    view.restored = false;
  });
  addEventListener("hashchange", () => restore(view));
}

/** Returns the address of pprof's flame graph for a stretch of time and the lanes from first up to end. */
export function flameGraph(time?: Interval, lanes?: [first: number, end: number]): string {
  if (!time && !lanes) return "pprof/flamegraph";
  const when = time ? `${Math.max(0, Math.floor(time.from))}-${Math.max(1, Math.ceil(time.to))}` : "all";
  return `pprof/time/${when}/lanes/${lanes ? lanes.join("-") : "all"}/flamegraph`;
}
