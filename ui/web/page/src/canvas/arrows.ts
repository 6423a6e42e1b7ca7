import { ArrowKind } from "../data";
import { clamp } from "../format";
import { type Rows, Size } from "../rows";
import type { View } from "../view";
import { colour, type Surface } from "./surface";

/** More arrows than this would hide the lanes, so only waits and the selected lane's are then drawn. */
const crowd = 120;

export function drawArrows(surface: Surface, view: View, rows: Rows): void {
  if (view.hidden.has("arrows")) return;
  const { arrows } = view.chart;
  const [first, last] = [rows.at(view.scroll), rows.at(view.scroll + surface.height)];
  const inSight = (row: number) => row >= first && row <= last;
  const [urgent, others]: number[][] = [[], []];
  for (let i = 0; i < arrows.kind.length; i++) {
    if (arrows.end[i] < view.from || arrows.start[i] > view.to) continue;
    const from = rows.ofLane[arrows.from[i]];
    const to = rows.ofLane[arrows.to[i]];
    if (from < 0 || to < 0 || !(inSight(from) || inSight(to))) continue;
    const chosen = arrows.from[i] === view.selection?.lane || arrows.to[i] === view.selection?.lane;
    const list = arrows.kind[i] === ArrowKind.wait || (chosen && inSight(from) && inSight(to)) ? urgent : others;
    if (list.length <= crowd) list.push(i);
  }

  const { context } = surface;
  const middle = (lane: number) => clamp(rows.barTop(lane) - view.scroll + Size.track / 2, -30, surface.height + 30);
  let waits = 0;
  for (const i of others.length > crowd ? urgent : others.concat(urgent)) {
    const wait = arrows.kind[i] === ArrowKind.wait;
    const down = Math.sign(middle(arrows.to[i]) - middle(arrows.from[i])) || 1;
    const [y0, y1] = [middle(arrows.from[i]) + down * 8, middle(arrows.to[i]) - down * 13];
    let [x0, x1] = [surface.x(arrows.start[i]), surface.x(arrows.end[i])];
    if (wait) {
      // A wait lasts, so its arrow stands anywhere within it that is in sight.
      const [left, right] = [surface.edge(arrows.start[i]), surface.edge(arrows.end[i])];
      x0 = x1 = Math.max(left + Math.min(8, (right - left) / 2), right - 22 - (waits++ % 6) * 18);
    }
    const name = wait ? "fault" : "arrow";
    context.strokeStyle = colour(name);
    context.lineWidth = wait ? 2 : 1;
    context.setLineDash(arrows.kind[i] === ArrowKind.join ? [4, 3] : []);
    context.beginPath();
    context.moveTo(x0, y0);
    context.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1);
    context.stroke();
    surface.triangle(name, x1, y1, (down * Math.PI) / 2, wait ? 6 : 4);
  }
  context.setLineDash([]);
}
