// The reader's edits, each as [item index, text]. The browser keeps them, so Undo and Redo too outlive a reload.

const STORAGE_KEY = `sphinx-confidence:${page.key}`;
const UNDONE_KEY = `${STORAGE_KEY}:undone`;
const NOT_KEPT = "This browser does not keep your edits. Download the transcript before you close the page.";
let edits = { done: [], undone: [] }; // two stacks, never changed in place
let editedText = new Map(); // by item index

const isEdited = (item) => editedText.has(item.index);
const textOf = (item) => editedText.get(item.index) ?? item.text;
const isMissing = (item) => item.missing && !isEdited(item);

function setEdits(stacks) {
  edits = stacks;
  editedText = new Map(stacks.done);
}

function loadEdits() {
  const stored = (key) => JSON.parse(localStorage.getItem(key)) ?? [];
  try {
    setEdits({ done: stored(STORAGE_KEY), undone: stored(UNDONE_KEY) });
  } catch {
    say(NOT_KEPT);
  }
}

function saveEdits(stacks) {
  setEdits(stacks);
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(stacks.done));
    localStorage.setItem(UNDONE_KEY, JSON.stringify(stacks.undone));
  } catch {
    say(NOT_KEPT);
    window.onbeforeunload = (event) => event.preventDefault();
  }
}

/** Each letter that is typed builds on the same `earlier` edits, so that Undo takes back the whole word. */
function addEdit(item, typed, earlier = edits) {
  const text = typed.replace(/[\s\p{Cc}]+/gu, " ").trim();
  const repeated = new Map(earlier.done).get(item.index) === text;
  saveEdits(repeated ? earlier : { done: [...earlier.done, [item.index, text]], undone: [] });
}

/** Moves the top edit of one stack to the other, and returns the item that changed, if any. */
function moveEdit(from, to) {
  const moved = edits[from].at(-1);
  if (!moved) return null;
  saveEdits({ [from]: edits[from].slice(0, -1), [to]: [...edits[to], moved] });
  return items[moved[0]];
}
