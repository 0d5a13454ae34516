// The world from above. An episode with a backdrop is also shown whole, with its path and plans.

const GROUND = "#2b323c";
const ROLE_COLOURS = {
  obstacle: "#aab3c0", passable: "#aab3c044", boundary: "#f0f2f5", marking: "#8791a0",
  forbidden: "#ff6b7d", sensed: "#ffd84d", goal: "#4fdc7b", plan: "#c9a6ff", rejected: "#ff8f6b",
  mover: "#45e3ff", bystander: "#45e3ff",
};
const ROLE_NAMES = {
  sensed: "sensed", goal: "goal", plan: "plan", rejected: "rejected", forbidden: "out of bounds",
  passable: "open above or below", mover: "moving, and its next second", bystander: "may move",
};
const PATH_PX = 4;
const [BARB_PX, BARB_RAD] = [7, 2.6]; // of an arrow's head
const SAME_OBJECT_M = 20;
const WHOLE_MARGIN_M = 2.5;
const PATH_FRAMES = 2000; // on each side of the present
const EARLIER_PLANS = 30;

let pixelM = 1; // the size of a pixel in the picture being drawn
let places = []; // the vehicle's, in each frame
let usualView = null;
let extent = null; // of the path, the goals and the named places: its middle and size, in x and in y

const pairs = (numbers) => numbers.flatMap((x, i) => (i % 2 ? [] : [[x, numbers[i + 1]]]));
const placeOf = (frame) => frame.shapes?.find(([, role]) => role === "vehicle")?.slice(2, 4);

function keyMark(role) {
  const mark = swatch(ROLE_COLOURS[role]);
  if (role === "mover" || role === "bystander") mark.style.borderRadius = "50%";
  if (role === "bystander") mark.style.boxShadow = `inset 0 0 0 1.5px ${ROLE_COLOURS[role]}, inset 0 0 0 5px ${GROUND}`;
  return mark;
}

function prepareWorld() {
  places = frames.map(placeOf);
  usualView = frames.find((frame) => frame.view)?.view;
  const goals = frames.map((frame) => frame.goal?.[0]?.slice(2, 4));
  const points = [...places, ...goals, ...episode.labels.map((label) => label.slice(2))].filter(Boolean);
  extent = [0, 1].map((axis) => {
    const low = points.reduce((least, point) => Math.min(least, point[axis]), Infinity);
    const high = points.reduce((most, point) => Math.max(most, point[axis]), -Infinity);
    return [(low + high) / 2, high - low + 2 * WHOLE_MARGIN_M];
  });
  const drawn = new Set();
  const lists = [episode.backdrop, ...[...episode.plans, ...episode.limits].map((each) => each.shapes)];
  for (const shapes of lists.concat(frames.flatMap((frame) => [frame.shapes, frame.goal, frame.route]))) {
    for (const [, role] of shapes ?? []) drawn.add(role);
  }
  byId("key").replaceChildren(...Object.entries(ROLE_NAMES).filter(([role]) => drawn.has(role))
    .map(([role, name]) => element("span", "", keyMark(role), name)));
  byId("following").hidden = !(usualView && episode.backdrop);
  byId("world").hidden = !usualView; // not every domain can be drawn
  if (usualView) byId("world").style.aspectRatio = `${usualView[2]} / ${usualView[3]}`;
}

// Sensors give no identities, so a body glides toward the one that lies nearest in the next frame,
// once its velocity or else the view's movement is allowed for. A track goes on at its velocity.
function glide([kind, role, ...body], frame, next, share) {
  if (kind === "track") {
    const [[x, y, vx, vy, radius], seconds] = [body, share * (next.t - frame.t)];
    return [kind, role, x + vx * seconds, y + vy * seconds, vx, vy, radius];
  }
  if (kind !== "box" && kind !== "disc") return [kind, role, ...body];
  const expected = (other) => [0, 1].map((axis) => body[axis] + (body.length > 5
    ? (body[5 + axis] + other[5 + axis]) / 2 * (next.t - frame.t)
    : next.view[axis] - frame.view[axis]));
  const [cos, sin] = body.length > 5 ? [Math.cos(body[2]), Math.sin(body[2])] : [1, 0];
  let target = [...expected(body), ...body.slice(2)];
  let nearest = SAME_OBJECT_M;
  for (const [itsKind, itsRole, ...other] of next.shapes) {
    const [x, y] = expected(other).map((place, axis) => other[axis] - place);
    const miss = Math.hypot(x * cos + y * sin, 3 * (y * cos - x * sin));
    if (itsKind === kind && itsRole === role && miss < nearest) [target, nearest] = [other, miss];
  }
  target[2] -= 2 * Math.PI * Math.round((target[2] - body[2]) / (2 * Math.PI));
  return [kind, role, ...mix(body, target, share)];
}

