// Where a reading differs from its text, in sentences. What the reader typed or kept outweighs what was heard.

const WORDS_QUOTED = 8;
const LISTED_OPEN = 8; // a longer list starts folded
const DIFFERENCES = ["misread", "in doubt", "not in the dictionary", "skipped", "added"]; // `Difference` in items.py

const bare = (text) => text.replace(/^["“”(]+|[.,;:!?"“”)]+$/g, "");

function quoted(labels) {
  const half = WORDS_QUOTED / 2;
  const kept = labels.length > WORDS_QUOTED ? [...labels.slice(0, half), "…", ...labels.slice(-half)] : labels;
  return `“${bare(kept.join(" "))}”`;
}

function differenceOf(item) {
  if (!isEdited(item)) return item.difference;
  if (item.kind !== "word") return textOf(item) ? "added" : null;
  if (!textOf(item)) return "skipped";
  return bare(textOf(item)).toLowerCase() === bare(item.label).toLowerCase() ? null : "misread";
}

/** Skipped words in a row share one entry. */
function findDifferences() {
  const found = [];
  let wordBefore = null;
  for (const item of items) {
    const kind = differenceOf(item);
    const last = found.at(-1);
    const continues = kind === "skipped" && last?.kind === kind && last.run.at(-1).index === item.index - 1;
    if (continues) last.run.push(item);
    else if (kind) found.push({ kind, run: [item], wordBefore });
    if (item.kind === "word") wordBefore = item;
  }
  return found;
}

function sentenceFor({ kind, run, wordBefore }) {
  const [item] = run;
  const written = quoted(run.map((word) => word.label));
  if (kind === "skipped") return run.length > 1 ? `${run.length} words were skipped: ${written}.` : `${written} was skipped.`;
  const said = isEdited(item) && quoted([textOf(item)]);
  if (kind !== "added") return said ? `${written} was read as ${said}.` : `${written} ${item.finding}.`;
  const where = wordBefore ? `after ${quoted([wordBefore.label])}` : "before the text";
  return said ? `${said} was added ${where}.` : `Speech was added ${where}, for ${(item.end - item.start).toFixed(1)} s.`;
}

function countOf(kind, found) {
  const count = found.filter((entry) => entry.kind === kind).flatMap((entry) => entry.run).length;
  return count ? `${count} ${kind === "added" ? "passage" : "word"}${count > 1 ? "s" : ""} ${kind}` : "";
}

function entryFor(difference) {
  const button = element("button", sentenceFor(difference));
  button.dataset.item = difference.run[0].index;
  button.tabIndex = -1;
  return element("li", button);
}

function showDifferences() {
  const found = findDifferences();
  const counts = DIFFERENCES.map((kind) => countOf(kind, found)).filter(Boolean);
  const none = `No difference from the text ${edits.done.length ? "is left" : "was found"}.`;
  const [summary, list] = byId("differences").children;
  if (!summary.textContent) byId("differences").open = found.length <= LISTED_OPEN;
  summary.textContent = counts.join(", ") || none;
  list.replaceChildren(...found.map(entryFor));
}
