// The player: the present moment, its words, and the episode's table of events.

const EVENTS_A_PAGE = 25;

let playing = false;
let events = [];

const headline = (frame) => (frame.action ? `${[frame.action, frame.setpoint].filter(Boolean).join(": ")}.` : "");
const remarks = (frame) => [frame.why, ...(frame.notes ?? [])].join(" ");

function draw() {
  const index = frameIndex();
  const frame = frames[index];
  drawWorld(index);
  drawTimeline();
  drawProgress();
  chip(frame.source, byId("source"));
  Object.assign(byId("clock"), { textContent: seconds(time), href: linkTo(episode.index, time) });
  byId("what").textContent = headline(frame);
  byId("why").textContent = remarks(frame);
  const faults = episode.faults.filter(([, from, until]) => from <= time && time < until);
  byId("figures").textContent = [
    ...["reason", "phase"].filter((key) => frame[key]).map((key) => `${key} ${frame[key]}`),
    ...faults.map(([name]) => `injected: ${name}`),
  ].join(" · ");
  markEvent(Math.max(lastAt(events, time), 0));
}

function seek(wanted) {
  time = clamp(wanted, 0, duration());
  draw();
}

// The address follows what the user chose, so that it can be shared.
function pauseAt(wanted) {
  seek(wanted);
  setPlaying(false);
}

function setPlaying(wanted) {
  playing = wanted;
  byId("play").textContent = playing ? "Pause" : "Play";
  if (playing && time >= duration()) seek(0);
  if (!playing) history.replaceState(null, "", linkTo(episode.index, time));
}

function animate(now, before = now) {
  if (playing) seek(time + Math.min((now - before) / 1000, 0.1) * byId("rate").value);
  if (playing && time >= duration()) setPlaying(false);
  requestAnimationFrame((later) => animate(later, now));
}

function goTo(index, t) {
  if (index !== episode?.index) showEpisode(index);
  pauseAt(t);
}

function showMoment(t) {
  pauseAt(t);
  byId("player").scrollIntoView({ block: "nearest" });
}

function eventRow(frame) {
  const row = element("tr", "", element("td", seconds(frame.t)),
    element("td", "", chip(frame.source)), element("td", "", element("b", headline(frame)), ` ${remarks(frame)}`));
  return Object.assign(row, { frame, onclick: () => showMoment(frame.t) });
}

function showEventPage(at) {
  byId("events").replaceChildren(...paged(events, at, EVENTS_A_PAGE, byId("event-pages"), showEventPage).map(eventRow));
}

function markEvent(at) {
  if (![...byId("events").rows].some((row) => row.frame === events[at])) showEventPage(at);
  for (const row of byId("events").rows) row.classList.toggle("current", row.frame === events[at]);
}

function showEpisode(index) {
  loadEpisode(data.episodes.findIndex((each) => each.index === index));
  byId("episode").value = index;
  time = 0;
  events = frames.filter((frame, i) => frame.notes?.length
    || ["source", "reason", "setpoint"].some((key) => frame[key] !== frames[i - 1]?.[key]));
  const sources = new Set(frames.map((frame) => frame.source));
  byId("legend").replaceChildren(...Object.keys(COLOURS).filter((each) => sources.has(each))
    .map((source) => element("span", "", swatch(COLOURS[source]), source)));
  prepareWorld();
  prepareProgress();
  prepareTimeline();
  zoom(1);
  if (byId("order").value === "episode") listIncidents();
}
