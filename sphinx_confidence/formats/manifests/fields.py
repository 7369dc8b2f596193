"""What the manifest formats have in common: audio paths, parts of files, channels, marked-up text."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sphinx_confidence.formats.files import THOUSANDS_OR_DECIMAL, parse_number, parse_seconds, plain_path
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import InputError

NOT_IN_A_PATH = re.compile("[\x00-\x1f\ud800-\udfff]")
CHANNEL = re.compile("[0-9]{1,3}")
# A row's choices among a file's sounds, with their keys in JSON lines. A plain "track" is more often an album's.
CHOICES = {"channel": "channel_selector", "track": "sound_track"}
NOT_A_WORD = re.compile(r"<.*>|\[.*\]|\+\+.*\+\+|!SIL")

# The names of time columns, as `plain_name` leaves them.
TIME_NAME = re.compile(
    "(?:segment|seg|utterance|utt|clip|audio|speech|time|t)?"
    "(?:(?P<start>start|begin|beg|onset|from|[tx]min)|(?P<offset>offset)|(?P<end>end|stop|finish|until|to|[tx]max)"
    "|(?P<duration>duration|dur|length))(?:time|timestamp|at)?(?:in)?"
    "(?:(?:s|secs?|seconds?|ssmsec|hhmmssms)?|(?P<milli>ms|msecs?|millis|milliseconds?)"
    "|(?P<other>samples?|frames?|index|idx|mins?|minutes?))"
)
CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):([0-5]\d(?:[.,]\d{1,9})?)")

Rows = Mapping[int, Recording]  # some of a manifest's, by their places in it; perhaps with a new channel or track
# From a name such as "kept", rows, and the folder that they go to, to the text of each file by its path in there.
Subset = Callable[[str, Rows, Path], dict[str, str]]
TimeColumns = dict[str, tuple[int, bool]]  # for "start", "duration" and "end": the place, and if it is in milliseconds


@dataclass(frozen=True)
class Manifest:
    """A manifest's rows, and a writer of some of them in the same format and with all their fields."""

    rows: list[Recording]
    subset: Subset


def audio_path(name: str, folders: Iterable[Path], source: str, suffixes: Iterable[str] = ("",)) -> Path:
    """Returns the first place where the file is, or else the first place where it might have been."""
    if not name or NOT_IN_A_PATH.search(name):
        raise InputError(f"{source}: the audio path is {name[:80]!r}. Give the path of a file.")
    name = name.replace("\\", "/")  # written on Windows
    name = os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on a file called ~take2.wav)
    places = [folder / (name + suffix) for folder in folders for suffix in suffixes]
    if len(places) == 1:
        return places[0]
    return next(filter(os.path.isfile, places), places[0])  # unlike Path.is_file, never raises on a long name


def path_from(folder: Path, written: str, file: Path) -> str:
    """Returns the path as it was written if that leads to the file from the folder too, or else an absolute one."""
    return written if os.path.realpath(folder / written) == os.path.realpath(file) else str(plain_path(file))


def plain_name(name: str) -> str:
    """Returns a column's name in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def time_columns(names: Sequence[str], source: str) -> TimeColumns:
    """Returns the columns that choose a part of the audio. Names that can be read in two ways are refused."""
    matches = {i: match for i, name in enumerate(names) if (match := TIME_NAME.fullmatch(plain_name(name)))}
    if not {"from", "to"} <= {match[0] for match in matches.values()}:  # either alone is hardly a time
        matches = {i: match for i, match in matches.items() if match[0] not in ("from", "to")}
    roles = {role: [i for i in matches if matches[i][role]] for role in ("start", "offset", "end", "duration")}
    follows_onset = any(matches[i]["start"] == "onset" for i in roles["start"])  # as phoneticians use the words
    roles["end" if follows_onset else "start"] += roles.pop("offset")
    if not roles["start"]:
        if roles["end"]:
            name = names[roles["end"][0]]
            raise InputError(f'{source}: "{name}" has no start beside it. Name the times "start" and "end".')
        return {}
    if roles["end"]:
        del roles["duration"]
    columns = {}
    for role, places in roles.items():
        in_seconds = [i for i in places if not matches[i]["milli"] and not matches[i]["other"]]
        usable = in_seconds or [i for i in places if matches[i]["milli"]]
        if len(usable) > 1:
            first, second = (names[i] for i in sorted(usable)[:2])
            raise InputError(f'{source}: both "{first}" and "{second}" may be the {role}. Rename one.')
        if usable:
            columns[role] = usable[0], not in_seconds
        elif places:
            raise InputError(f'{source}: "{names[places[0]]}" is not in seconds. Convert it, and name it "{role}".')
    return columns


def part_in(cells: Sequence[str], columns: TimeColumns, source: str) -> tuple[float, float | None]:
    """Returns the offset and duration that a row's cells give."""
    times = {role: _in_seconds(cells[i], is_milli) for role, (i, is_milli) in columns.items()}
    return parse_part(times.get("start", ""), times.get("duration", ""), times.get("end", ""), source)


def _in_seconds(cell: str, is_milli: bool) -> str:
    """Returns the cell's time in seconds. What is no clear time stays as it is, for the error's sake."""
    if clock := CLOCK.fullmatch(cell):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return f"{3600 * hours + 60 * minutes + seconds:.6f}"
    number = parse_number(cell)
    return str(number / 1000) if is_milli and number and not THOUSANDS_OR_DECIMAL.fullmatch(cell) else cell


def parse_part(offset: str, duration: str, end: str, source: str) -> tuple[float, float | None]:
    """Returns the offset and duration from cells that may be empty. A duration alone only notes the file's length."""
    if not offset and not end:
        return 0.0, None
    start = parse_seconds(offset or "0", "offset", source)
    if end:
        length = round(parse_seconds(end, "end", source) - start, 6)
    elif duration:
        length = parse_seconds(duration, "duration", source)
    else:
        return start, None
    if length <= 0:
        raise InputError(f"{source}: the part from {start:g} s to {start + length:g} s is empty. Correct its times.")
    return start, length


def parse_track(cell: str, source: str) -> int | None:
    if cell and not CHANNEL.fullmatch(cell.removesuffix(".0")):
        raise InputError(f"{source}: the sound track is {cell[:40]!r}. Give its number, counted from 0.")
    return int(float(cell)) if cell else None


def new_choices(row: Recording, listed: Recording) -> dict[str, int]:
    """Returns the channel and the track, by those names, where the row has one that the manifest did not list."""
    return {key: getattr(row, key) for key in CHOICES if getattr(row, key) != getattr(listed, key)}


def refuse_choices(rows: Rows, form: str, keys: Iterable[str] = CHOICES) -> None:
    """Refuses rows whose channel or track the format cannot name: they would stand for audio never checked."""
    for key in keys:
        if any(getattr(row, key) is not None for row in rows.values()):
            raise InputError(f"{form} cannot name a {key}. Leave out --{key}, or list the rows in a CSV file.")


def spoken_words(text: str) -> str:
    """Returns the text without a training transcript's marks: `<s>`, `[noise]`, `++UM++`, and the 3 in `to(3)`."""
    return " ".join(base_word(token) for token in text.split() if not NOT_A_WORD.fullmatch(token))


def split_id(line: str) -> tuple[str, str]:
    key, *rest = line.split(maxsplit=1)
    return key, "".join(rest)
