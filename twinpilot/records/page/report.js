// The player: its controls, its words, and the table of events.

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

const rolesDrawn = () => new Set(data.episodes.flatMap((each) => [
  each.backdrop, ...each.plans.map((plan) => plan.shapes), ...each.frames.flatMap((f) => [f.shapes, f.goal]),
].flatMap((shapes) => shapes ?? []).map(([, role]) => role)));

function keyEntry([role, name]) {
  const swatch = element("i", "");
  swatch.style.borderColor = ROLE_COLOURS[role];
  return element("span", "", swatch, name);
}

function showEpisode(position) {
  byId("episode").value = position;
  episode = data.episodes[position];
  frames = episode.frames;
  traces = tracesOf(episode);
  byId("chart").hidden = !episode.backdrop;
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
  byId("follow").onchange = draw;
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
  const used = new Set(data.episodes.flatMap((each) => each.frames.map((frame) => frame.source)));
  const rare = ["guidance", "plan", "subgoal", "manoeuvre"].filter((source) => used.has(source));
  byId("legend").append(...["policy", ...rare, "gate", "backup", "nothing safe"].map((each) => chip(each)));
  const drawn = rolesDrawn();
  byId("key").append(...Object.entries(ROLE_NAMES).filter(([role]) => drawn.has(role)).map(keyEntry));
  byId("player").hidden = !data.episodes.length;
  if (!data.episodes.length) return;
  data.episodes.forEach((each, position) => byId("episode").append(new Option(
    `Episode ${each.index}, seed ${seed + each.index}: ${each.reason || each.outcome}, return ${each.return}`,
    position)));
  listen();
  const crash = data.episodes.findIndex((each) => each.outcome === "crash");
  const failure = data.episodes.findIndex((each) => each.outcome === "finished" && !each.success);
  showEpisode([crash, failure, 0].find((position) => position >= 0));
  requestAnimationFrame(animate);
}

start();
