// Who was in control, the incidents, and the traces beneath, over time.

const LABEL_PX = 112;
const MARGIN_PX = 6;
const BAND_PX = 18;
const TRACE_PX = 36;
const AXIS_PX = 20;
const MOST_FAULT_ROWS = 24;
const LEAST_SPAN_FRAMES = 20;

let rows = [];
let span = { from: 0, length: 1 }; // the part of the episode that is shown
const backing = document.createElement("canvas"); // all but the cursor and its figures
let backed = "";
let plotPx = 1;

const toX = (t) => LABEL_PX + ((t - span.from) / span.length) * plotPx;
const toTime = (x) => span.from + ((x - LABEL_PX) / plotPx) * span.length;
const figure = (value) => `${+value.toPrecision(3)}`;
const inSpan = (items, timeOf) =>
  items.slice(Math.max(lastAt(items, span.from, timeOf), 0), lastAt(items, span.from + span.length, timeOf) + 2);

// A trace has one or more lines of [time, value], with null where there was none.
function tracesOf() {
  const line = (read) => frames.map((frame) => [frame.t, read(frame) ?? null]);
  const gauges = Object.keys(frames.find((frame) => frame.gauges)?.gauges ?? {});
  const undrawn = frames.find((frame) => frame.values?.length)?.values ?? [];
  const moved = episode.speeds.some(([, speed]) => speed);
  return [
    { label: "command", lines: undrawn.map((_, i) => line((frame) => frame.values?.[i])) },
    { label: "speed, m/s", lines: moved ? [episode.speeds] : [] },
    ...gauges.map((label) => ({ label, lines: [line((f) => (f.held ? null : f.gauges?.[label]))] })),
    { label: "uncertainty", lines: [line((f) => f.uncertainty)], colour: COLOURS.plan, limit: data.uncertainty_trigger },
    { label: "envelope's risk", lines: [line((f) => f.risk)], colour: COLOURS.backup },
    { label: "predicted risk", lines: [line((f) => f.probability)], colour: COLOURS.veto },
    { label: data.realtime ? "latency, ms" : "compute time, ms", lines: [line((f) => f.latency)],
      colour: COLOURS.link, limit: data.deadline_ms },
  ].filter((trace) => trace.lines.some((points) => points.some(([, value]) => value != null)));
}

function prepareTimeline() {
  const marks = data.incidents.filter((each) => each.episode === episode.index && each.kind !== "injected fault");
  rows = [
    { label: "in control", height: BAND_PX + 4, paint: paintControl },
    ...(marks.length ? [{ label: "incidents", height: BAND_PX, paint: paintMarks, marks: marks.reverse() }] : []),
    ...[...new Set(episode.faults.map(([name]) => name))].slice(0, MOST_FAULT_ROWS).map((label) => ({
      label, height: BAND_PX, paint: paintMarks,
      marks: episode.faults.filter(([name]) => name === label).map(([, t, until]) => ({ kind: "injected fault", t, until })),
    })),
    ...tracesOf().map((trace) => ({ ...trace, height: TRACE_PX, paint: paintTrace })),
  ];
  byId("timeline").style.height = `${rows.reduce((sum, row) => sum + row.height, AXIS_PX)}px`;
  span = { from: 0, length: duration() };
  backed = "";
}

function zoom(factor) {
  const least = duration() * Math.min(LEAST_SPAN_FRAMES / frames.length, 1);
  const length = clamp(span.length * factor, least, duration());
  span = { from: clamp(time - length / 2, 0, duration() - length), length };
  byId("zoom-in").disabled = length <= least;
  byId("zoom-out").disabled = length >= duration();
}

function paintControl(context, row, top) {
  const all = inSpan(frames);
  const roomy = plotPx / all.length > 8; // for a gap between ticks
  const shown = all.filter((frame, i) => roomy || frame.source !== all[i - 1]?.source || i === all.length - 1);
  shown.forEach((frame, i) => {
    const width = shown[i + 1] ? toX(shown[i + 1].t) - toX(frame.t) : MARGIN_PX;
    context.fillStyle = COLOURS[frame.source];
    context.fillRect(toX(frame.t), top, roomy && width > 2 ? width - 1 : width + 0.5, row.height - 3);
  });
}

function paintMarks(context, { marks, height }, top) {
  for (const { kind, t, until } of marks) {
    // An incident lasts through its last tick, and a fault to the instant that it ends.
    const end = kind === "injected fault" ? until : frames[lastAt(frames, until) + 1]?.t ?? until;
    const [from, to] = [t, end].map((each) => toX(clamp(each, 0, duration())));
    context.fillStyle = kind === "injected fault" ? `${COLOURS[kind]}80` : COLOURS[kind];
    context.fillRect(from, top + 2, Math.max(to - from, 4), height - 5);
  }
}

