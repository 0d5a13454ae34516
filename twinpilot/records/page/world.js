// The world from above. An episode with a backdrop is also shown whole, with its path and plans.

const GROUND = "#2b323c";
const ROLE_COLOURS = {
  obstacle: "#aab3c0", passable: "#aab3c044", boundary: "#f0f2f5", marking: "#8791a0",
  forbidden: "#ff6b7d", sensed: "#ffd84d", goal: "#4fdc7b", plan: "#c9a6ff", rejected: "#ff8f6b",
};
const ROLE_NAMES = {
  sensed: "sensed", goal: "goal", plan: "plan", rejected: "rejected", forbidden: "out of bounds",
  passable: "open above or below",
};
const PATH_PX = 4;
const SAME_OBJECT_M = 20;
const WHOLE_MARGIN_M = 2.5;

let pixelM = 1; // the size of a pixel in the picture being drawn

const pairs = (numbers) => numbers.flatMap((x, i) => (i % 2 ? [] : [[x, numbers[i + 1]]]));
const placeOf = (frame) => frame.shapes?.find(([, role]) => role === "vehicle")?.slice(2, 4);

// Sensors give no identities, so a body glides toward the one that lies nearest in the next frame,
// once the view's own movement is allowed for.
function glide([kind, role, ...body], frame, next, share) {
  if (kind !== "box" && kind !== "disc") return [kind, role, ...body];
  const shift = [next.view[0] - frame.view[0], next.view[1] - frame.view[1]];
  let target = [body[0] + shift[0], body[1] + shift[1], ...body.slice(2)];
  let nearest = SAME_OBJECT_M;
  for (const [itsKind, itsRole, ...other] of next.shapes) {
    const miss = Math.hypot(other[0] - shift[0] - body[0], 3 * (other[1] - shift[1] - body[1]));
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
  if (round) context.ellipse(0, 0, length / 2, width / 2, 0, 0, 2 * Math.PI);
  else context.roundRect(-length / 2, -width / 2, length, width, episode.backdrop ? 0 : width / 5);
  context.lineWidth = (role === "obstacle" ? 0.5 : 1.7) * pixelM;
  if (role === "vehicle") context.strokeStyle = "#fff";
  if (role !== "goal") context.fill();
  context.stroke();
  if (role === "vehicle" && episode.backdrop) stroke(context, [[0, 0], [length / 2, 0]]);
}

const PAINTERS = {
  line: drawLine, area: drawArea, fan: drawFan, box: drawBody,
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

// Every plan so far is faint, but for what was turned down last.
function drawPlans(context) {
  const arrived = episode.plans.filter((plan) => plan.t <= time + 1e-6);
  for (const plan of arrived.slice(0, -1)) drawShapes(context, plan.shapes, 0.12);
  drawShapes(context, arrived.at(-1)?.shapes.filter(([, role]) => role === "rejected"));
}

function drawPath(context, index) {
  const places = frames.map(placeOf);
  context.save();
  Object.assign(context, { lineWidth: PATH_PX * pixelM, lineCap: "round" });
  frames.forEach((frame, i) => {
    if (!places[i] || !places[i + 1]) return;
    context.strokeStyle = COLOURS[frame.source];
    context.lineWidth = (i < index ? PATH_PX : PATH_PX / 2) * pixelM;
    stroke(context, [places[i], places[i + 1]]);
  });
  context.restore();
}

// The view that holds the path and the goals, in the proportions of `sized`.
function wholeView([, , width, height]) {
  const places = frames.flatMap((frame) => [placeOf(frame), frame.goal?.[0]?.slice(2, 4)]).filter(Boolean);
  const [[x, across], [y, up]] = [0, 1].map((axis) => {
    const low = places.reduce((least, place) => Math.min(least, place[axis]), Infinity);
    const high = places.reduce((most, place) => Math.max(most, place[axis]), -Infinity);
    return [(low + high) / 2, high - low + 2 * WHOLE_MARGIN_M];
  });
  const scale = Math.max(across / width, up / height, 1);
  return [x, y, width * scale, height * scale];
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
  context.fillStyle = GROUND;
  context.fillRect(0, 0, width, height);
  if (!frame.view) {
    context.fillStyle = "#fff";
    return context.fillText("There is no usable state to draw.", 12, 22);
  }
  const next = frames[index + 1]?.view ? frames[index + 1] : frame;
  const share = next.t > frame.t ? (time - frame.t) / (next.t - frame.t) : 0;
  const whole = episode.backdrop && !byId("follow").checked;
  const [x, y, viewWidth] = whole ? wholeView(sized.view) : mix(frame.view, next.view, share);
  pixelM = viewWidth / width;
  context.translate(width / 2, height / 2);
  context.scale(1 / pixelM, -1 / pixelM);
  context.translate(-x, -y);
  drawShapes(context, episode.backdrop);
  drawPlans(context);
  drawShapes(context, frame.route);
  drawShapes(context, frame.goal);
  if (episode.backdrop) drawPath(context, index);
  drawShapes(context, frame.shapes.map((shape) => glide(shape, frame, next, share)), 1, COLOURS[frame.source]);
}