function drawLine(context, role, numbers) {
  const dashes = { marking: [4, 6], rejected: [5 * pixelM, 4 * pixelM] };
  context.lineWidth = (role === "plan" ? 3 : 1.4) * pixelM;
  context.setLineDash(dashes[role] ?? []);
  stroke(context, pairs(numbers));
}

function drawArea(context, role, numbers) {
  drawLine(context, role, numbers);
  context.globalAlpha *= 0.25;
  context.fill();
}

function drawFan(context, role, [x, y, first, last, ...lengths]) {
  const step = (last - first) / Math.max(lengths.length - 1, 1);
  const hits = lengths.flatMap((length, i) =>
    (length ? [[x + length * Math.cos(first + i * step), y + length * Math.sin(first + i * step)]] : []));
  for (const hit of hits) context.fillRect(hit[0] - 1.5 * pixelM, hit[1] - 1.5 * pixelM, 3 * pixelM, 3 * pixelM);
  context.globalAlpha *= 0.1;
  context.lineWidth = pixelM;
  for (const hit of hits) stroke(context, [[x, y], hit]);
}

function drawBody(context, role, [x, y, yaw, length, width], round) {
  context.translate(x, y);
  context.rotate(yaw);
  context.beginPath();
  // A backdrop's boxes may be the cells of a wall, which rounded corners would break up.
  if (round) context.ellipse(0, 0, Math.abs(length) / 2, Math.abs(width) / 2, 0, 0, 2 * Math.PI);
  else context.roundRect(-length / 2, -width / 2, length, width, episode.backdrop ? 0 : Math.abs(width) / 5);
  context.lineWidth = (role === "obstacle" ? 0.5 : 1.7) * pixelM;
  if (role === "vehicle") context.strokeStyle = "#fff";
  if (role !== "goal") context.fill();
  context.stroke();
  if (role === "vehicle" && episode.backdrop) stroke(context, [[0, 0], [length / 2, 0]]);
}

// A mover is a disc with an arrow of one second's way, and a bystander is a ring.
function drawTrack(context, role, [x, y, vx, vy, radius]) {
  context.lineWidth = (role === "mover" ? 2 : 1.2) * pixelM;
  context.beginPath();
  context.arc(x, y, Math.abs(radius), 0, 2 * Math.PI);
  if (role === "bystander") return context.stroke();
  context.fill();
  const [tip, bearing] = [[x + vx, y + vy], Math.atan2(vy, vx)];
  const length = Math.min(BARB_PX * pixelM, Math.hypot(vx, vy) / 2);
  const barb = (turn) => [tip[0] + length * Math.cos(bearing + turn), tip[1] + length * Math.sin(bearing + turn)];
  stroke(context, [[x, y], tip]);
  stroke(context, [barb(BARB_RAD), tip, barb(-BARB_RAD)]);
}

const PAINTERS = {
  line: drawLine, area: drawArea, fan: drawFan, box: drawBody, track: drawTrack,
  disc: (context, role, numbers) => drawBody(context, role, numbers, true),
};

function drawShapes(context, shapes, alpha = 1, ownColour = null) {
  for (const [kind, role, ...numbers] of shapes ?? []) {
    context.save();
    context.globalAlpha = alpha;
    context.fillStyle = context.strokeStyle = ROLE_COLOURS[role] ?? ownColour;
    PAINTERS[kind](context, role, numbers);
    context.restore();
  }
}

