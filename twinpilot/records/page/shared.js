"use strict";
// Text from the record only ever goes through textContent and fillText.

const [dataElement, ...episodeElements] = document.querySelectorAll('script[type="application/json"]');
const data = JSON.parse(dataElement.textContent);
const byId = (id) => document.getElementById(id);

const INK = "#1d2530";
const QUIET = "#5d6877";
// Of the sources of commands, and of the kinds of incident.
const COLOURS = {
  policy: "#2f6fd0", guidance: "#0b8a8f", plan: "#7c45c9", subgoal: "#9256e0", manoeuvre: "#2a8f45",
  external: "#2f6fd0", gate: "#c9690a", backup: "#c52a3a", none: "#8b94a1", finished: QUIET,
  crash: "#8c0f1f", takeover: "#a3166b", failure: "#8a4b2a", "nothing safe": INK, "missed deadline": "#d0431b",
  link: "#0f7490", planner: "#54489e", veto: "#b5379a", override: "#c9690a", "injected fault": "#8a7400",
  "dropped plan": "#7c45c9", "rejected plan": "#8468ad", "refused mission": "#4d6b8f", "mode change": QUIET,
  warning: "#a8580a", repair: "#1f7a5c", branch: "#56702a",
};

let episode = null;
let frames = [];
let time = 0;

// A frame is stored as what changed since the one before it.
function loadEpisode(position) {
  episode = JSON.parse(episodeElements[position].textContent);
  let before = {};
  frames = episode.frames.map((changes) => (before = { ...before, ...changes }));
}

function element(tag, text, ...children) {
  const node = document.createElement(tag);
  node.textContent = text;
  node.append(...children);
  return node;
}

const quiet = (text) => Object.assign(element("span", text), { className: "quiet" });

function chip(name, node = element("span", "")) {
  node.className = "chip";
  node.textContent = name;
  node.style.background = COLOURS[name];
  return node;
}

function swatch(colour) {
  const node = Object.assign(element("i", ""), { className: "swatch" });
  node.style.background = colour;
  return node;
}

// Long lists are shown a page at a time. Gives the items of the page that holds item `at`.
function paged(items, at, size, controls, turnTo) {
  const first = at - (at % size);
  const last = Math.min(first + size, items.length);
  const buttons = [["‹", "Previous page", first - size], ["›", "Next page", first + size]].map(([text, ariaLabel, to]) =>
    Object.assign(element("button", text), { ariaLabel, disabled: !(to in items), onclick: () => turnTo(to) }));
  controls.replaceChildren(`${first + 1} to ${last} of ${items.length}`, ...buttons);
  controls.hidden = items.length <= size;
  return items.slice(first, last);
}

// The position of the last item at or before a time, or -1.
function lastAt(items, t, timeOf = (item) => item.t) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timeOf(items[middle]) <= t + 1e-6) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

const duration = () => Math.max(frames.at(-1).t, 1e-3);
const frameIndex = () => Math.max(lastAt(frames, time), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const mix = (from, to, share) => from.map((value, i) => value + (to[i] - value) * share);
const roundUp = (least) => [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
const seconds = (value) => `${value.toFixed(2)} s`;
const linkTo = (index, t) => `#episode=${index}&t=${+t.toFixed(3)}`;

function blankContext(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const ratio = window.devicePixelRatio || 1;
  canvas.width = Math.max(width * ratio, 1);
  canvas.height = Math.max(height * ratio, 1);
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
