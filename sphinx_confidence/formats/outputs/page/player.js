// Playing. Web Audio starts and stops on the sample, which an audio element cannot.

const LEAD_SECONDS = 0.02;
const FOLLOW_MILLISECONDS = 80;
const clips = all(".clip").map((node) => ({ ...timesOf(node), node }));
let audio = null;
let playback = null; // its sources, and `origin`: the audio clock's time at second 0 of the recording

function decode(clip) {
  const bytes = Uint8Array.from(atob(clip.node.textContent), (char) => char.charCodeAt(0));
  return audio.decodeAudioData(bytes.buffer);
}

function stop() {
  if (!playback) return;
  playback.sources.forEach((source) => source.stop());
  clearInterval(playback.follower);
  playback.spoken?.node.classList.remove("spoken");
  playback = null;
  byId("stop").setAttribute("aria-disabled", true);
}

/** Resolves when this clip's part of the span has been played or stopped. */
function schedule(clip, buffer, span) {
  const from = Math.max(span.start, clip.start);
  const source = new AudioBufferSourceNode(audio, { buffer });
  const { sources, origin } = playback;
  source.connect(audio.destination);
  source.start(origin + from, from - clip.start, Math.min(span.end, clip.end) - from);
  sources.add(source);
  return new Promise((resolve) => (source.onended = resolve)).then(() => sources.delete(source));
}

function follow() {
  const now = audio.currentTime - playback.origin;
  const spoken = items.find((item) => item.start <= now && now < item.end);
  if (spoken === playback.spoken) return;
  playback.spoken?.node.classList.remove("spoken");
  playback.spoken = spoken;
  spoken?.node.classList.add("spoken");
  spoken?.node.scrollIntoView({ block: "nearest" });
}

/** Two clips are decoded at a time, while the one before them plays: a decoded hour would fill the memory. */
async function play(span, { following = false } = {}) {
  stop();
  const waiting = clips.filter((clip) => clip.start < span.end && clip.end > span.start);
  if (span.end <= span.start || !waiting.length) return;
  const mine = { sources: new Set() };
  playback = mine;
  byId("stop").setAttribute("aria-disabled", false);
  try {
    audio ??= new AudioContext();
    audio.resume(); // a phone suspends it while the page is out of sight
    if (following) mine.follower = setInterval(follow, FOLLOW_MILLISECONDS);
    while (waiting.length && playback === mine) {
      const pair = waiting.splice(0, 2);
      const buffers = await Promise.all(pair.map(decode));
      if (playback !== mine) return; // stopped, or something else was chosen meanwhile
      mine.origin ??= audio.currentTime + LEAD_SECONDS - Math.max(span.start, pair[0].start);
      const ends = pair.map((clip, index) => schedule(clip, buffers[index], span));
      await (waiting.length ? ends[0] : ends.at(-1));
    }
  } catch (error) {
    say(`This browser cannot play the audio: ${error.message}`);
  }
  if (playback === mine) stop();
}

function playFrom(start) {
  play({ start, end: Infinity }, { following: true });
}
