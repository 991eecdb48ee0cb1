// Changing the model, and saying what came of it.
//
// `change` is the number of the last change that the user saw when they chose to act. The server refuses if another
// has come since. Those that this page has made meanwhile count as seen, unless `exactly` is set.

import { working } from "../widgets/activity.js";
import { form, isReadable, MOVED, parts, post, request } from "./api.js";
import { changesSince, lastKnown, pastOwn } from "./history.js";
import { largestFile, model, tooLarge } from "./model.js";
import { allMeant, meant, revived } from "../widgets/names.js";
import { complain, notify, seeWhy, tellSkipped } from "../widgets/notices.js";
import { recall, remember } from "./storage.js";
import { count, counted, quoted } from "../widgets/words.js";

const PART_FILES = 50;
const PART_BYTES = 2 ** 24;
const OUTDATED = 412;
const LESSONS = "everlearn-lessons"; // under way, by their jobs' ids, so that a reload still shows their outcomes

const SORTED_BY_MODEL = "A model sorted these folders, so only the photos that you have moved count as labelled.";

const isModelsLabel = ({ reason }) => reason.startsWith("its label is a model's");

const underWay = new Set();
let sending = 0;
addEventListener("beforeunload", (event) => sending && event.preventDefault());

/**
 * One lesson, however many requests it takes, so that one undo takes it back. With no label, the server finds
 * the `classes` by the folders. `skipped` are files that were chosen with the photos, and have been left out.
 */
export async function teach(photos, options = {}) {
  const given = options.label ? [options.label] : (options.classes ?? photos.flatMap(({ label }) => label ?? []));
  const names = await allMeant(given);
  if (!names) return null;
  const labelled = photos.map((photo) => ({ ...photo, label: names.get(photo.label) }));
  return lesson(labelled, names, options);
}

/** `names` maps each name that was given to the class that is meant by it. */
async function lesson(photos, names, options) {
  const { group, relabel, reviewed } = options;
  const classes = (options.classes ?? []).filter((name) => names.get(name) !== name);
  const label = names.get(options.label);
  const title = label ? `Teaching ${quoted(label)}` : "Teaching";
  const skipped = [...(options.skipped ?? [])];
  const work = async (activity, seen) => {
    const upload = await send(photos, activity, skipped);
    const revive = revived([...names.values()]);
    const naming = { label, classes, teach_as: classes.map((name) => names.get(name)), revive };
    const fields = { upload, ...naming, group, relabel, reviewed, list_all: true, change: await seen() };
    return submit("learn", fields, activity, { title, skipped });
  };
  const again = (more) => lesson(photos, names, { ...options, skipped: [], ...more });
  const review = ["I have checked them all", () => again({ reviewed: true, change: undefined })];
  const job = await act(title, { ...options, review }, work, skipped);
  const move = () => again({ relabel: true, change: job.change, exactly: true });
  return job && report(job, skipped, move, review);
}

/** Adds unlabelled photos to the pool, as one change. */
export async function pool(photos, skipped = []) {
  const title = "Adding to the pool";
  const work = async (activity) =>
    submit("pool", { upload: await send(photos, activity, skipped) }, activity, { title, skipped });
  const job = await act(title, {}, work, skipped);
  return job && report(job, skipped);
}

/** Starts the job that takes an upload. `notes` are for a page that is reloaded meanwhile. */
async function submit(path, fields, activity, notes) {
  const { upload } = fields;
  remember(LESSONS, { ...recall(LESSONS), [upload]: notes });
  try {
    return await outcome(upload, activity.start(path, { body: form([], fields) }, upload));
  } catch (error) {
    drop(upload);
    throw error;
  }
}

/** Takes up the lessons that this tab started before a reload, and any others that are running as it opens. */
export function resumeLessons() {
  const own = recall(LESSONS) ?? {};
  const running = model.jobs.filter(({ kind }) => kind === "learn").map(({ id }) => id);
  for (const id of new Set([...Object.keys(own), ...running])) {
    const { title = "Teaching", skipped = [] } = own[id] ?? {};
    const work = (activity) => outcome(id, activity.follow({ id, state: "waiting" }, { own: id in own }));
    act(title, {}, work, skipped).then((job) => job && report(job, skipped));
  }
}

export async function relabel(ids, typed, options) {
  const label = await meant(typed);
  const job = label && (await order("Moving", "relabel", { ids, label, revive: revived([label]) }, options));
  return job && report(job);
}

export const forget = (what, options) => order("Forgetting", "forget", what, options).then(tell);

export const rename = (old, name, merge, options) =>
  order("Renaming", "rename", { old, new: name, merge }, options).then(tell);

export function undo(change = lastKnown()) {
  const work = (activity) => activity.start("undo", { query: { change } });
  const instead = (last) => (model.undo ? [[`Undo ${model.undo}`, () => undo(last), last]] : []);
  return act("Undoing", { change, instead }, work).then(tell);
}

