import { forgetColours } from "../canvas/surface";
import { button, byId, element, fill, swatch } from "../dom";
import { flameGraph, fragment } from "../link";
import { search } from "../search";
import type { LaneFilter, View } from "../view";

function mountSearch(view: View): void {
  const { chart } = view;
  const input = byId<HTMLInputElement>("search");
  let current = -1;
  const report = () => {
    const total = search(chart, view.query)?.all.length;
    const place = current < 0 ? "" : `${current + 1} of `;
    fill(byId("found"), total !== undefined && (total === 0 ? "no match" : `${place}${total}${place ? "" : " found"}`));
  };
  input.addEventListener("input", () => {
    current = -1;
    view.set({ query: input.value });
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      current = -1;
      view.set({ query: "" });
      byId("scroller").focus();
    }
    const all = search(chart, view.query)?.all ?? [];
    if (event.key !== "Enter" || all.length === 0) return;
    current = (event.shiftKey ? Math.max(0, current) - 1 + all.length : current + 1) % all.length;
    const match = all[current];
    if (match >= 0) view.goToItem(match);
    else view.goTo({ lane: ~match, time: chart.lanes.start[~match], item: -1, step: -1 });
    report();
  });
  view.watch(
    () => view.query,
    () => {
      if (input.value !== view.query) input.value = view.query;
      report();
    },
  );
}

function mountLegend(view: View): void {
  const { header, items, arrows, gaps } = view.chart;
  const used = new Uint8Array(header.kinds.length);
  for (let item = 0; item < items.kind.length; item++) used[items.kind[item]] = 1;
  const kinds = [...header.kinds.filter((_, kind) => used[kind]), ...(arrows.kind.length > 0 ? ["arrows"] : [])];
  const chips = kinds.map((kind) => {
    const toggle = () => {
      if (!view.hidden.delete(kind)) view.hidden.add(kind);
      view.changed();
    };
    const chip = button("chip", toggle, kind === "arrows" ? "↓ " : swatch(kind), kind);
    chip.title = kind === "arrows" ? "Solid: created. Dashed: joined. Red: waits for." : `Show or hide ${kind}`;
    return chip;
  });
  fill(byId("legend"), ...chips, gaps.length > 0 && element("span", "", element("span", "swatch hatched"), "not seen"));
  view.watch(
    () => [...view.hidden],
    () => {
      for (const [i, chip] of chips.entries()) chip.setAttribute("aria-pressed", String(!view.hidden.has(kinds[i])));
    },
  );
}

/** A server's port differs from run to run, and with it the storage but not the cookies. A file has no cookies. */
function themeChoice(served: boolean): { get(): string | undefined; set(theme: string): void } {
  const key = "ortrace-theme";
  return {
    get() {
      try {
        return (served ? document.cookie.match(`${key}=(\\w+)`)?.[1] : localStorage.getItem(key)) ?? undefined;
      } catch {
        return undefined; // A sandboxed page, as CI servers show artifacts in, has neither.
      }
    },
    set(theme) {
      // biome-ignore lint/suspicious/noDocumentCookie: the cookie store is missing outside secure contexts.
      if (served) document.cookie = `${key}=${theme}; path=/; max-age=31536000; samesite=lax`;
      else localStorage.setItem(key, theme);
    },
  };
}

function mountTheme(view: View): void {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  const apply = (dark: boolean) => {
    dataset.theme = dark ? "dark" : "light";
    forgetColours();
    view.changed();
  };
  const choice = themeChoice(view.chart.served);
  const follow = () => apply(choice.get() ? choice.get() === "dark" : system.matches);
  follow();
  system.addEventListener("change", follow);
  byId("theme").addEventListener("click", () => {
    apply(dataset.theme !== "dark");
    choice.set(dataset.theme ?? "");
  });
}

function mountCopy(view: View): void {
  const copy = byId("copy");
  const label = copy.textContent;
  copy.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(new URL(fragment(view), location.href).href);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Copy the address bar";
    }
    setTimeout(() => fill(copy, label ?? ""), 2000);
  });
}

export function mountToolbar(view: View): void {
  const { header, lanes, served } = view.chart;
  document.title = `${header.command} · ortrace`;
  fill(byId("command"), header.command);
  byId("command").title = header.command;
  fill(byId("outcome"), header.outcome);
  byId("outcome").classList.toggle("failed", header.failed);

  const onClick = (id: string, action: () => void) => byId(id).addEventListener("click", action);
  onClick("whole", () => view.fitAll());
  onClick("teardown", () => view.focus(header.teardown));
  onClick("as-timeline", () => view.set({ table: false }));
  onClick("as-table", () => view.set({ table: true }));
  onClick("expand", () => {
    view.toggled.clear();
    view.set({ expanded: !view.expanded });
  });
  const filter = byId<HTMLSelectElement>("filter");
  filter.addEventListener("change", () => {
    view.toggled.clear();
    view.set({ filter: filter.value as LaneFilter, expanded: filter.value !== "all" });
  });
  const flame = byId<HTMLAnchorElement>("flame");
  flame.hidden = !served;

  view.watch(
    () => [view.table, view.filter, view.expanded, view.range, view.selection],
    () => {
      const { selection, table } = view;
      byId("scroller").hidden = table;
      byId("table").hidden = !table;
      byId("as-timeline").setAttribute("aria-pressed", String(!table));
      byId("as-table").setAttribute("aria-pressed", String(table));
      byId("expand").setAttribute("aria-pressed", String(view.expanded));
      filter.value = view.filter;
      const thread = selection && selection.item < 0 && selection.step < 0 && lanes.thread[selection.lane];
      flame.href = flameGraph(view.range, thread ? [selection.lane, selection.lane + 1] : undefined);
      fill(flame, thread || view.range ? "Flame graph of selection" : "Flame graph");
    },
  );
  mountSearch(view);
  mountLegend(view);
  mountTheme(view);
  mountCopy(view);
}
