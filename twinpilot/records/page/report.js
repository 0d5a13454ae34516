"use strict";
// Text from the record only ever goes through textContent and fillText.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

const COLOURS = {
  policy: "#2f6fd0", guidance: "#0b8a8f", plan: "#7c45c9", gate: "#c9690a", backup: "#c52a3a",
  "nothing safe": "#1d2530", none: "#111", crash: "#111", finished: "#5d6877",
};
const ROLE_COLOURS = { obstacle: "#aab3c0", boundary: "#f0f2f5", marking: "#8791a0", plan: "#c9a6ff" };
const LABEL_PX = 120;
const BAND_PX = 26;
const AXIS_PX = 20;
const SAME_OBJECT_M = 20;

let frames = [];
let traces = [];
let time = 0;
let playing = false;

function element(tag, text, ...children) {
  const node = document.createElement(tag);
  node.textContent = text;
  node.append(...children);
  return node;
}

function chip(source, node = element("span", "")) {
  node.className = "chip";
  node.textContent = source;
  node.style.background = COLOURS[source];
  return node;
}

const duration = () => Math.max(frames.at(-1).t, 1e-3);
const frameIndex = () => Math.max(frames.findLastIndex((frame) => frame.t <= time + 1e-6), 0);
const mix = (from, to, share) => from.map((value, i) => value + (to[i] - value) * share);

function blankContext(canvas) {
  const ratio = window.devicePixelRatio || 1;
  canvas.width = canvas.clientWidth * ratio;
  canvas.height = canvas.clientHeight * ratio;
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  context.font = "12px system-ui, sans-serif";
  return context;
}

function stroke(context, points) {
  context.beginPath();
  points.forEach(([x, y]) => context.lineTo(x, y));
  context.stroke();
}

// Sensors give no identities, so a box glides toward the one that lies nearest in the next frame,
// once the view's own movement is allowed for.
function glide(box, role, frame, next, share) {
  const shift = [next.view[0] - frame.view[0], next.view[1] - frame.view[1]];
  let target = [box[0] + shift[0], box[1] + shift[1], ...box.slice(2)];
  let nearest = SAME_OBJECT_M;
  for (const [kind, itsRole, ...other] of next.shapes) {
    const miss = Math.hypot(other[0] - shift[0] - box[0], 3 * (other[1] - shift[1] - box[1]));
    if (kind === "box" && itsRole === role && miss < nearest) [target, nearest] = [other, miss];
  }
  return mix(box, target, share);
}

function drawLine(context, role, numbers) {
  context.strokeStyle = ROLE_COLOURS[role];
  context.lineWidth = role === "plan" ? 0.45 : 0.2;
  context.setLineDash(role === "marking" ? [4, 6] : []);
  stroke(context, numbers.flatMap((x, i) => (i % 2 ? [] : [[x, numbers[i + 1]]])));
}

function drawBox(context, colour, [x, y, yaw, length, width], outlined) {
  context.save();
  context.translate(x, y);
  context.rotate(yaw);
  context.beginPath();
  context.roundRect(-length / 2, -width / 2, length, width, width / 5);
  context.fillStyle = colour;
  context.fill();
  context.setLineDash([]);
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 0.25 });
  if (outlined) context.stroke();
  context.restore();
}

function drawWorld(index) {
  const canvas = byId("world");
  const frame = frames[index];
  const sized = frames.find((each) => each.view);
  canvas.style.display = sized ? "" : "none"; // not every domain can be drawn
  if (!sized) return;
  canvas.style.aspectRatio = `${sized.view[2]} / ${sized.view[3]}`;
  const context = blankContext(canvas);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  context.fillStyle = "#2b323c";
  context.fillRect(0, 0, width, height);
  if (!frame.view) {
    context.fillStyle = "#fff";
    return context.fillText("There is no usable state to draw.", 12, 22);
  }
  const next = frames[index + 1]?.view ? frames[index + 1] : frame;
  const share = next.t > frame.t ? (time - frame.t) / (next.t - frame.t) : 0;
  const [x, y, viewWidth] = mix(frame.view, next.view, share);
  context.translate(width / 2, height / 2);
  context.scale(width / viewWidth, -width / viewWidth);
  context.translate(-x, -y);
  for (const [kind, role, ...numbers] of [...(frame.route ?? []), ...frame.shapes]) {
    const own = role === "vehicle";
    if (kind === "line") drawLine(context, role, numbers);
    else drawBox(context, own ? COLOURS[frame.source] : ROLE_COLOURS[role],
      glide(numbers, role, frame, next, share), own);
  }
}

