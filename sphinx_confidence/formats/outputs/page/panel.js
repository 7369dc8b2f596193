// The side panel for one item. Text from the transcript is only ever set as text.

const KEEP_KEY = "Ctrl+Enter";
const ALTERNATIVE_KEYS = [..."12345"].map((digit) => `Alt+${digit}`);

const shown = (value) => (value === null ? "-" : value.toFixed(2));
const percent = (value) => (value < 0.005 ? "<1%" : `${Math.round(100 * value)}%`);

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function shade(node, confidence) {
  if (confidence === null) node.classList.add("unscored");
  else node.style.setProperty("--doubt", (1 - confidence).toFixed(2));
}

function fill(id, children) {
  byId(id).replaceChildren(...children);
  byId(id).closest("section").hidden = !children.length;
}

function phoneBox([label, confidence, start, end]) {
  const box = element(clips.length ? "button" : "span", `${label}\n${shown(confidence)}`);
  box.className = "phone";
  box.onclick = () => play({ start, end });
  shade(box, confidence);
  return box;
}

/** What the reader can put in the item's place, each with its key. */
function choicesFor(item) {
  if (item.text === null) return [];
  const choices = item.alternatives.map(([text, probability], index) => ({
    key: ALTERNATIVE_KEYS[index] ?? "",
    text,
    label: `${text || "Nothing was said"} ${percent(probability)}`,
  }));
  const kept = item.mark === "skipped" ? item.label : item.text;
  if (!item.missing) choices.push({ key: KEEP_KEY, text: kept, label: `Keep “${item.label}”` });
  if (!item.alternatives.some(([text]) => !text)) choices.push({ key: "Del", text: "", label: "Nothing was said" });
  return choices;
}

function choiceButton(item, choice, onChoice) {
  const button = element("button", element("kbd", choice.key), choice.label);
  button.setAttribute("aria-pressed", isEdited(item) && textOf(item) === choice.text);
  button.onclick = () => onChoice(choice.text);
  return button;
}

function notesFor(item) {
  const notes = [...item.notes, ...item.changes, `${shown(item.start)} to ${shown(item.end)} s`];
  if (!isEdited(item) || textOf(item) === item.label) return notes;
  return [textOf(item) ? `you made it “${textOf(item)}”` : "you removed it", ...notes];
}

function showDetails(item, onChoice) {
  byId("hint").hidden = true;
  byId("details").hidden = false;
  byId("label").textContent = item.label;
  byId("confidence").textContent = item.confidence === null ? "" : shown(item.confidence);
  byId("notes").textContent = notesFor(item).join(" · ");
  if (clips.length) byId("play").hidden = item.end <= item.start;
  if (byId("editor")) {
    fill("choices", choicesFor(item).map((choice) => choiceButton(item, choice, onChoice)));
    byId("typed").value = isMissing(item) ? "" : textOf(item);
  }
  fill("phones", item.phones.map(phoneBox));
  fill("reasons", item.reasons.map((cells) => element("tr", ...cells.map((cell) => element("td", cell)))));
  fill("rules", item.rules.map((rule) => element("li", rule)));
}
