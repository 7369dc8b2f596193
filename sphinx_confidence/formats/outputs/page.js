"use strict";

const CONTEXT_SECONDS = 1.5;
const byId = (id) => document.getElementById(id);
const items = [...document.querySelectorAll(".item")];
const details = new Map(items.map((item) => [item, JSON.parse(item.dataset.details)]));
const words = items.filter((item) => item.classList.contains("word"));
const clips = [...document.querySelectorAll(".clip")];
const times = (element) => [Number(element.dataset.start), Number(element.dataset.end)];
const shown = (value) => (value === null ? "-" : value.toFixed(2));
let selected = null;

// Playing. Web Audio starts and stops on the sample, which an audio element cannot.

let audio = null;
let sources = [];

function decode(clip) {
  return audio.decodeAudioData(Uint8Array.from(atob(clip.textContent), (char) => char.charCodeAt(0)).buffer);
}

function stop() {
  sources.forEach((source) => source.stop());
  sources = [];
}

async function play(start, end) {
  stop();
  const needed = clips.filter((clip) => times(clip)[0] < end && times(clip)[1] > start);
  if (end <= start || !needed.length) return;
  const mine = sources;
  try {
    audio ??= new AudioContext();
    const buffers = await Promise.all(needed.map(decode));
    if (mine !== sources) return; // stopped, or another word was chosen meanwhile
    let when = audio.currentTime + 0.02;
    needed.forEach((clip, index) => {
      const [first, last] = times(clip);
      const from = Math.max(start, first);
      const length = Math.min(end, last) - from;
      const source = new AudioBufferSourceNode(audio, { buffer: buffers[index] });
      source.connect(audio.destination);
      source.start(when, from - first, length);
      sources.push(source);
      when += length;
    });
  } catch (error) {
    byId("status").textContent = `This browser cannot play the audio: ${error.message}`;
  }
}

// Showing. Text from the transcript is only ever set as text.

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function shade(node, confidence) {
  if (confidence === null) node.classList.add("unscored");
  else node.style.setProperty("--doubt", (1 - confidence).toFixed(2));
}

function phoneButton([name, confidence, start, end]) {
  const button = element("button", `${name}\n${shown(confidence)}`);
  button.className = "phone";
  button.onclick = () => play(start, end);
  shade(button, confidence);
  return button;
}

function fill(id, children) {
  byId(id).replaceChildren(...children);
  byId(id).closest("section").hidden = !children.length;
}

function select(item) {
  // The transcript is one tab stop, so that Tab reaches the details at once.
  (selected ?? items[0]).tabIndex = -1;
  selected?.classList.remove("selected");
  selected = item;
  item.tabIndex = 0;
  item.classList.add("selected");
  const { confidence, notes, phones = [], reasons = [], rules = [] } = details.get(item);
  byId("hint").hidden = true;
  byId("details").hidden = false;
  byId("label").textContent = item.textContent;
  byId("confidence").textContent = confidence === null ? "no score" : shown(confidence);
  byId("notes").textContent = [...notes, `${times(item).map(shown).join(" to ")} s`].join(" · ");
  fill("phones", phones.map(phoneButton));
  fill("reasons", reasons.map((cells) => element("tr", ...cells.map((cell) => element("td", cell)))));
  fill("rules", rules.map((rule) => element("li", rule)));
}

function applyThreshold() {
  const threshold = byId("threshold").valueAsNumber;
  let count = 0;
  for (const word of words) {
    const { confidence } = details.get(word);
    count += word.classList.toggle("below", confidence !== null && confidence < threshold);
  }
  byId("count").textContent = `${shown(threshold)}: ${count} of ${words.length} words`;
}

function onKey(event) {
  const index = items.indexOf(event.target);
  if (index < 0 || event.ctrlKey || event.metaKey || event.altKey) return;
  const nextBelow = (order) => order.find((item) => item.classList.contains("below"))?.focus();
  const others = [...items.slice(index + 1), ...items.slice(0, index)];
  const action = {
    ArrowRight: () => items[index + 1]?.focus(),
    ArrowLeft: () => items[index - 1]?.focus(),
    Home: () => items[0].focus(),
    End: () => items.at(-1).focus(),
    n: () => nextBelow(event.shiftKey ? others.reverse() : others),
    Enter: () => event.target.click(),
    " ": () => event.target.click(),
  }[event.key === "N" ? "n" : event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

for (const word of words) {
  const { confidence } = details.get(word);
  shade(word, confidence);
  word.title = `confidence ${shown(confidence)}`;
}
if (items.length) items[0].tabIndex = 0;
else byId("hint").textContent = "No words were heard.";
if (!clips.length) {
  byId("controls").hidden = true;
  byId("status").textContent = "This page has no audio.";
}
applyThreshold();

byId("threshold").oninput = applyThreshold;
byId("play").onclick = () => play(...times(selected));
byId("context").onclick = () => play(times(selected)[0] - CONTEXT_SECONDS, times(selected)[1] + CONTEXT_SECONDS);
byId("transcript").addEventListener("keydown", onKey);
byId("transcript").addEventListener("focusin", ({ target }) => details.has(target) && select(target));
byId("transcript").addEventListener("click", ({ target }) => {
  if (details.has(target)) select(target);
  if (target.dataset.start) play(...times(target));
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && stop());
