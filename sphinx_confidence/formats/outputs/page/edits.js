// The reader's edits, oldest first, as [item index, text]. The browser keeps them, so Undo too outlives a reload.

const STORAGE_KEY = `sphinx-confidence:${page.key}`;
const NOT_KEPT = "This browser does not keep your edits. Download the transcript before you close the page.";
let edits = [];
let editedText = new Map(); // by item index

const isEdited = (item) => editedText.has(item.index);
const textOf = (item) => editedText.get(item.index) ?? item.text;
const isMissing = (item) => item.missing && !isEdited(item);

function setEdits(list) {
  edits = list;
  editedText = new Map(list);
}

function loadEdits() {
  try {
    setEdits(JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? []);
  } catch {
    say(NOT_KEPT);
  }
}

function saveEdits(list) {
  setEdits(list);
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(list));
  } catch {
    say(NOT_KEPT);
    window.onbeforeunload = (event) => event.preventDefault();
  }
}

function addEdit(item, typed) {
  const text = typed.replace(/[\s\p{Cc}]+/gu, " ").trim();
  if (editedText.get(item.index) !== text) saveEdits([...edits, [item.index, text]]);
}

/** Returns the item that changed. */
function removeLastEdit() {
  const [index] = edits.at(-1);
  saveEdits(edits.slice(0, -1));
  return items[index];
}
