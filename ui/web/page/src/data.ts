// The chart as the Go side encodes it: a length, a JSON header, then columns of numbers, each aligned to 8 bytes.
// Times are nanoseconds since the trace began. A lane or section of -1 is none, as is a string, note or stack of 0.

export interface Interval {
  from: number;
  to: number;
}

export interface Focus extends Interval {
  lane: number;
}

/** A process, or a group of lanes within one. It holds the lanes from first up to end. */
export interface Section {
  label: string;
  detail: string;
  parent: number;
  first: number;
  end: number;
  collapsed: boolean;
  ending?: { label: string; time: number; lane: number; hang: boolean };
}

export interface Frame {
  function: string;
  file?: string;
  line?: number;
  module?: string;
  system?: boolean;
  inlined?: boolean;
  guessed?: boolean;
}

export interface Step {
  time: number;
  lane: number;
  thread: string;
  text: string;
  source: string;
  stack: number;
}

export interface Finding {
  class: string;
  severity: "error" | "warning" | "note";
  confidence: string;
  count: number;
  process: string;
  title: string;
  summary: string;
  meanwhile: string;
  fix: string;
  steps?: Step[];
  lanes?: number[];
  focus: Focus;
}

export interface Gap extends Interval {
  section: number;
  text: string;
  hidesEvents: boolean;
}

export interface Header {
  command: string;
  outcome: string;
  failed: boolean;
  facts: string;
  end: number;
  teardown: Focus;
  kinds: string[];
  strings: string[];
  frames: Frame[];
  sections?: Section[];
  /** The stretches of threads that are on a critical path. */
  critical?: Focus[];
  crashes?: { text: string; focus: Focus }[];
  findings?: Finding[];
  gaps?: Gap[];
  notes?: string[];
}

type Columns<Times extends string, Numbers extends string> = Record<Times, Float64Array> & Record<Numbers, Int32Array>;

export interface Tables {
  /** A lane's tracks run from its own track up to the next lane's, and likewise a track's items. */
  lanes: Columns<"start" | "end", "section" | "thread" | "label" | "detail" | "note" | "track">;
  tracks: Columns<never, "role" | "item">;
  items: Columns<"start" | "end", "kind" | "name" | "note">;
  notes: Columns<"time", "facts" | "stack" | "origin" | "lane" | "originStack">;
  stacks: Columns<never, "frame" | "caller">;
  arrows: Columns<"start" | "end", "kind" | "from" | "to">;
}

export const Role = { bar: 0, phases: 1, calls: 2, marks: 3 } as const;
export const ArrowKind = { create: 0, join: 1, wait: 2 } as const;

export interface Data {
  header: Header;
  tables: Tables;
  /** Whether a server, and so pprof, stands behind the page. */
  served: boolean;
}

interface Column {
  table: string;
  name: string;
  wide: boolean;
  length: number;
}

export async function load(): Promise<Data> {
  const embedded = document.getElementById("data")?.textContent;
  const response = embedded ? unpack(embedded) : await fetch("data");
  if (!response.ok) throw new Error(await response.text());
  const bytes = await response.arrayBuffer();

  const size = new DataView(bytes).getUint32(0, true);
  const header: Header & { columns: Column[] } = JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, 4, size)));
  const tables: Record<string, Record<string, Float64Array | Int32Array>> = {};
  let offset = 4 + size;
  for (const { table, name, wide, length } of header.columns) {
    offset = Math.ceil(offset / 8) * 8;
    const column = wide ? new Float64Array(bytes, offset, length) : new Int32Array(bytes, offset, length);
    tables[table] = { ...tables[table], [name]: column };
    offset += column.byteLength;
  }
  return { header, tables: tables as unknown as Tables, served: !embedded };
}

function unpack(base64: string): Response {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}
