// Shows the `sliders` and `sections` that Python computed, by picking the options that the sliders point at.
"use strict";

const positions = Object.fromEntries(Object.values(sliders).map((slider) => [slider.name, slider.start]));
const CONFIG = { responsive: true, displayModeBar: false, showSendToCloud: false, showTips: false };
const PLAY_SECONDS = 6;
const LONGEST_FRAME_MS = 500;
// On a touch screen a drag must scroll the page, not zoom a chart.
const TOUCH = matchMedia("(pointer: coarse)").matches ? { dragmode: false } : {};

// A section is drawn only while it is near the screen, so a slider never waits for charts out of sight.
const visible = new Set();
const stale = new Set(Object.keys(sections));

function select(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(select);
  if ("$slider" in value) return select(value.options[positions[value.$slider]]);
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, select(part)]));
}

function draw(name) {
  if (!stale.delete(name)) return;
  for (const [chart, spec] of Object.entries(sections[name].charts)) {
    const element = document.getElementById(`chart-${chart}`);
    const { data, layout } = select(spec);
    const first = !element.data;
    Plotly.react(element, data, { ...layout, ...TOUCH, uirevision: chart }, CONFIG);
    if (first) element.on("plotly_click", follow);
  }
}

// A trace whose `meta` names a slider holds a position of that slider for each point.
function follow({ points: [point] }) {
  if (point.data.meta in sliders) move(point.data.meta, point.customdata);
}

function write(name) {
  const element = document.getElementById(name);
  const readings = select(sections[name].readings);
  element.querySelectorAll(".readings dd").forEach((cell, k) => (cell.textContent = readings[k]));
  element.querySelector(".comment").textContent = select(sections[name].comment);
  for (const control of element.querySelectorAll(".slider")) {
    const slider = control.dataset.slider;
    const label = sliders[slider].labels[positions[slider]];
    Object.assign(control.querySelector("input"), { value: positions[slider], ariaValueText: label });
    control.querySelector("output").textContent = label;
  }
}

function move(slider, position) {
  positions[slider] = position;
  for (const [name, section] of Object.entries(sections)) {
    if (!section.sliders.includes(slider)) continue;
    stale.add(name);
    write(name);
  }
  requestAnimationFrame(() => visible.forEach(draw));
}

let stop = () => {};

function play(slider, button) {
  const last = sliders[slider].labels.length - 1;
  if (positions[slider] === last) move(slider, 0);
  const advance = () => (positions[slider] < last ? move(slider, positions[slider] + 1) : stop());
  const timer = setInterval(advance, Math.min((1000 * PLAY_SECONDS) / last, LONGEST_FRAME_MS));
  button.classList.add("playing");
  stop = () => {
    clearInterval(timer);
    button.classList.remove("playing");
  };
}

for (const control of document.querySelectorAll(".slider")) {
  const slider = control.dataset.slider;
  control.querySelector("input").addEventListener("input", ({ target }) => {
    stop();
    move(slider, target.valueAsNumber);
  });
  control.querySelector("button")?.addEventListener("click", ({ currentTarget: button }) => {
    const playing = button.classList.contains("playing");
    stop();
    if (!playing) play(slider, button);
  });
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) visible[isIntersecting ? "add" : "delete"](target.id);
    visible.forEach(draw);
  },
  { rootMargin: "100px" },
);
for (const name of Object.keys(sections)) {
  write(name);
  watcher.observe(document.getElementById(name));
}
addEventListener("beforeprint", () => Object.keys(sections).forEach(draw));

// In a notebook's frame a plain link would load the notebook's own address.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.hash).scrollIntoView();
  });
}
