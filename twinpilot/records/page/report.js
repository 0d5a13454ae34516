// The page's header, its address, and its controls.

const REALTIME_LATENCY = "Latency runs on the gate's clock, from its receipt of a state until it takes up the answer.";
const STEPPED_LATENCY = "The stepped clock has no latency. Compute time is the wall time between logging a state and its command.";

const step = (by) => pauseAt((frames[frameIndex() + by] ?? frames[frameIndex()]).t);
const zoomBy = (factor) => () => {
  zoom(factor);
  draw();
};
const KEYS = new Map([
  ["n", () => stepIncident(1)], ["p", () => stepIncident(-1)], [" ", () => setPlaying(!playing)],
  ["arrowleft", () => step(-1)], ["arrowright", () => step(1)], ["+", zoomBy(1 / 3)], ["=", zoomBy(1 / 3)], ["-", zoomBy(3)],
]);

function onKey(event) {
  const action = KEYS.get(event.key.toLowerCase());
  const pressesControl = event.key === " " && event.target.matches?.("button, select, input");
  if (!action || pressesControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

// Gives whether the address names a moment of this record.
function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const [index, t] = [parseInt(asked.get("episode"), 10), parseFloat(asked.get("t")) || 0];
  if (!data.episodes.some((each) => each.index === index)) return false;
  goTo(index, t);
  choose(listed.find((each) => each.episode === index && each.t === t) ?? null);
  return true;
}

function listen() {
  const timeline = byId("timeline");
  timeline.onpointerdown = timeline.onpointermove = (event) => {
    if (event.buttons) seek(clamp(toTime(event.offsetX), span.from, span.from + span.length));
  };
  timeline.onpointerup = () => setPlaying(false);
  byId("episode").onchange = (event) => goTo(+event.target.value, 0);
  byId("follow").onchange = draw;
  byId("play").onclick = KEYS.get(" ");
  byId("zoom-in").onclick = KEYS.get("+");
  byId("zoom-out").onclick = KEYS.get("-");
  window.onresize = draw;
  window.onhashchange = followAddress;
  document.onkeydown = onKey;
}

function shadowWords() {
  const shadows = data.episodes.filter((each) => each.shadow).length;
  if (!shadows) return "";
  const which = shadows === data.episodes.length ? "Shadow run" : `Shadow mode in ${shadows} of ${data.episodes.length} episodes`;
  return `${which}: the commands shown were never sent to the vehicle.`;
}

function showHeader() {
  const { name, seed, clock, started, policy } = data.run;
  document.title = `${name} · twinpilot report`;
  byId("name").textContent = name;
  const count = data.episodes.length;
  const episodes = `${count} episode${count === 1 ? "" : "s"}`;
  byId("run").textContent = `${started} · ${episodes} · policy ${policy} · ${clock} clock · first seed ${seed}`;
  Object.assign(byId("shadow"), { textContent: shadowWords(), hidden: !shadowWords() });
  byId("notices").append(...data.notices.map((text) => element("li", text)));
}

function episodeOption(each) {
  const mode = each.shadow ? "shadow" : `seed ${data.run.seed + each.index}`;
  const score = each.return ? `, return ${each.return}` : "";
  return new Option(`Episode ${each.index}, ${mode}: ${each.reason || each.outcome}${score}`, each.index);
}

function start() {
  showHeader();
  for (const cells of data.summary) byId("summary").append(element("tr", "", ...cells.map((cell) => element("td", cell))));
  startIncidents();
  byId("player").hidden = byId("mission").hidden = byId("log").hidden = !data.episodes.length;
  if (!data.episodes.length) return;
  byId("latency").textContent = data.realtime ? REALTIME_LATENCY : STEPPED_LATENCY;
  for (const each of data.episodes) byId("episode").append(episodeOption(each));
  listen();
  if (!followAddress()) {
    const gravest = listed.find((each) => each.episode != null);
    choose(gravest ?? null);
    goTo(gravest?.episode ?? data.episodes[0].index, gravest?.t ?? 0);
  }
  requestAnimationFrame(animate);
}

start();
