"use strict";
// Text from the record only ever goes through textContent and fillText.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

const COLOURS = {
  policy: "#2f6fd0", guidance: "#0b8a8f", plan: "#7c45c9", subgoal: "#9256e0", manoeuvre: "#2a8f45",
  gate: "#c9690a", backup: "#c52a3a", "nothing safe": "#1d2530", none: "#111", crash: "#111",
  finished: "#5d6877",
};

// A frame is stored as what changed since the one before it.
for (const each of data.episodes) {
  let before = {};
  each.frames = each.frames.map((changes) => (before = { ...before, ...changes }));
}

let episode = null;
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
