// Labelling the pool, a group of like pictures at a time. Each answer is a lesson, saved before the next group shows.

import { pause, post } from "../client/api.js";
import { order, pool } from "../client/changes.js";
import { hasClass, model, onChange, onNews } from "../client/model.js";
import { working } from "../widgets/activity.js";
import { confirmed } from "../widgets/dialogs.js";
import { $, emptyState, fill, h } from "../widgets/dom.js";
import { acceptDrops, choose, sorted } from "../widgets/files.js";
import { meant, revived } from "../widgets/names.js";
import { notify } from "../widgets/notices.js";
import { className, count, quoted, sure } from "../widgets/words.js";
import { forgetExamples } from "./gallery.js";
import { answersFor, nextChecks, refuse } from "./label/checks.js";
import { Grid } from "./label/grid.js";
import { showProgress } from "./label/progress.js";

const GLANCE = 400; // ms. A press sooner than this after a group appears was meant for the one before.
const MOST_OFFERED = 15;
const MOST_SKIPPED = 5000; // that the server takes

const [view, field, take, fault] = ["view", "name", "take", "fault"].map((part) => $(`#label-${part}`));
const grid = new Grid($("#label-grid"), showAnswer, (id) => forgetExamples([id], model.change));
const shown = {}; // so that a button is not replaced under the pointer
let group = null;
let seen = {}; // the model's revision and pool when the group was chosen
let skipped = [];
let last = null; // the last answer, whose ticks come back if it is undone
let failure = null; // to find a group
let busy = false;
let glancing = null;

export async function addToPool(files) {
  const found = await sorted(files);
  if (found) await pool(found.photos, found.skipped);
}

export function openLabelling() {
  showProgress();
  follow();
  focusName();
}

/** A group that the user has begun on stays, unless the pool itself has changed. */
function follow() {
  if (view.hidden || busy) return;
  const begun = group && (field.value || grid.unticked.length || $("dialog")) && seen.pool === model.pool;
  if (seen.revision === model.revision || begun) return group || showPause();
  exclusively(async () => {
    const before = group?.id;
    await nextGroup();
    if (group?.id === before) return;
    field.value = ""; // it was meant for other pictures
    if (!fault.hidden) notify(fault.textContent, { kind: "failed" });
    fault.hidden = true;
  });
}

async function exclusively(work) {
  if (busy) return;
  view.ariaBusy = busy = true;
  showAnswer();
  try {
    await work();
  } finally {
    view.ariaBusy = busy = false;
    showAnswer();
  }
  if (!failure) follow();
}

async function nextGroup() {
  const [asked, before, unticked] = [{ revision: model.revision, pool: model.pool }, group, grid.unticked];
  try {
    [group = null] = model.pool ? await post("suggest", { json: { count: 1, skip: skipped } }) : [];
    if (group?.check) group = await nextChecks(skipped);
    [seen, failure] = [asked, null];
  } catch (error) {
    [group, seen, failure] = [null, {}, error];
  }
  $("#label-group").hidden = $("#label-answer").hidden = !group;
  $("#label-empty").hidden = Boolean(group);
  const samples = group ? [group, ...group.similar] : [];
  grid.show(samples, last?.id === group?.id && group?.similar.length ? last?.unticked : unticked, group?.isBatch);
  if (model.change !== last?.change) $("#label-saved").textContent = "";
  if (!group) return showPause();
  showQuestion();
  clearTimeout(glancing);
  glancing = setTimeout(() => {
    glancing = null;
    showAnswer();
  }, GLANCE);
  if (before) view.scrollIntoView();
  if (!before || document.activeElement.matches("body, #label-work *")) focusName();
}

function showQuestion() {
  field.hidden = $("#label-classes").hidden = Boolean(group.isBatch); // one name would be wrong for most of a batch
  if (group.check) return showCheckQuestion();
  const { label, score, similar } = group;
  const [verb, these] = similar.length ? ["are", "these"] : ["is", "this"];
  const sentence = (text) => text[0].toUpperCase() + text.slice(1);
  const hint = label ? `${sentence(sure(score))}. ` : model.classes.length ? "Unlike anything taught. " : "";
  $("#label-question").textContent = sentence(label ? `${verb} ${these} ${quoted(label)}?` : `what ${verb} ${these}?`);
  $("#label-advice").textContent = hint + (similar.length ? "Untick any that do not belong." : "");
  field.placeholder = label ? "Or type another name" : "Type a name";
}

