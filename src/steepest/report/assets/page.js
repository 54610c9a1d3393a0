// Shows the `sliders` and `sections` that Python computed, by picking the options that the sliders point at.
"use strict";

const positions = Object.fromEntries(Object.values(sliders).map((slider) => [slider.name, slider.start]));
const CONFIG = { responsive: true, displayModeBar: false, showSendToCloud: false, showTips: false };
const PLAY_SECONDS = 6;
const LONGEST_FRAME_MS = 500;
// On a touch screen a drag must scroll the page, not zoom a chart.
const TOUCH = matchMedia("(pointer: coarse)").matches;
const RADIANS_A_PIXEL = 0.01;

// A section is drawn only while it is near the screen, so a slider never waits for charts out of sight.
const visible = new Set();
const stale = new Set(Object.keys(sections));
// For each chart: how far a finger has turned it, and how often its view was reset.
const turns = {};
const resets = {};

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
    if (TOUCH) layout.dragmode = false;
    if (turns[chart]) layout.scene.camera.eye = turned(layout.scene.camera.eye, turns[chart]);
    // Plotly keeps a zoom for as long as the revision stays the same.
    Plotly.react(element, data, { ...layout, uirevision: `view ${resets[chart] ?? 0}` }, CONFIG);
    if (first) listen(element, name, chart, "scene" in layout);
  }
}

function redraw(name) {
  stale.add(name);
  requestAnimationFrame(() => visible.forEach(draw));
}

function turned({ x, y, z }, angle) {
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return { x: x * cos - y * sin, y: x * sin + y * cos, z };
}

function listen(element, name, chart, solid) {
  const reset = document.getElementById("reset").content.firstChild.cloneNode(true);
  element.on("plotly_click", follow);
  element.on("plotly_relayout", (change) => {
    if (Object.keys(change).some((key) => /range\[|camera/.test(key))) element.after(reset);
  });
  reset.addEventListener("click", () => {
    resets[chart] = (resets[chart] ?? 0) + 1;
    turns[chart] = 0;
    reset.remove();
    redraw(name);
  });
  if (!(TOUCH && solid)) return;
  // Plotly's own handlers swallow every touch, so they are shut out and the scene is turned from here.
  element.classList.add("turnable");
  let last;
  element.addEventListener("pointerdown", (event) => (last = event.clientX));
  element.addEventListener("pointermove", (event) => {
    if (!event.buttons || event.clientX === last) return;
    turns[chart] = (turns[chart] ?? 0) - RADIANS_A_PIXEL * (event.clientX - last);
    last = event.clientX;
    element.after(reset);
    redraw(name);
  });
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
    Object.assign(control.querySelector("input, select"), { value: positions[slider], ariaValueText: label });
    control.querySelector("output")?.replaceChildren(label);
  }
  for (const { children, dataset } of element.querySelectorAll("[data-choice]")) {
    [...children].forEach((table, k) => (table.hidden = k !== positions[dataset.choice]));
  }
}

function move(slider, position) {
  const moved = [slider, sliders[slider].tied].filter((name) => name in sliders);
  for (const name of moved) positions[name] = position;
  for (const [name, section] of Object.entries(sections)) {
    if (!section.sliders.some((each) => moved.includes(each))) continue;
    write(name);
    redraw(name);
  }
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
  control.querySelector("input, select").addEventListener("input", ({ target }) => {
    stop();
    move(slider, Number(target.value));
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
