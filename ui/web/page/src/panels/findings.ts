import type { Finding, Step } from "../data";
import { button, byId, type Child, element, facts, fill } from "../dom";
import { count, moment } from "../format";
import type { View } from "../view";

const mostListed = 20;

function stepLine(view: View, step: Step, index: number): HTMLElement {
  const where = [moment(step.time), step.thread, step.source].filter(Boolean).join(" · ");
  const words = element("span", "", step.text, element("span", "where", where));
  const badge = element("span", "badge", String(index + 1));
  return element(
    "li",
    "",
    button("step", () => view.goToStep(index), badge, words),
  );
}

function card(view: View, finding: Finding, index: number): HTMLElement {
  const labelled = (label: string, text: string) => text !== "" && element("p", "", element("b", "", label), text);
  const several = view.chart.sections.some((section) => section.parent < 0 && section.first > 0);
  const tags = [finding.class, finding.confidence, finding.count > 1 && count(finding.count, "time")];
  const heading = button(
    "heading",
    () => view.openFinding(index),
    element("span", "tags", element("span", "severity", finding.severity), tags.filter(Boolean).join(" · ")),
    element("span", "title", finding.title),
    several && element("span", "where", finding.process),
  );
  const body = element(
    "div",
    "body",
    element("p", "", finding.summary),
    element("ol", "", ...(finding.steps ?? []).map((step, i) => stepLine(view, step, i))),
    labelled("Meanwhile: ", finding.meanwhile),
    labelled("Fix: ", finding.fix),
  );
  return element("article", `finding ${finding.severity}`, heading, body);
}

function list(title: string, entries: HTMLElement[], total: number): Child[] {
  const rest = total > entries.length && element("li", "muted", `and ${total - entries.length} more`);
  return total > 0 ? [element("h2", "", title), element("ul", "remarks", ...entries, rest)] : [];
}

export function mountFindings(view: View): void {
  const { findings, gaps, header } = view.chart;
  const cards = findings.map((finding, i) => card(view, finding, i));
  const distinct = [...new Map(gaps.map((gap) => [gap.text, gap])).values()];
  const gapLines = distinct.slice(0, mostListed).map((gap) =>
    element(
      "li",
      "",
      button("gap", () => view.fit(gap), element("span", "swatch hatched"), gap.text),
    ),
  );
  const crashes = (header.crashes ?? []).map(({ text, focus }) => {
    const link = button("crash", () => view.focus(focus), text);
    return element("li", "", link);
  });
  const notes = (header.notes ?? []).slice(0, mostListed).map((note) => element("li", "", note));
  fill(
    byId("findings"),
    ...(findings.length > 0 ? [element("h2", "", count(findings.length, "finding")), ...cards] : []),
    ...list("Failed, and ortrace did not find the cause", crashes, crashes.length),
    ...(findings.length + crashes.length === 0
      ? [element("h2", "", "No findings"), element("p", "muted", "ortrace saw no teardown bug in this run.")]
      : []),
    ...list("Not seen", gapLines, distinct.length),
    ...list("Notes", notes, header.notes?.length ?? 0),
    element("h2", "", "Trace"),
    facts(header.facts),
  );

  view.watch(
    () => [view.finding, view.selection?.step],
    () => {
      for (const [i, node] of cards.entries()) {
        node.classList.toggle("open", i === view.finding);
        node.firstElementChild?.setAttribute("aria-expanded", String(i === view.finding));
      }
      for (const [i, step] of cards[view.finding]?.querySelectorAll(".step").entries() ?? []) {
        step.setAttribute("aria-current", String(i === view.selection?.step));
      }
    },
  );
}