// Earlier plans are faint, but for what was turned down last.
function drawPlans(context) {
  const last = lastAt(episode.plans, time);
  if (last < 0) return;
  for (const plan of episode.plans.slice(Math.max(last - EARLIER_PLANS, 0), last)) drawShapes(context, plan.shapes, 0.12);
  drawShapes(context, episode.plans[last].shapes.filter(([, role]) => role === "rejected"));
}

function drawPath(context, index) {
  context.save();
  Object.assign(context, { lineCap: "round", lineJoin: "round" });
  const last = Math.min(index + PATH_FRAMES, frames.length - 1);
  for (let from = Math.max(index - PATH_FRAMES, 0), to = from + 1; from < last; from = to++) {
    while (to < last && to !== index && frames[to].source === frames[from].source) to++;
    context.strokeStyle = COLOURS[frames[from].source];
    context.lineWidth = (from < index ? PATH_PX : PATH_PX / 2) * pixelM;
    stroke(context, places.slice(from, to + 1).filter(Boolean));
  }
  context.restore();
}

function drawLabels(context, toPixels) {
  Object.assign(context, { textAlign: "center", strokeStyle: GROUND, lineWidth: 4, lineJoin: "round" });
  for (const [name, usualRole, ...place] of episode.labels) {
    const role = limitsNow().avoid.includes(name) ? "forbidden" : usualRole === "goal" && usualRole;
    if (!role) continue;
    const [x, y] = toPixels(place);
    const above = role === "goal" ? y - 20 : y + 4;
    context.fillStyle = ROLE_COLOURS[role];
    context.strokeText(name, x, above, 200);
    context.fillText(name, x, above, 200);
  }
}

function drawScale(context, height) {
  const metres = roundUp(40 * pixelM);
  Object.assign(context, { textAlign: "left", fillStyle: ROLE_COLOURS.boundary });
  context.fillRect(10, height - 10, metres / pixelM, 1.5);
  context.fillText(`${metres} m`, 15 + metres / pixelM, height - 5);
}

function drawBanner(context, text) {
  context.fillStyle = `${GROUND}99`;
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  Object.assign(context, { fillStyle: "#fff", textAlign: "left", font: "bold 12px system-ui, sans-serif" });
  context.fillText(text, 10, 18, context.canvas.clientWidth - 20);
}

function wholeView() {
  const [[x, across], [y, up]] = extent;
  return [x, y, Math.max(across, usualView[2]), Math.max(up, usualView[3])];
}

function drawWorld(index) {
  if (!usualView) return;
  const [canvas, frame] = [byId("world"), frames[index]];
  const context = blankContext(canvas);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  context.fillStyle = GROUND;
  context.fillRect(0, 0, width, height);
  if (!frame.view) return drawBanner(context, "There is no usable state to draw.");
  const next = frames[index + 1]?.view && !frame.held ? frames[index + 1] : frame;
  const share = next.t > frame.t ? (time - frame.t) / (next.t - frame.t) : 0;
  const whole = episode.backdrop && !byId("follow").checked;
  const [x, y, across, up] = whole ? wholeView() : mix(frame.view, next.view, share);
  pixelM = Math.max(across / width, up / height);
  context.save();
  context.translate(width / 2, height / 2);
  context.scale(1 / pixelM, -1 / pixelM);
  context.translate(-x, -y);
  drawShapes(context, episode.backdrop);
  drawShapes(context, limitsNow().shapes);
  drawPlans(context);
  drawShapes(context, frame.route);
  drawShapes(context, frame.goal);
  if (episode.backdrop) drawPath(context, index);
  drawShapes(context, frame.shapes.map((shape) => glide(shape, frame, next, share)), 1, COLOURS[frame.source]);
  context.restore();
  drawLabels(context, ([itsX, itsY]) => [width / 2 + (itsX - x) / pixelM, height / 2 - (itsY - y) / pixelM]);
  drawScale(context, height);
  if (frame.held) drawBanner(context, "No usable state. This is the last good one.");
}
