// Names come from the traced program. They enter the page only as text nodes, here, and through fillText.

export type Child = Node | string | false;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className = "",
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  if (className) node.className = className;
  fill(node, ...children);
  return node;
}

export function fill(node: Element, ...children: Child[]): void {
  node.replaceChildren(...children.filter((child) => child !== false));
}

export function button(className: string, action: () => void, ...children: Child[]): HTMLButtonElement {
  const node = element("button", className, ...children);
  node.addEventListener("click", action);
  return node;
}

export function byId<Type extends HTMLElement = HTMLElement>(id: string): Type {
  return document.getElementById(id) as Type;
}

export function swatch(kind: string): HTMLElement {
  const node = element("span", "swatch");
  node.style.background = `var(--${kind})`;
  return node;
}

/** Lists lines of a label, a tab and a value. */
export function facts(lines: string): HTMLElement {
  const pairs = lines.split("\n").filter(Boolean);
  const cells = pairs.flatMap((pair) => pair.split("\t").map((text, i) => element(i === 0 ? "dt" : "dd", "", text)));
  return element("dl", "", ...cells);
}

/** Follows the pointer from a press until its release. */
export function drag(press: PointerEvent, move: (event: PointerEvent) => void, release?: () => void): void {
  const done = new AbortController();
  addEventListener("pointermove", move, { signal: done.signal });
  addEventListener("pointercancel", () => done.abort(), { signal: done.signal });
  addEventListener(
    "pointerup",
    () => {
      done.abort();
      release?.();
    },
    { signal: done.signal },
  );
  (press.target as Element).setPointerCapture(press.pointerId);
}