// Each column of pixels is drawn from its least to its greatest value, so that no spike is lost.
function strokeLine(context, points, toY) {
  context.beginPath();
  let column = null;
  const finish = () => column && [column.low, column.high, column.last].forEach((v) => context.lineTo(column.x, toY(v)));
  for (const [t, value] of points) {
    const x = Math.round(toX(t));
    if (value != null && x === column?.x) {
      Object.assign(column, { low: Math.min(column.low, value), high: Math.max(column.high, value), last: value });
      continue;
    }
    finish();
    if (value != null && !column) context.moveTo(x - 1, toY(value)); // a lone value shows as a dot
    column = value == null ? null : { x, low: value, high: value, last: value };
  }
  finish();
  context.stroke();
}

function paintTrace(context, { lines, limit, colour = INK, height }, top) {
  const shown = lines.map((points) => inSpan(points, ([t]) => t));
  const values = shown.flatMap((points) => points.map(([, value]) => value ?? 0));
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const peak = values.reduce((a, b) => Math.max(a, b), 0);
  const limited = limit != null && limit <= 4 * peak; // one that is far off would flatten the line
  const high = limited ? Math.max(peak, limit) : peak;
  const toY = (value) => top + height - 6 - ((value - low) / (high - low || 1)) * (height - 10);
  context.fillStyle = "#f4f5f7";
  context.fillRect(LABEL_PX, top + 1, plotPx + MARGIN_PX, height - 3);
  Object.assign(context, { strokeStyle: colour, lineWidth: 1.3, lineJoin: "round", lineCap: "round" });
  for (const points of shown) strokeLine(context, points, toY);
  if (limited) {
    Object.assign(context, { strokeStyle: QUIET, lineWidth: 0.8 });
    context.setLineDash([3, 4]);
    stroke(context, [[LABEL_PX, toY(limit)], [LABEL_PX + plotPx, toY(limit)]]);
  }
  return `max ${figure(peak)}`;
}

function paintAxis(context, top) {
  const stride = roundUp((span.length / plotPx) * 70);
  context.textAlign = "center";
  for (let i = Math.ceil(span.from / stride); toX(i * stride) < LABEL_PX + plotPx - 14; i++) {
    context.fillRect(toX(i * stride), top - 2, 1, 4);
    context.fillText(`${+(i * stride).toPrecision(8)} s`, toX(i * stride), top + 14);
  }
}

function paintBacking({ clientWidth, clientHeight }) {
  plotPx = clientWidth - LABEL_PX - MARGIN_PX;
  const context = blankContext(backing, clientWidth, clientHeight);
  let top = 0;
  for (const row of rows) {
    context.save();
    context.beginPath();
    context.rect(LABEL_PX, top, clientWidth, row.height);
    context.clip();
    const range = row.paint(context, row, top);
    context.restore();
    Object.assign(context, { fillStyle: QUIET, font: "11px system-ui, sans-serif", textAlign: "left" });
    context.fillText(row.label, 0, top + 13, LABEL_PX - 6);
    Object.assign(context, { font: "10px system-ui, sans-serif", textAlign: "right" });
    if (range) context.fillText(range, LABEL_PX - 6, top + 28, LABEL_PX / 2);
    top += row.height;
  }
  if (plotPx > 0) paintAxis(context, top);
}

function drawTimeline() {
  const canvas = byId("timeline");
  if (time < span.from || time > span.from + span.length) zoom(1);
  const wanted = `${span.from} ${span.length} ${canvas.clientWidth} ${window.devicePixelRatio}`;
  if (backed !== wanted) paintBacking(canvas);
  backed = wanted;
  const context = blankContext(canvas);
  context.drawImage(backing, 0, 0, canvas.clientWidth, canvas.clientHeight);
  context.font = "bold 12px system-ui, sans-serif";
  let top = 0;
  for (const { lines, colour = INK, height } of rows) {
    context.fillStyle = colour;
    const value = lines?.[0][lastAt(lines[0], time, ([t]) => t)]?.[1];
    if (lines?.length === 1) context.fillText(value == null ? "–" : figure(value), 0, top + 28, LABEL_PX / 2 - 8);
    top += height;
  }
  context.fillStyle = INK;
  context.fillRect(toX(time) - 0.75, 0, 1.5, top);
}
