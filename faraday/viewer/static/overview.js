// Draws a first page's curves, and reloads it when a run or campaign moves on. What was chosen is kept in the address.

import { chart, element } from "./chart.js";

const COLOURS = ["#2f74d9", "#e8821e", "#2a9d5c", "#d1454b", "#8a63c9", "#12a5b8", "#a3794a", "#d25fae", "#7d8694", "#9aa519"];
const SPLITS = { "held_out/reward": "held_out", "validation/reward": "validation" };
const OVERLAID = 8;
const POLL_MS = 5000;

const root = document.body.dataset.root;
const section = document.querySelector("#curves");
const slider = document.querySelector("#smoothing");
const boxes = [...document.querySelectorAll("#runs input")];
const choices = new URLSearchParams(location.search);
let shown = { sections: [], runs: [] };

async function get(address) {
  const reply = await fetch(new URL(address, location.origin + root));
  if (!reply.ok) throw new Error(`The viewer answered ${reply.status}.`);
  return reply.json();
}

function line(run, key, label, colour) {
  const split = SPLITS[key] === "held_out" ? run.held_out_split : (SPLITS[key] ?? "train");
  const href = (step) => `${root}${run.key}/${split}/${step}`;
  return { label, colour, href, points: run.curves[key] ?? [], sparse: key in SPLITS, missing: run.missing[key] ?? {} };
}

// One run has a panel's curves together. Overlaid runs have a panel for each curve, and a colour each.
function panelsOf({ title, labels }, runs) {
  const has = (key, test) => runs.some((run) => (run.curves[key] ?? []).some(test));
  const keys = Object.keys(labels).filter((key) => has(key, ([, value]) => value || !key.startsWith("ending/")));
  if (!boxes.length) {
    const order = Object.keys(labels);
    return [[title, keys.map((key) => line(runs[0], key, labels[key], COLOURS[order.indexOf(key) % COLOURS.length]))]];
  }
  return keys.map((key) => [
    Object.keys(labels).length > 1 ? `${title}: ${labels[key]}` : title,
    runs.map((run) => line(run, key, run.name, colourOf(run.key))).filter((each) => each.points.length),
  ]);
}

function colourOf(key) {
  return COLOURS[boxes.findIndex((box) => box.value === key) % COLOURS.length];
}

function draw() {
  const { sections, runs } = shown;
  const lastStep = Math.max(1, ...runs.map((run) => run.curves["reward/mean"].at(-1)?.[0] ?? 0));
  const drawn = sections.flatMap(({ title, panels }) => {
    const filled = panels.flatMap((panel) => panelsOf(panel, runs)).filter(([, lines]) => lines.length);
    const charts = filled.map(([name, lines]) => chart(name, lines, lastStep, slider.valueAsNumber));
    return charts.length ? [element("h3", "", title), element("div", "charts", ...charts)] : [];
  });
  document.querySelector("#panels").replaceChildren(...drawn);
}

function chosen() {
  return boxes.length ? boxes.filter((box) => box.checked).map((box) => box.value) : [section.dataset.runs];
}

async function load() {
  const keys = chosen();
  try {
    const answer = await get(`curves.json?${new URLSearchParams(keys.map((key) => ["run", key]))}`);
    if (String(keys) !== String(chosen())) return; // a later choice is on its way
    shown = answer;
    draw();
  } catch (error) {
    document.querySelector("#panels").replaceChildren(element("p", "notice bad", `No curves: ${error.message}`));
  }
}

function remember(name, value) {
  choices.set(name, value);
  history.replaceState(null, "", `?${choices}`);
}

if (section) {
  slider.value = choices.get("smoothing") ?? 0;
  slider.addEventListener("input", draw);
  slider.addEventListener("change", () => remember("smoothing", slider.value));
  boxes.forEach((box, n) => {
    box.checked = choices.has("runs") ? choices.get("runs").split(" ").includes(box.value) : n < OVERLAID;
    box.style.accentColor = colourOf(box.value);
    box.addEventListener("change", () => {
      remember("runs", chosen().join(" "));
      load();
    });
  });
  load();
}

const { version, follow = "version.json" } = document.querySelector("[data-version]").dataset;
setInterval(async () => {
  if (!document.hidden && version !== (await get(follow).catch(() => version))) location.reload();
}, POLL_MS);
