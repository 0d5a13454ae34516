// The list of incidents. Each is a link to its moment.

const INCIDENTS_A_PAGE = 100;
const MOST_FRAMES_ROUND_AN_INCIDENT = 1200; // the timeline zooms in so far

const wantedKinds = new Set(); // none stands for all
let listed = [];
let current = null;

function whereAndWhen({ episode: index, t, until, count }) {
  if (index == null) return ["outside any episode", count > 1 && `×${count}`].filter(Boolean).join(" · ");
  const when = t < 0 ? `${seconds(-t)} before` : until > t ? `${t.toFixed(2)}–${seconds(until)}` : seconds(t);
  return [`episode ${index}`, when, count > 1 && `×${count}`].filter(Boolean).join(" · ");
}

function incidentRow(incident) {
  const heading = Object.assign(element("div", "", chip(incident.kind), quiet(whereAndWhen(incident))), { className: "row" });
  const text = incident.risk ? `${incident.text} Risk ${incident.count > 1 ? "up to " : ""}${incident.risk}.` : incident.text;
  const link = Object.assign(element("a", "", heading, element("p", text)), { incident });
  if (incident.episode != null) {
    link.href = linkTo(incident.episode, incident.t);
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      visit(incident);
    };
  }
  return element("li", "", link);
}

function showIncidentPage(at) {
  const page = paged(listed, at, INCIDENTS_A_PAGE, byId("incident-pages"), showIncidentPage);
  byId("incidents").replaceChildren(...page.map(incidentRow));
  byId("incidents").scrollTop = 0;
  byId("calm").hidden = listed.length > 0;
  markCurrent();
}

const incidentLinks = () => [...byId("incidents").querySelectorAll("a")];

function markCurrent() {
  const list = byId("incidents");
  for (const link of incidentLinks()) {
    link.ariaCurrent = link.incident === current ? "true" : null;
    if (link.incident !== current) continue;
    list.scrollTop = clamp(list.scrollTop, link.offsetTop + link.offsetHeight - list.clientHeight, link.offsetTop);
  }
}

function listIncidents() {
  const order = byId("order").value;
  listed = data.incidents.filter((each) => (!wantedKinds.size || wantedKinds.has(each.kind))
    && (order !== "episode" || each.episode === episode?.index));
  if (order !== "gravity") listed.sort((a, b) => (a.episode ?? -1) - (b.episode ?? -1) || a.t - b.t);
  showIncidentPage(Math.max(listed.indexOf(current), 0));
}

function choose(incident) {
  current = incident;
  if (incidentLinks().some((link) => link.incident === incident)) markCurrent();
  else showIncidentPage(Math.max(listed.indexOf(incident), 0));
}

function visit(incident) {
  choose(incident);
  if (incident.episode == null) return;
  goTo(incident.episode, incident.t);
  const shown = (frames.length * span.length) / duration();
  if (shown > MOST_FRAMES_ROUND_AN_INCIDENT) zoomBy(MOST_FRAMES_ROUND_AN_INCIDENT / shown)();
  if (byId("player").getBoundingClientRect().top > window.innerHeight / 2) byId("player").scrollIntoView();
}

function stepIncident(by) {
  if (listed.length) visit(listed[clamp(listed.indexOf(current) + by, 0, listed.length - 1)]);
}

function kindButton(kind, count) {
  const button = Object.assign(element("button", "", swatch(COLOURS[kind]), kind, element("b", count)), { value: kind });
  button.ariaPressed = "false";
  button.onclick = () => {
    if (!wantedKinds.delete(kind)) wantedKinds.add(kind);
    button.ariaPressed = `${wantedKinds.has(kind)}`;
    listIncidents();
  };
  return button;
}

function startIncidents() {
  const counts = data.kinds.map((kind) => [kind, data.incidents.filter((each) => each.kind === kind).length]);
  byId("kinds").append(...counts.filter(([, count]) => count).map(([kind, count]) => kindButton(kind, count)));
  byId("order").hidden = !data.incidents.length;
  byId("order").onchange = listIncidents;
  listIncidents();
}
