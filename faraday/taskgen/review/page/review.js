// The review page. Text from papers only ever reaches it through textContent and value.

import { contentHash, decide, listing, picture } from "./server.js";
import { Sheet } from "./sheet.js";

const STATES = { pending: "To review", accepted: "Accepted", rejected: "Rejected", turned_down: "Turned down" };
const UNDOING = { accept: "reopen", reject: "restore" };
const DONE = { accept: "Accepted", reopen: "Reopened", reject: "Rejected", restore: "Took in", fix: "Fixed" };
const SETTLE_MS = 60; // a held key passes over tasks without asking for their pictures

const $ = (id) => document.getElementById(id);
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const edges = [...$("edges").querySelectorAll("input")];
const undoable = [];
let tasks = [];
let task; // the one on show
let sheet;
let wantsOriginal = false;
let busy = false;
let drawings = 0;
let hashings = 0;

const find = (id) => tasks.find((other) => other.id === id);
const isOut = () => ["rejected", "turned_down"].includes(task.status);
const rounded = (edge) => Math.round(edge * 10) / 10;
const showsOriginal = (which) => which.has_source && (wantsOriginal || !which.has_paper);

// An edge that wasn't touched keeps the digits that the field doesn't show.
const typedBox = () =>
  edges.map(({ valueAsNumber }, i) => (valueAsNumber === rounded(task.bbox[i]) ? task.bbox[i] : valueAsNumber));
const typedCaption = () => $("caption").value.trim();
const isEdited = () =>
  Boolean(task) &&
  (typedCaption() !== task.caption.replace(/\r\n?/g, "\n").trim() ||
    typedBox().some((edge, i) => edge !== task.bbox[i]));

function matching() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  return tasks.filter((t) => {
    const text = [t.id, t.paper_id, t.label, t.caption, t.split, t.domain, t.topic, t.year, t.reason].join(" ");
    return $("status").value.includes(t.status) && words.every((word) => text.toLowerCase().includes(word));
  });
}

function say(text, isError = false) {
  $("message").textContent = text;
  $("message").className = isError ? "error" : "";
}

// Drawing

function drawList() {
  const matches = new Set(matching());
  const rows = tasks.filter((t) => matches.has(t) || t === task).map((t) => {
    const row = Object.assign(element("button"), { className: t.status, title: `${t.id}: ${STATES[t.status]}` });
    Object.assign(row, { tabIndex: -1, ariaCurrent: String(t === task), onclick: () => go(t) });
    row.append(element("span", t.paper_id), element("span", t.label));
    return row;
  });
  $("list").replaceChildren(...rows);
  $("list").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });

  const count = (status) => tasks.filter((t) => t.status === status).length;
  const [pending, accepted, rejected, turnedDown] = Object.keys(STATES).map(count);
  Object.assign($("progress"), { max: pending + accepted + rejected || 1, value: accepted + rejected });
  $("counts").textContent =
    `${pending} to review · ${accepted} accepted · ${rejected} rejected · ${turnedDown} turned down`;
}

function drawControls() {
  const edited = isEdited();
  document.body.classList.toggle("busy", busy);
  $("undo").disabled = busy || edited || !undoable.length;
  for (const id of ["accept", "reject", "reason"]) $(id).hidden = !task || isOut();
  $("restore").hidden = !task || !isOut();
  if (!task) return;
  for (const id of ["accept", "reject", "restore"]) $(id).disabled = busy || edited;
  for (const id of ["fix", "discard"]) $(id).disabled = busy || !edited;
  $("fix").firstChild.textContent = isOut() ? "Fix and take in " : "Fix ";
  $("before").hidden = !task.before;
  $("caption").readOnly = busy;
  $("edges").disabled = busy || !task.has_source;
  sheet?.show(showsOriginal(task) ? typedBox() : task.bbox);
}

async function drawPictures() {
  const [shown, turn, original] = [task, ++drawings, showsOriginal(task)];
  $("page-title").textContent = original ? "Original page: drag to set the box" : "Redacted page";
  $("flip").firstChild.textContent = original ? "Show redacted" : shown.has_source ? "Show original" : "No source PDF";
  $("flip").disabled = !(shown.has_source && shown.has_paper);
  sheet = undefined;
  for (const id of ["gold", "page"]) $(id).replaceChildren();
  await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
  if (turn !== drawings) return;

  const fill = async (id, name, frame) => {
    const loaded = await picture(shown, name).catch((error) => ({ error }));
    if (turn === drawings) $(id).replaceChildren(loaded.error ? element("p", loaded.error.message) : frame(loaded));
  };
  await Promise.all([
    fill("gold", "gold", ({ image }) => image),
    fill("page", original ? "original" : "redacted", ({ image, size }) => {
      sheet = new Sheet(image, size, original && ((bbox) => busy || fillIn({ bbox })));
      return sheet.element;
    }),
  ]);
  if (turn !== drawings) return;
  drawControls();
  sheet?.outline.scrollIntoView({ block: "center", inline: "center" });
  const next = neighbour(1);
  if (next) picture(next, showsOriginal(next) ? "original" : "redacted");
}

async function drawHash() {
  const turn = ++hashings;
  $("hash").textContent = "…";
  const hash = await contentHash().then((found) => found?.slice(0, 12) ?? "none", () => "unknown");
  if (turn === hashings) $("hash").textContent = hash;
}

function fillIn({ caption, bbox }) {
  if (caption !== undefined) $("caption").value = caption;
  edges.forEach((input, i) => (input.value = rounded(bbox[i])));
  drawControls();
}

