// The edited transcript as a file. Each format gives its content, and what the reader should know of it.

const CUE_CHARACTERS = 84; // two lines of a subtitle
const CUE_SECONDS = 7;
const CUE_PAUSE = 1;
const SHORTEST_CUE = 0.5;
const INERT = { "<": "＜", ">": "＞", "{": "｛", "}": "｝", "\\": "＼" }; // SRT has markup, but no way to escape it

const spokenItems = (paragraph) => paragraph.items.filter(textOf);
const spaced = (text) => (/[\p{L}\p{N}][-‐‑–—/]+$/u.test(text) ? text : `${text} `); // "well-" joins "known"
const joined = (list) => list.map(textOf).map(spaced).join("").trimEnd();

function asText() {
  const lines = paragraphs.map((paragraph) => joined(spokenItems(paragraph))).filter(Boolean);
  return { content: lines.map((line) => `${line}\n`).join("") };
}

function fitsCue(cue, item) {
  const last = cue.at(-1);
  if (/[.?!]$/.test(textOf(last)) || item.start - last.end > CUE_PAUSE) return false;
  return joined([...cue, item]).length <= CUE_CHARACTERS && item.end - cue[0].start <= CUE_SECONDS;
}

/** A word without a time of its own, such as a skipped one that the reader kept, joins its neighbour's cue. */
function cuesOf(paragraph) {
  const cues = [];
  for (const item of spokenItems(paragraph)) {
    const cue = cues.at(-1);
    if (cue && (item.end <= item.start || cue.at(-1).end <= cue[0].start || fitsCue(cue, item))) cue.push(item);
    else cues.push([item]);
  }
  return cues;
}

function inTwoLines(text) {
  const space = text.length > CUE_CHARACTERS / 2 ? text.indexOf(" ", text.length / 2 - 3) : -1;
  return space < 0 ? text : `${text.slice(0, space)}\n${text.slice(space + 1)}`;
}

function asSrt() {
  const clock = (seconds) => new Date(Math.round(seconds * 1000)).toISOString().slice(11, 23).replace(".", ",");
  const cues = paragraphs.flatMap(cuesOf);
  const blocks = cues.map((cue, index) => {
    const start = cue[0].start;
    const end = Math.min(Math.max(cue.at(-1).end, start + SHORTEST_CUE), cues[index + 1]?.[0].start ?? Infinity);
    const text = joined(cue).replace(/./g, (char) => INERT[char] ?? char);
    return `${index + 1}\n${clock(start)} --> ${clock(end)}\n${inTwoLines(text)}\n\n`;
  });
  return { content: blocks.join("") };
}

/** A row that lacks some of its speech would teach a model that right words are wrong, so it is left out. */
function asManifest() {
  const path = byId("audio-file").value.trim().replace(/^"(.*)"$/, "$1"); // Windows copies a path in quotes
  if (!path) return { content: "", note: "Give the recording's path first." };
  const timed = paragraphs.filter((paragraph) => paragraph.end > paragraph.start);
  const complete = timed.filter((paragraph) => !paragraph.items.some(isMissing));
  const rows = complete.map((paragraph) => ({
    audio_filepath: path,
    channel_selector: page.channel ?? undefined,
    sound_track: page.track ?? undefined,
    offset: paragraph.start,
    duration: Number((paragraph.end - paragraph.start).toFixed(3)),
    text: joined(spokenItems(paragraph)),
  }));
  const left = timed.length - complete.length;
  const remedy = "Type the words of each marked gap, or choose “Nothing was said”.";
  return {
    content: rows.map((row) => `${JSON.stringify(row)}\n`).join(""),
    note: left ? `Left out: ${left} of ${timed.length} paragraphs, with speech that has no words yet. ${remedy}` : "",
  };
}

function download(format) {
  const { content, note } = { txt: asText, srt: asSrt, jsonl: asManifest }[format]();
  byId("download-status").textContent = note || (content ? "" : "There are no words to download.");
  if (!content) return;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = `${page.title.replace(/\.[^.]*$/, "") || "transcript"}.${format}`;
  link.click();
}