function showCheckQuestion() {
  const { isBatch, similar } = group;
  if (isBatch) field.value = ""; // a name that was typed ahead has no use here
  const question = similar.length ? "Are these right?" : "Is this right?";
  const advice = isBatch ? "Untick each wrong one; you will name it next." : "The model's answer was wrong.";
  $("#label-question").textContent = isBatch ? question : "What is this?";
  $("#label-advice").textContent = `A random check, to measure the precision. ${advice}`;
  field.placeholder = "Type a name";
}

function whyNoGroup() {
  if (failure) return ["warning", "The next group could not be found", failure.message];
  if (model.jobs.some(({ kind }) => kind === "pool")) {
    return ["busy", "Looking at the photos", "This goes on even if you reload the page."];
  }
  if (model.pool) return ["done", "You have skipped all that is left", "", true];
  if (last?.change === model.change) return ["done", "Every photo has its label", "Download them, or drop more here."];
  return ["image", "Drop unsorted photos or folders here", "Name a few groups, and the model sorts the rest."];
}

function showPause() {
  const [symbol, title, advice, again] = whyNoGroup();
  if (shown.pause === title + advice) return;
  shown.pause = title + advice;
  const button = again && h("button", { onclick: unskip }, "Show the skipped again");
  fill($("#label-empty"), emptyState(symbol, title, advice), button);
}

/** On a phone it would bring up the keyboard, over the pictures. */
function focusName() {
  if (matchMedia("(pointer: fine)").matches && !$("dialog")) field.focus({ preventScroll: true });
  else field.blur();
}

const chosenName = () => className(field.value) || group?.label;

/** The classes that hold what is typed, those that start with it first. */
function matching() {
  const typed = className(field.value).toLowerCase();
  const place = (name) => name.toLowerCase().indexOf(typed);
  const names = model.classes.map(({ name }) => name);
  return names.filter((name) => place(name) >= 0).sort((a, b) => place(a) - place(b));
}

function takeText(name, ticked) {
  if (group?.isBatch) return ticked ? `${ticked} ${ticked === 1 ? "is" : "are"} right` : "None is right";
  if (!ticked) return "Nothing is ticked";
  return `Label ${ticked}${name ? ` as ${hasClass(name) ? "" : "new class "}${quoted(name)}` : ""}`;
}

function showAnswer() {
  const [name, ticked] = [chosenName(), grid.ticked.length];
  take.firstChild.textContent = takeText(name, ticked);
  take.disabled = busy || !(group?.isBatch || (name && ticked)) || Boolean(glancing && !field.value);
  $("#label-all").textContent = grid.unticked.length ? "Tick all" : "Untick all";
  $("#label-grid").inert = busy;
  $("#label-skip").disabled = !group || busy || Boolean(glancing);
  const matches = matching();
  const names = [...new Set([...matches, ...model.classes.map((known) => known.name)])].slice(0, MOST_OFFERED);
  const offers = JSON.stringify([names, matches.length]);
  if (shown.offers === offers) return;
  shown.offers = offers;
  const button = (label, place) =>
    h("button", { onclick: () => answer(label), disabled: place >= matches.length }, h("span.clip", {}, label));
  fill($("#label-classes"), names.map(button));
}

function answer(name) {
  if (!group || !grid.ticked.length || (glancing && !field.value)) return;
  return exclusively(async () => {
    const label = await meant(name);
    if (label) await save({ label, revive: revived([label]) }, `as ${quoted(label)}`);
  });
}

function confirmChecks() {
  return exclusively(() => {
    refuse(grid.unticked);
    if (grid.ticked.length) return save({ labels: answersFor(group, grid.ticked) }, "as checked");
    grid.show([]);
    return nextGroup();
  });
}