function show(next) {
  task = next;
  drawList();
  $("panes").hidden = !task;
  $("empty").hidden = Boolean(task);
  for (const id of ["name", "state", "facts"]) $(id).textContent = "";
  if (!task) return drawControls();
  history.replaceState(null, "", `#${task.id}`);
  $("name").textContent = task.id;
  $("state").textContent = STATES[task.status] + (task.reason ? `: ${task.reason}` : "");
  $("state").className = `state ${task.status}`;
  const facts = [task.label, `page ${task.page}`, task.split, task.domain, task.topic, task.year];
  $("facts").textContent = [...facts, task.before && "fixed"].filter(Boolean).join(" · ");
  $("reason").value = "";
  drawPictures();
  fillIn(task);
}

// Acting

function neighbour(step, among = matching()) {
  const here = tasks.indexOf(task);
  const beyond = among.filter((t) => (tasks.indexOf(t) - here) * step > 0);
  return beyond.at(step > 0 ? 0 : -1);
}

function go(next) {
  if (busy || next === task) return;
  if (isEdited()) return say("This task has an edit that isn't saved. Fix it, or discard it with Esc.", true);
  say("");
  wantsOriginal = false;
  show(next);
}

async function send(target, decision) {
  busy = true;
  drawControls();
  const cuts = !target.has_paper || decision.bbox?.some((edge, i) => edge !== target.bbox[i]);
  if (cuts) say("Cutting the figure and checking the result…");
  try {
    ({ tasks } = await decide(target, decision));
    say(`${DONE[decision.action]} ${target.id}.${cuts ? " Look at the result, then accept it." : ""}`);
    task = find(target.id);
    wantsOriginal = false;
    if (!["accept", "reopen"].includes(decision.action)) drawHash();
    return true;
  } catch (error) {
    // The edit stays on the page, unless someone else has changed the task under it.
    const fresh = await listing().catch(() => ({ tasks }));
    if (fresh.tasks.find((t) => t.id === task?.id)?.version !== task?.version) {
      tasks = fresh.tasks;
      show(find(task.id));
      drawHash();
    }
    say(error.message, true);
    return false;
  } finally {
    busy = false;
    drawControls();
  }
}

async function act(action, details = {}) {
  const { id, status, caption, bbox } = task;
  const wasOut = isOut();
  if (!(await send(task, { action, ...details }))) return;
  const isRepeat = action === "accept" && status === "accepted";
  if (wasOut) undoable.push({ id, action: "reject" });
  else if (action === "fix") undoable.push({ id, action, caption, bbox });
  else if (!isRepeat) undoable.push({ id, action: UNDOING[action] });
  if (!["accept", "reject"].includes(action)) return show(task);
  const pending = matching().filter((t) => t.status === "pending");
  if (!pending.length) say(`${$("message").textContent} Nothing in this list is left to review.`);
  show(neighbour(1, pending) ?? pending[0] ?? task);
}

function flip(toOriginal) {
  if (!task?.has_source || wantsOriginal === toOriginal) return;
  wantsOriginal = toOriginal;
  drawPictures();
}

function zoom() {
  $("page").classList.toggle("zoomed");
  sheet?.outline.scrollIntoView({ block: "center", inline: "center" });
}

function filter() {
  const matches = matching();
  if (matches.includes(task) || isEdited()) drawList();
  else go(matches[0]);
}

$("accept").onclick = () => act("accept");
$("reject").onclick = () => act("reject", { reason: $("reason").value });
$("restore").onclick = () => act("restore");
$("fix").onclick = () => {
  if (typedBox().some(Number.isNaN)) return say("The box takes four numbers.", true);
  document.activeElement.blur();
  act("fix", { caption: typedCaption(), bbox: typedBox() });
};
$("undo").onclick = async () => {
  const { id, ...decision } = undoable.pop();
  if (find(id) && (await send(find(id), decision))) show(task);
};
$("discard").onclick = () => {
  say("");
  fillIn(task);
};
$("before").onclick = () => fillIn(task.before);
$("flip").onclick = () => flip(!wantsOriginal);
$("caption").oninput = $("edges").oninput = drawControls;
$("edges").addEventListener("focusin", () => flip(true));
$("search").oninput = filter;
$("status").onchange = () => {
  $("status").blur();
  filter();
};
window.onbeforeunload = (event) => {
  if (isEdited()) event.preventDefault();
};

const press = (id) => () => $(id).checkVisibility() && $(id).click();
const move = (step) => () => go(neighbour(step) ?? task);
const MOVES = { j: move(1), ArrowRight: move(1), k: move(-1), ArrowLeft: move(-1) };
const KEYS = {
  ...MOVES,
  a: press("accept"),
  r: press("reject"),
  t: press("restore"),
  u: press("undo"),
  o: press("flip"),
  z: zoom,
  c: () => $("caption").focus(),
  b: () => edges[0].focus(),
  "/": () => $("search").select(),
};

document.onkeydown = (event) => {
  const { key, target } = event;
  const isChord = event.ctrlKey || event.metaKey;
  let action;
  if (key === "Enter" && (isChord || edges.includes(target))) action = press("fix");
  else if (key === "Enter" && target === $("reason")) action = () => (target.blur(), press("reject")());
  else if (key === "Enter" && target === $("search")) action = () => target.blur();
  else if (key === "Escape") action = () => (target.blur(), press("discard")());
  else if (!isChord && !event.altKey && !target.matches("input, textarea, select")) action = KEYS[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key in MOVES) action(); // a held key must not decide on tasks unseen
};

try {
  const found = await listing();
  tasks = found.tasks;
  $("set").textContent = found.set;
  $("warning").hidden = found.is_copy;
  show(find(location.hash.slice(1)) ?? tasks.find((t) => t.status === "pending") ?? matching()[0]);
  drawHash();
} catch (error) {
  show(undefined);
  say(error.message, true);
}
