// Selecting, marking and editing, and the controls that lead to them.

const CONTEXT_SECONDS = 1.5;
const editable = Boolean(byId("editor"));
const words = items.filter((item) => item.kind === "word");
let selected = null;
let beforeTyping = null; // the edits when the text field got the focus

function isMarked(item, threshold) {
  if (!editable) return item.kind === "event";
  if (isEdited(item)) return false;
  return item.missing || (item.kind === "word" && item.confidence !== null && item.confidence < threshold);
}

function showMarks() {
  const threshold = byId("threshold")?.valueAsNumber ?? 0;
  for (const item of items) item.node.classList.toggle("marked", isMarked(item, threshold));
  const count = words.filter((word) => isMarked(word, threshold)).length;
  if (byId("count")) byId("count").textContent = `${shown(threshold)}: ${count} of ${words.length} words`;
}

function showEdits() {
  for (const item of items) {
    const label = (isEdited(item) && textOf(item)) || item.label;
    if (item.node.textContent !== label) item.node.textContent = label;
    item.node.classList.toggle("edited", isEdited(item));
    item.node.classList.toggle("removed", isEdited(item) && !textOf(item));
  }
  byId("undo")?.setAttribute("aria-disabled", !edits.done.length);
  byId("redo")?.setAttribute("aria-disabled", !edits.undone.length);
  if (byId("differences")) showDifferences();
  showMarks();
}

/** The transcript is one tab stop, so that Tab reaches the details at once. */
function select(item) {
  const before = selected ?? items[0];
  before.node.tabIndex = -1;
  before.node.classList.remove("selected");
  if (item !== selected) document.querySelector("aside").scrollTop = 0;
  selected = item;
  item.node.tabIndex = 0;
  item.node.classList.add("selected");
  showDetails(item, edit);
}

function goTo(item) {
  if (!item) return;
  select(item);
  item.node.focus();
}

/** Goes to the next marked item in this direction, round the end if need be, and plays it. */
function step(direction) {
  byId("downloads")?.close();
  const marked = items.filter((item) => item.node.classList.contains("marked"));
  if (direction < 0) marked.reverse();
  const next = marked.find((item) => selected && (item.index - selected.index) * direction > 0) ?? marked[0];
  if (!next) return say("Nothing is marked.");
  if (byId("status").textContent === "Nothing is marked.") say("");
  goTo(next);
  play(next);
}

const canEdit = () => editable && selected !== null && selected.text !== null;

function edit(text) {
  if (!canEdit()) return;
  addEdit(selected, text);
  showChanged(selected);
}

function showChanged(item) {
  showEdits();
  goTo(item);
}

const undo = () => showChanged(moveEdit("done", "undone"));
const redo = () => showChanged(moveEdit("undone", "done"));

function choose(key) {
  const choice = selected && choicesFor(selected).find((other) => other.key === key);
  if (choice) edit(choice.text);
}

/** The field's text is selected, so what the browser types next replaces it. */
function startTyping() {
  if (!canEdit()) return;
  byId("typed").focus();
  byId("typed").select();
}

// No key that types is a shortcut. These two work wherever the focus is.
const STEP_KEYS = byId("next") ? { ArrowDown: () => step(1), ArrowUp: () => step(-1) } : {};

// These work but for a text field or the dialog.
const PAGE_KEYS = {
  "Shift+Enter": () => playFrom(selected?.start ?? 0),
  "Ctrl+Z": undo,
  "Ctrl+Shift+Z": redo,
  "Ctrl+Y": redo,
  F2: startTyping,
  Delete: () => edit(""),
  Backspace: () => edit(""),
  ...Object.fromEntries([KEEP_KEY, ...ALTERNATIVE_KEYS].map((key) => [key, () => choose(key)])),
};

// These have another meaning on a button or the slider.
const ITEM_KEYS = {
  ArrowRight: () => goTo(items[selected.index + 1]),
  ArrowLeft: () => goTo(items[selected.index - 1]),
  Home: () => goTo(items[0]),
  End: () => goTo(items.at(-1)),
  Enter: () => play(selected),
  " ": () => play(selected),
};

