// A mission's progress: the present leg with its limits, the photos, and the table of its news.

const NEWS_A_PAGE = 10;
const NO_LIMITS = { text: "", avoid: [], shapes: [] };

const legNow = () => episode.legs[lastAt(episode.legs, time)];
const limitsNow = () => episode.limits[legNow()?.limits] ?? NO_LIMITS;

let markedNews = null;

function newsRow(news) {
  const row = element("tr", "", element("td", seconds(news.t)), element("td", "", element(news.routine ? "span" : "b", news.text)));
  return Object.assign(row, { news, onclick: () => showMoment(news.t) });
}

function photoLink({ t, text, photo }) {
  const image = Object.assign(element("img", ""), { src: photo, alt: text });
  const link = Object.assign(element("a", "", image, quiet(seconds(t))), { href: linkTo(episode.index, t) });
  link.onclick = () => showMoment(t);
  return link;
}

function showNewsPage(at) {
  byId("news").replaceChildren(...paged(episode.news, at, NEWS_A_PAGE, byId("news-pages"), showNewsPage).map(newsRow));
  for (const row of byId("news").rows) row.classList.toggle("current", row.news === markedNews);
}

function prepareProgress() {
  byId("mission").hidden = !episode.news.length;
  byId("mission-title").textContent = episode.legs.length ? "The mission" : "Instructions";
  byId("leg").hidden = !episode.legs.length;
  byId("photos").replaceChildren(...episode.news.filter((each) => each.photo).map(photoLink));
}

function drawProgress() {
  byId("stage").textContent = legNow()?.text ? `${legNow().text}.` : "";
  byId("limits").textContent = limitsNow().text;
  const at = Math.max(lastAt(episode.news, time), 0);
  if (episode.news[at] === markedNews) return;
  markedNews = episode.news[at];
  showNewsPage(at);
}
