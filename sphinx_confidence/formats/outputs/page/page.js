// Selecting, marking and editing, and the controls that lead to them.

const CONTEXT_SECONDS = 1.5;
const editable = Boolean(byId("editor"));
const words = items.filter((item) => item.kind === "word");
let selected = null;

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
  byId("undo")?.setAttribute("aria-disabled", !edits.length);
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
  const marked = items.filter((item) => item.node.classList.contains("marked"));
  if (direction < 0) marked.reverse();
  const next = marked.find((item) => selected && (item.index - selected.index) * direction > 0) ?? marked[0];
  if (!next) return say("Nothing is marked.");
  if (byId("status").textContent === "Nothing is marked.") say("");
  goTo(next);
  play(next);
}

function edit(text) {
  if (!editable || !selected || selected.text === null) return;
  addEdit(selected, text);
  showEdits();
  goTo(selected);
}

function undo() {
  if (!edits.length) return;
  const item = removeLastEdit();
  showEdits();
  goTo(item);
}

function choose(key) {
  const choice = selected && choicesFor(selected).find((other) => other.key === key);
  if (choice) edit(choice.text);
}

function startTyping() {
  if (!editable || !selected) return;
  byId("typed").focus();
  byId("typed").select();
}

// These keys work wherever the focus is, but for a text field.
const PAGE_KEYS = {
  n: (event) => {
    byId("downloads")?.close();
    if (byId("next")) step(event.shiftKey ? -1 : 1);
  },
  p: () => playFrom(selected?.start ?? 0),
  e: startTyping,
  k: () => choose("K"),
  u: undo,
  delete: () => edit(""),
  backspace: () => edit(""),
  ...Object.fromEntries([..."12345"].map((key) => [key, () => choose(key)])),
};

// These have another meaning on a button or the slider.
const ITEM_KEYS = {
  arrowright: () => goTo(items[selected.index + 1]),
  arrowleft: () => goTo(items[selected.index - 1]),
  home: () => goTo(items[0]),
  end: () => goTo(items.at(-1)),
  enter: () => play(selected),
  " ": () => play(selected),
};

function actionFor(event) {
  const key = event.key.toLowerCase();
  if (event.altKey || event.target.matches("input:not([type=range])")) return null;
  if (byId("downloads")?.open && key !== "n") return null;
  if (event.ctrlKey || event.metaKey) return key === "z" && !event.shiftKey ? undo : null;
  return PAGE_KEYS[key] ?? (itemOf.has(event.target) ? ITEM_KEYS[key] : null);
}

function onKey(event) {
  if (event.key === "Escape") {
    stop();
    if (event.target === byId("typed")) goTo(selected);
  }
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action(event);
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
  // Words that were typed count when the reader moves on, as with Next. Only Esc discards them.
  byId("typed").onchange = () => {
    addEdit(selected, byId("typed").value);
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
window.addEventListener("storage", ({ key }) => key === STORAGE_KEY && showStoredEdits());
window.addEventListener("pageshow", ({ persisted }) => (persisted ? showStoredEdits() : showMarks()));
showStoredEdits();