/** Teaches the ticked pictures. `how` ends the sentence that says so. */
async function save(naming, how) {
  const [ids, unticked, typed] = [grid.ticked, grid.unticked, field.value];
  field.value = ""; // now, so that a name typed ahead is whole
  fault.hidden = true;
  const failed = (error) => {
    fault.textContent = `${count(ids.length, "picture")} could not be saved ${how}. ${error.message}`;
    fault.hidden = false;
    if (view.hidden) notify(fault.textContent, { kind: "failed" });
  };
  const job = await working("Saving", (activity) => deliver({ ids, ...naming }, activity), failed);
  if (!job) {
    [field.value, seen] = [typed, {}]; // the group may be out of date
    return;
  }
  last = { id: group.id, unticked, change: job.change };
  $("#label-saved").textContent = `Saved ${ids.length} ${how}`;
  grid.show([]);
  await nextGroup();
}

/** An answer is safe to send twice, so a lost connection is waited out. */
async function deliver(json, activity) {
  for (;;) {
    try {
      return await activity.start("pool/label", { json });
    } catch (error) {
      if (!error.unanswered) throw error;
      activity.show("Not saved yet. Waiting for the server to answer");
      await pause(1);
    }
  }
}

/** Only an answer: a slip of the hand must not take back a whole drop. */
function undoAnswer() {
  if (!busy && last?.change === model.change) $("#undo").click();
}

function skip() {
  exclusively(() => {
    skipped = [...skipped, group.id, ...group.similar.map(({ id }) => id)].slice(-MOST_SKIPPED);
    [field.value, fault.hidden] = ["", true];
    return nextGroup();
  });
}

function unskip() {
  skipped = [];
  exclusively(nextGroup);
}

async function clear() {
  const { pool: size, change } = model;
  const title = `Clear the pool of ${count(size, "unlabelled photo")}?`;
  const text = "The server's copies of them are deleted. Your own files and your labels stay. This cannot be undone.";
  if (await confirmed({ title, text, action: "Clear" })) {
    await order("Clearing the pool", "pool/clear", {}, { change });
  }
}

/** What a key does, if anything. Letters always go to the name, so no letter is a command. */
function command({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  const [typing, typed] = [target === field, Boolean(field.value)];
  if ((ctrlKey || metaKey) && key === "z" && !typed) return undoAnswer;
  if (!group || ctrlKey || metaKey || altKey || target.matches("select")) return null;
  if (key === "Enter") return !target.matches("a, button") && (() => take.click());
  if (key === "Escape") return typed ? () => enter("") : () => $("#label-skip").click();
  if (key === "Tab") return typing && typed && !shiftKey && completion() && (() => enter(completion()));
  if (key.startsWith("Arrow")) return (!typing || !typed || key === "ArrowDown") && (() => grid.move(key));
  if (key === " ") return typing && !typed && (() => grid.move("ArrowDown"));
  if (key.length === 1 || key === "Backspace") field.focus({ preventScroll: true });
  return null;
}

const completion = () => !hasClass(chosenName()) && matching()[0];

function enter(text) {
  field.value = text;
  showAnswer();
}

addEventListener("keydown", (event) => {
  if (view.hidden || $("dialog") || event.defaultPrevented || event.isComposing || !event.key) return;
  const action = command(event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});
addEventListener("beforeunload", (event) => (busy || field.value) && event.preventDefault());

onNews(follow);
onChange(() => {
  $("#label-clear").hidden = !model.pool;
  if (!view.hidden) showProgress();
  showAnswer();
});
acceptDrops(view, addToPool);
field.oninput = showAnswer;
take.onclick = () => (group?.isBatch ? confirmChecks() : answer(chosenName()));
$("#label-skip").onclick = skip;
$("#label-all").onclick = () => grid.tickFrom(0, grid.unticked.length > 0);
$("#label-choose").onclick = () => choose().then(addToPool);
$("#label-folder").onclick = () => choose({ folder: true }).then(addToPool);
$("#label-clear").onclick = clear;
