import type { Chart } from "../chart";
import type { Frame, Interval } from "../data";
import { button, byId, type Child, drag, element, facts, fill, swatch } from "../dom";
import { clamp, count, duration, moment } from "../format";
import { flameGraph } from "../link";
import type { Selection, View } from "../view";

const mostThreads = 50;

function column(title: Child, ...children: Child[]): HTMLElement {
  return element("section", "", element("h2", "", title), ...children);
}

function frameLine(frame: Frame): HTMLElement {
  const source = frame.file && `${frame.file.split("/").at(-1)}${frame.line ? `:${frame.line}` : ""}`;
  const where = [source, frame.module, frame.inlined && "inlined", frame.guessed && "guessed"].filter(Boolean);
  const line = element("li", frame.system ? "system" : "", element("code", "", frame.function));
  line.append(element("span", "muted", where.join(" · ")));
  line.title = [frame.function, frame.file].filter(Boolean).join("\n");
  return line;
}

/** Lists a stack, with the middle of each long run of the system's frames folded. */
function stack(chart: Chart, index: number): HTMLElement {
  const frames = chart.frames(index);
  const list = element("ol", "stack");
  for (let first = 0, end = 0; first < frames.length; first = end) {
    do end++;
    while (frames[first].system && frames[end]?.system);
    const lines = frames.slice(first, end).map(frameLine);
    if (lines.length > 4) {
      const middle = lines.slice(1, -1);
      const unfold = () => fold.replaceWith(...middle);
      const fold: HTMLElement = element("li", "system", button("gap", unfold, `… ${middle.length} system frames`));
      lines.splice(1, middle.length, fold);
    }
    list.append(...lines);
  }
  return list;
}

function flameLink(chart: Chart, label: string, time?: Interval, lanes?: [number, number]): Child {
  if (!chart.served) return false;
  return Object.assign(element("a", "flame", label), { href: flameGraph(time, lanes), target: "_blank" });
}

/** Lists what the process's other threads were doing, those in teardown first. */
function meanwhile(view: View, { lane, time }: Selection): HTMLElement {
  const { chart } = view;
  const { first, end } = chart.sections[chart.processOf(lane)];
  const others = [];
  for (let other = first; other < end; other++) {
    const alive = chart.lanes.thread[other] && chart.lanes.start[other] <= time && time <= chart.lanes.end[other];
    const spans = alive && other !== lane ? chart.spansAt(other, time) : [];
    if (spans.length > 0) others.push({ other, spans });
  }
  others.sort((a, b) => b.spans.length - a.spans.length);
  const lines = others.slice(0, mostThreads).map(({ other, spans }) => {
    const [state, item] = [spans[0], spans[spans.length - 1]];
    const doing = `${chart.name(state)}${item === state ? "" : `, in ${chart.name(item)}`}`;
    const go = () => view.goTo({ lane: other, time, item, step: -1 });
    return element(
      "li",
      "",
      button("other", go, swatch(chart.kind(state)), element("b", "", chart.label(other)), doing),
    );
  });
  return column(
    `Other threads at ${moment(time)}`,
    others.length === 0 && element("p", "muted", "No other thread was alive."),
    element("ul", "", ...lines),
    others.length > mostThreads && element("p", "muted", `and ${count(others.length - mostThreads, "other")}`),
  );
}

function origin(view: View, note: number): Child[] {
  const { chart } = view;
  const { notes } = chart;
  if (!notes.origin[note]) return [];
  const [lane, time] = [notes.lane[note], notes.time[note]];
  const who = `${chart.strings[notes.origin[note]]}${lane < 0 ? "" : ` by ${chart.label(lane)}`} at ${moment(time)}`;
  const title = lane < 0 ? who : button("link", () => view.goTo({ lane, time, item: -1, step: -1 }), who);
  return [element("h2", "", title), stack(chart, notes.originStack[note])];
}

function describeSelection(view: View, selection: Selection): Child[] {
  const { chart } = view;
  const { lane, item, time } = selection;
  const step = chart.findings[view.finding]?.steps?.[selection.step];
  const note = item >= 0 ? chart.items.note[item] : step ? 0 : chart.lanes.note[lane];
  const isThread = chart.lanes.thread[lane] === 1;
  const [from, to] = item >= 0 ? [chart.items.start[item], chart.items.end[item]] : [time, time];

  let lines = "";
  if (lane >= 0 && (item >= 0 || step)) lines += `${isThread ? "Thread" : "Lane"}\t${chart.label(lane)}\n`;
  if (to > from) lines += `Start\t${moment(from)}\nLength\t${duration(to - from)}\n`;
  else if (item >= 0 || step) lines += `Time\t${moment(time)}\n`;
  else lines += `Life\t${moment(chart.lanes.start[lane])} to ${moment(chart.lanes.end[lane])}\n`;
  const within = step && lane >= 0 ? chart.spansAt(lane, time).slice(1) : [];
  if (within.length > 0) lines += `In\t${within.map((span) => chart.name(span)).join(" › ")}\n`;

  const section = chart.sections[chart.lanes.section[lane]];
  const frames = step?.stack || chart.notes.stack[note];
  const cause = origin(view, within.length > 0 ? chart.items.note[within[within.length - 1]] : note);
  const mark = step ? element("span", "badge", String(selection.step + 1)) : item >= 0 && swatch(chart.kind(item));
  return [
    element(
      "section",
      "",
      element("h3", "", mark, step?.text ?? (item >= 0 ? chart.name(item) : chart.label(lane))),
      facts(lines + chart.strings[chart.notes.facts[note]]),
      isThread && to > from && flameLink(chart, "Flame graph of this span", { from, to }, [lane, lane + 1]),
      isThread && flameLink(chart, "Flame graph of this thread", view.range, [lane, lane + 1]),
      isThread &&
        section.end - section.first > 1 &&
        flameLink(chart, `Flame graph of ${section.label}`, view.range, [section.first, section.end]),
    ),
    (frames > 0 || cause.length > 0) &&
      element(
        "section",
        "wide",
        frames > 0 && element("h2", "", "Stack"),
        frames > 0 && stack(chart, frames),
        ...cause,
      ),
    lane >= 0 && meanwhile(view, selection),
  ];
}

function describeRange({ chart }: View, range: Interval): HTMLElement {
  return element(
    "section",
    "",
    element("h3", "", `${duration(range.to - range.from)} selected`),
    facts(`From\t${moment(range.from)}\nTo\t${moment(range.to)}`),
    flameLink(chart, "Flame graph of this time", range),
  );
}

export function mountDetails(view: View): void {
  const panel = byId("details");
  const hint = "Select a span to see its stack, who registered it and what the other threads were doing.";
  view.watch(
    () => [view.selection, view.range, view.finding],
    () => {
      const { selection, range } = view;
      const parts = [!!range && describeRange(view, range), ...(selection ? describeSelection(view, selection) : [])];
      panel.classList.toggle("empty", !range && !selection);
      fill(panel, ...parts, !range && !selection && element("p", "hint", hint));
    },
  );
  byId("splitter").addEventListener("pointerdown", (press) => {
    const height = panel.offsetHeight;
    drag(press, (event) => {
      panel.style.height = `${clamp(height + press.clientY - event.clientY, 40, innerHeight - 240)}px`;
    });
  });
}
