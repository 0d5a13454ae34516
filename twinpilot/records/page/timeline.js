// Who was in control, and the traces beneath, over time.

const LABEL_PX = 120;
const BAND_PX = 26;
const AXIS_PX = 20;

// A trace has one or more lines of [time, value]. One that is zero throughout has nothing to say.
function tracesOf({ frames, speeds }) {
  const line = (rows, read) => rows.filter((row) => read(row) != null).map((row) => [row.t, read(row)]);
  const gauges = Object.keys(frames.find((frame) => frame.gauges)?.gauges ?? {});
  const undrawn = frames.find((f) => f.values?.length)?.values ?? [];
  return [
    { label: "command", lines: undrawn.map((_, i) => line(frames, (frame) => frame.values?.[i])) },
    { label: "speed, m/s", lines: [speeds.filter(([, speed]) => speed != null)] },
    ...gauges.map((label) => ({ label, lines: [line(frames, (frame) => frame.gauges?.[label])] })),
    { label: "uncertainty", lines: [line(frames, (f) => f.uncertainty)], trigger: data.uncertainty_trigger },
    { label: "risk", lines: [line(frames, (frame) => frame.risk)] },
  ].filter((trace) => trace.lines.flat().some(([, value]) => value !== 0));
}

function drawTrace(context, { label, lines, trigger }, toX, top, height) {
  const values = lines.flat().map(([, value]) => value).concat(trigger ?? []);
  const high = values.reduce((a, b) => Math.max(a, b));
  const low = values.reduce((a, b) => Math.min(a, b));
  const toY = (value) => top + height - 9 - ((value - low) / (high - low || 1)) * (height - 18);
  context.fillStyle = "#f4f5f7";
  context.fillRect(toX(0), top + 2, toX(duration()) - toX(0), height - 4);
  context.fillStyle = "#5d6877";
  context.fillText(label, 0, top + height / 2 + 4);
  context.textAlign = "right";
  for (const value of [low, high]) context.fillText(+value.toPrecision(2), LABEL_PX - 6, toY(value) + 4);
  context.textAlign = "left";
  context.strokeStyle = "#1d2530";
  for (const line of lines) stroke(context, line.map(([t, value]) => [toX(t), toY(value)]));
  if (trigger != null) {
    context.strokeStyle = COLOURS.plan;
    context.setLineDash([3, 4]);
    stroke(context, [[toX(0), toY(trigger)], [toX(duration()), toY(trigger)]]);
    context.setLineDash([]);
  }
}

function drawTimeline() {
  const canvas = byId("timeline");
  const context = blankContext(canvas);
  const toX = (t) => LABEL_PX + (t / duration()) * (canvas.clientWidth - LABEL_PX - 14);
  const bottom = canvas.clientHeight - AXIS_PX;
  context.fillStyle = "#5d6877";
  context.fillText("in control", 0, BAND_PX / 2 + 4);
  const stride = [1, 2, 5, 10, 30, 60, 300, 1800].find((s) => toX(s) - toX(0) > 60) ?? 3600;
  for (let t = 0; t <= duration(); t += stride) context.fillText(`${t} s`, toX(t) - 12, bottom + 15);
  frames.forEach((frame, i) => {
    const end = frames[i + 1] ? toX(frames[i + 1].t) : toX(frame.t) + 6;
    const span = end - toX(frame.t);
    const width = span > 8 ? span - 1 : span + 0.5; // a gap between ticks, if there is room for one
    context.fillStyle = COLOURS[frame.source];
    context.fillRect(toX(frame.t), 0, width, BAND_PX - 2);
    context.fillStyle = COLOURS["nothing safe"];
    if (frame.reason === "nothing_safe") context.fillRect(toX(frame.t), BAND_PX - 10, width, 8);
  });
  const height = (bottom - BAND_PX) / traces.length;
  traces.forEach((trace, i) => drawTrace(context, trace, toX, BAND_PX + i * height, height));
  context.fillStyle = "#111";
  context.fillRect(toX(time) - 1, 0, 2, bottom);
}
