import type { Interval } from "../data";
import { clamp } from "../format";
import { Size } from "../rows";

const family = 'system-ui, "Segoe UI", "Liberation Sans", sans-serif';
export const Font = { plain: `11.5px ${family}`, label: `12.5px ${family}`, bold: `600 12.5px ${family}` } as const;

const colours = new Map<string, string>();
const widths = new Map<string, Map<string, number>>();

/** Returns one of the style sheet's colours in the current theme. */
export function colour(name: string): string {
  let value = colours.get(name);
  if (value === undefined) {
    value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
    colours.set(name, value);
  }
  return value;
}

export function forgetColours(): void {
  colours.clear();
}

/** A canvas with a gutter on the left and time running across the rest. */
export class Surface {
  readonly context: CanvasRenderingContext2D;
  width = 0;
  height = 0;
  private from = 0;
  private scale = 1;
  private font = "";

  constructor(readonly canvas: HTMLCanvasElement) {
    this.context = canvas.getContext("2d", { alpha: false }) as CanvasRenderingContext2D;
  }

  /** Starts a frame. */
  begin(width: number, height: number, time: Interval, background: string): void {
    const { canvas, context } = this;
    const [across, down] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
    if (canvas.width !== across || canvas.height !== down) {
      Object.assign(canvas, { width: across, height: down });
      Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    }
    this.width = width;
    this.height = height;
    this.from = time.from;
    this.scale = Math.max(1, width - Size.gutter) / (time.to - time.from);
    this.font = "";
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.textBaseline = "middle";
    this.box(background, 0, 0, width, height);
  }

  x(time: number): number {
    return Size.gutter + (time - this.from) * this.scale;
  }

  /** Is like x, but stays at the edge for a time that is out of sight. */
  edge(time: number): number {
    return clamp(this.x(time), Size.gutter, this.width);
  }

  time(x: number): number {
    return this.from + (x - Size.gutter) / this.scale;
  }

  box(name: string, x: number, y: number, width: number, height: number): void {
    this.context.fillStyle = colour(name);
    this.context.fillRect(x, y, width, height);
  }

  pill(name: string, x: number, y: number, width: number, height: number): void {
    this.context.fillStyle = colour(name);
    this.context.beginPath();
    this.context.roundRect(x, y, width, height, height / 2);
    this.context.fill();
  }

  /** Draws a triangle around a point, with its tip towards an angle. */
  triangle(name: string, x: number, y: number, angle: number, radius = 4.5): void {
    const { context } = this;
    context.fillStyle = colour(name);
    context.beginPath();
    for (const turn of [0, 2.2, -2.2]) {
      context.lineTo(x + radius * Math.cos(angle + turn), y + radius * Math.sin(angle + turn));
    }
    context.fill();
  }

  measure(text: string, font: string = Font.plain): number {
    const known = widths.get(font) ?? new Map<string, number>();
    let width = known.get(text);
    if (width === undefined) {
      if (known.size > 5000) known.clear();
      this.use(font);
      width = this.context.measureText(text).width;
      widths.set(font, known.set(text, width));
    }
    return width;
  }

  /** Draws as much of a text as fits in room, and returns the width that it took. */
  text(text: string, name: string, x: number, y: number, room = Infinity, font: string = Font.plain): number {
    let width = this.measure(text, font);
    for (let keep = text.length; width > room; width = this.measure(text, font)) {
      keep = Math.floor((keep * room) / width) - 1;
      if (keep < 3) return 0;
      text = `${text.slice(0, keep)}…`;
    }
    this.use(font);
    this.context.fillStyle = colour(name);
    this.context.fillText(text, x, y + 0.5);
    return width;
  }

  private use(font: string): void {
    if (font !== this.font) this.context.font = this.font = font;
  }
}