/** As in "Ctrl+Shift+Z". A Mac's Command counts as Ctrl, and its Option turns a digit into a sign. */
function chordOf({ key, code, ctrlKey, metaKey, altKey, shiftKey }) {
  const digit = altKey && /^Digit(\d)$/.exec(code)?.[1];
  const name = digit || (key.length === 1 ? key.toUpperCase() : key);
  return [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && "Shift", name].filter(Boolean).join("+");
}

/** Accents start with a dead key, and Windows reports AltGr as Ctrl with Alt. */
function isTyping(event) {
  if (chordOf(event) === "Ctrl+V") return true;
  return /^(\S|Dead|Process)$/u.test(event.key) && !event.metaKey && (!event.ctrlKey || event.altKey);
}

function onKey(event) {
  if (event.isComposing) return;
  const chord = chordOf(event);
  if (chord === "Escape") stop();
  if (chord === "Escape" && event.target === byId("typed")) {
    saveEdits(beforeTyping);
    showChanged(selected);
  }
  const onPage = !event.target.matches("input:not([type=range])") && !byId("downloads")?.open;
  const action = STEP_KEYS[chord] || (onPage && PAGE_KEYS[chord]) || (itemOf.has(event.target) && ITEM_KEYS[chord]);
  if (action) {
    event.preventDefault();
    action();
  } else if (onPage && isTyping(event)) {
    startTyping();
  }
}

function onTranscriptClick({ target }) {
  const item = itemOf.get(target) ?? items[target.dataset.item];
  if (item) {
    goTo(item);
    play(item);
  } else if (target.matches(".time")) {
    play(timesOf(target.parentNode), { following: true });
  }
}

function showStoredEdits() {
  if (editable) loadEdits();
  showEdits();
}

const BUTTONS = {
  "play-all": () => playFrom(0),
  stop,
  previous: () => step(-1),
  next: () => step(1),
  undo,
  redo,
  download: () => byId("downloads").showModal(),
  close: () => byId("downloads").close(),
  play: () => play(selected),
  context: () => play({ start: selected.start - CONTEXT_SECONDS, end: selected.end + CONTEXT_SECONDS }),
  onward: () => playFrom(selected.start),
};

for (const word of words) {
  shade(word.node, word.confidence);
  word.node.classList.toggle("rejected", word.confidence !== null && word.confidence < page.thresholds.reject);
}
if (items.length) items[0].node.tabIndex = 0;
if (!clips.length) {
  all(".needs-audio").forEach((node) => node.remove());
  all(".time").forEach((node) => node.replaceWith(element("time", node.textContent)));
  say("This page has no audio.");
}
if (editable) {
  byId("audio-file").value = page.audioFile;
  byId("typing").onsubmit = (event) => {
    event.preventDefault();
    edit(byId("typed").value);
  };
  // Each letter counts at once. Were words redrawn on leaving the field, they would move under the click that leaves it.
  byId("typed").onfocus = () => (beforeTyping = edits);
  byId("typed").oninput = () => {
    addEdit(selected, byId("typed").value, beforeTyping);
    showEdits();
  };
  all("[data-format]").forEach((button) => (button.onclick = () => download(button.dataset.format)));
}
for (const [id, action] of Object.entries(BUTTONS)) byId(id)?.addEventListener("click", action);
byId("threshold")?.addEventListener("input", showMarks);
byId("transcript").addEventListener("click", onTranscriptClick);
byId("transcript").addEventListener("focusin", ({ target }) => itemOf.has(target) && select(itemOf.get(target)));
document.addEventListener("keydown", onKey);
// The same page in another tab may have been edited, also while this one waited behind the Back button.
window.addEventListener("storage", ({ key }) => key?.startsWith(STORAGE_KEY) && showStoredEdits());
window.addEventListener("pageshow", ({ persisted }) => (persisted ? showStoredEdits() : showMarks()));
showStoredEdits();
