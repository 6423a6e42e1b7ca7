function unitOf(ns: number): [number, string] {
  if (ns >= 1e9) return [1e9, "s"];
  if (ns >= 1e6) return [1e6, "ms"];
  return ns >= 1e3 ? [1e3, "µs"] : [1, "ns"];
}

/** Spells a length of time to three figures. */
export function duration(ns: number): string {
  const [scale, unit] = unitOf(ns);
  return `${Number((ns / scale).toPrecision(3))} ${unit}`;
}

/** Spells a point in time with enough digits to tell it from one that is a step away. */
export function moment(ns: number, step = 1000): string {
  const [scale, unit] = unitOf(Math.max(ns, 1e6));
  return `${(ns / scale).toFixed(Math.max(0, Math.ceil(Math.log10(scale / step))))} ${unit}`;
}

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}

/** Cuts a C++ or Rust call down to its last name, which says more than its first namespace. */
export function brief(name: string): string {
  let bare = name.split(" on ")[0];
  for (let longer = ""; longer !== bare; bare = bare.replace(/<[^<>]*>/g, "")) longer = bare;
  return bare.split("(")[0].split("::").at(-1) || name;
}