export function order(title, path, json, options = {}) {
  const work = async (activity, seen) => activity.start(path, { json: { ...json, change: await seen() } });
  return act(title, options, work);
}

/** Gives the finished job, or null after saying why not. `work` calls `seen` for the number that it is to send. */
async function act(title, { change, exactly, review, instead = () => [] }, work, skipped = []) {
  const earlier = [...underWay];
  const seen = async () => {
    if (change === undefined || exactly) return change;
    await Promise.all(earlier);
    return (change = pastOwn(change));
  };
  let failure;
  const doing = working(title, (activity) => work(activity, seen), (error) => (failure = error));
  underWay.add(doing);
  const job = await doing;
  underWay.delete(doing);
  if (failure?.status === OUTDATED) {
    const { lines, last } = await changesSince(change).catch(() => ({ lines: [] }));
    const text = ["Nothing was done, because the model has changed meanwhile.", ...lines].join("\n");
    notify(text, { kind: "failed", actions: last ? instead(last) : [] });
  } else if (review && failure?.skipped?.some(isModelsLabel)) {
    notify(`Nothing was learned. ${SORTED_BY_MODEL}`, { kind: "failed", actions: [review] });
  } else if (failure?.skipped?.length) {
    tellSkipped("Nothing was learned.", [...failure.skipped, ...skipped], "failed");
  } else if (failure) complain(failure);
  return job;
}

/** Gives the upload's id. What cannot be sent is added to `skipped`. */
async function send(photos, activity, skipped) {
  const skip = ({ name }, reason) => void skipped.push({ source: name, reason });
  const fitting = photos.filter((photo) => photo.file.size <= largestFile() || skip(photo, tooLarge()));
  let upload;
  let sent = 0;
  sending++;
  try {
    for (const part of parts(fitting, PART_FILES, Math.min(PART_BYTES, largestFile()))) {
      activity.signal.throwIfAborted();
      activity.show("Sending", sent, fitting.length);
      const readable = await Promise.all(part.map(({ file }) => isReadable(file)));
      const present = part.filter((photo, place) => readable[place] || skip(photo, MOVED));
      if (present.length) upload = (await post("uploads", { body: form(present, { upload }) })).id;
      sent += part.length;
    }
  } catch (error) {
    if (upload) drop(upload);
    throw error;
  } finally {
    sending--;
  }
  if (!upload) throw Object.assign(new Error("Nothing could be sent."), { skipped: skipped.splice(0) });
  return upload;
}

/** The server drops it by itself in the end, and may have done so already. */
const drop = (upload) => request("DELETE", `uploads/${upload}`).catch(() => {});

/** A lesson is remembered until its outcome is known. */
async function outcome(id, job) {
  const done = () => remember(LESSONS, { ...recall(LESSONS), [id]: undefined });
  await job.then(done, (error) => error.unanswered || done());
  return job;
}

function tell(job) {
  if (!job) return null;
  const { change, notes } = job.result;
  notify([change, ...notes].join(" "), { kind: notes.length ? "partly" : "done" });
  return job.result;
}

/** Without the sentences that give a command line's options. */
const forThePage = (note) => note.split(/(?<=\.) /).filter((sentence) => !sentence.includes(" --"));

function report({ result, change }, unsent = [], move = null, review = null) {
  const { added, learned, scenes, relabelled, duplicates, classes = {}, notes } = result;
  const skipped = [...result.skipped, ...unsent];
  const names = Object.keys(classes);
  const one = names.length === 1;
  const where = one ? `as ${quoted(names[0])}` : `in ${count(names.length, "class")}: ${counted(classes, 6)}`;
  const sentences = [
    added && `Added ${count(added, "photo")} to the pool.`,
    learned && `Learned ${count(learned, "photo")} ${where}.`,
    relabelled && `Moved ${count(relabelled, "photo")} to ${one ? quoted(names[0]) : "another class"}.`,
    duplicates && `${count(duplicates, "photo")} ${duplicates === 1 ? "was" : "were"} known already.`,
    skipped.length && `Skipped ${count(skipped.length, "file")}.`,
    scenes && scenes < learned && `The new photos show ${count(scenes, "distinct scene")}.`,
    ...(skipped.some(isModelsLabel) ? [SORTED_BY_MODEL] : notes.flatMap(forThePage)),
  ];
  const elsewhere = skipped.filter(({ reason }) => reason.startsWith("conflict: already learned")).length;
  const actions = skipped.length ? [seeWhy(skipped)] : [];
  if (elsewhere && move) actions.push([`Move ${count(elsewhere, "photo")} from other classes`, move, change]);
  if (review && skipped.some(isModelsLabel)) actions.push(review);
  notify(sentences.filter(Boolean).join(" "), { kind: skipped.length || notes.length ? "partly" : "done", actions });
  return { ...result, skipped };
}