// A trace has one or more lines of [time, value]. One that is zero throughout has nothing to say.
function tracesOf({ frames, speeds }) {
  const line = (rows, read) => rows.filter((row) => read(row) != null).map((row) => [row.t, read(row)]);
  const undrawn = frames.some((frame) => frame.view) ? [] : frames.find((f) => f.values?.length)?.values ?? [];
  return [
    { label: "command", lines: undrawn.map((_, i) => line(frames, (frame) => frame.values?.[i])) },
    { label: "speed, m/s", lines: [line(speeds, (row) => row.speed)] },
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
    const width = Math.max(end - toX(frame.t) - 1, 1);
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

const headline = (frame) => (frame.action ? `${[frame.action, frame.setpoint].filter(Boolean).join(": ")}.` : "");

function draw() {
  const index = frameIndex();
  const frame = frames[index];
  drawWorld(index);
  drawTimeline();
  chip(frame.source, byId("source"));
  byId("clock").textContent = `${time.toFixed(1)} s`;
  byId("what").textContent = headline(frame);
  byId("why").textContent = [frame.why, ...(frame.notes ?? [])].join(" ");
  byId("figures").textContent = ["reason", "phase", "uncertainty", "risk"]
    .filter((key) => frame[key] != null).map((key) => `${key} ${frame[key]}`).join(" · ");
  for (const row of byId("events").rows) row.classList.toggle("current", row.frame === frame);
}

function seek(seconds) {
  time = Math.min(Math.max(seconds, 0), duration());
  draw();
}

function setPlaying(wanted) {
  playing = wanted;
  byId("play").textContent = playing ? "Pause" : "Play";
  if (playing && time >= duration()) seek(0);
}

function animate(now, before = now) {
  if (playing) seek(time + Math.min((now - before) / 1000, 0.1) * byId("rate").value);
  if (playing && time >= duration()) setPlaying(false);
  requestAnimationFrame((later) => animate(later, now));
}

function eventRow(frame) {
  const words = [frame.why, ...(frame.notes ?? [])].join(" ");
  const row = element("tr", "", element("td", `${frame.t.toFixed(1)} s`),
    element("td", "", chip(frame.source)), element("td", "", element("b", headline(frame)), ` ${words}`));
  row.frame = frame;
  row.onclick = () => {
    setPlaying(false);
    seek(frame.t);
    byId("player").scrollIntoView({ block: "nearest" });
  };
  return row;
}

function showEpisode(position) {
  byId("episode").value = position;
  frames = data.episodes[position].frames;
  traces = tracesOf(data.episodes[position]);
  const notable = frames.filter((frame, i) => frame.notes?.length
    || ["source", "reason", "setpoint"].some((key) => frame[key] !== frames[i - 1]?.[key]));
  byId("events").replaceChildren(...notable.map(eventRow));
  seek(0);
}

function listen() {
  const timeline = byId("timeline");
  timeline.onpointerdown = timeline.onpointermove = (event) => {
    const share = (event.offsetX - LABEL_PX) / (timeline.clientWidth - LABEL_PX - 14);
    if (event.buttons) seek(share * duration());
  };
  byId("episode").onchange = (event) => showEpisode(+event.target.value);
  byId("play").onclick = () => setPlaying(!playing);
  window.onresize = draw;
  document.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) seek((frames[frameIndex() + step] ?? frames[frameIndex()]).t);
    else if (event.key === " ") setPlaying(!playing);
    else return;
    event.preventDefault();
  };
}

function start() {
  const { name, seed, clock, started } = data.run;
  document.title = `${name} · twinpilot report`;
  byId("name").textContent = name;
  byId("run").textContent = `${started} · policy ${data.policy} · ${clock} clock · first seed ${seed}`;
  const notices = data.episodes.length ? data.notices : [...data.notices, "No tick was recorded."];
  byId("notices").append(...notices.map((text) => element("li", text)));
  byId("summary").append(...data.summary.map((cells) =>
    element("tr", "", ...cells.map((cell) => element("td", cell)))));
  byId("legend").append(...["policy", "guidance", "plan", "gate", "backup", "nothing safe"]
    .map((source) => chip(source)));
  byId("player").hidden = !data.episodes.length;
  if (!data.episodes.length) return;
  data.episodes.forEach((episode, position) => byId("episode").append(new Option(
    `Episode ${episode.index}, seed ${seed + episode.index}: ${episode.outcome}, return ${episode.return}`,
    position)));
  listen();
  showEpisode(Math.max(data.episodes.findIndex((episode) => episode.outcome === "crash"), 0));
  requestAnimationFrame(animate);
}

start();
