"""Align a text with a recording, and mark where they differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from typing import Any

from rapidfuzz.distance import Indel

from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.api.stretches import stretches
from sphinx_confidence.api.transcription import decode, join
from sphinx_confidence.decoding.cache import decoder_for
from sphinx_confidence.decoding.decoder import Decoder
from sphinx_confidence.decoding.guarded import SEARCH_KEYS, TEXT_SEARCH
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.audio import Audio, stream_audio
from sphinx_confidence.fusion.model import ModeModel
from sphinx_confidence.lexicon.text import dictionary_form, split_words
from sphinx_confidence.records import Mode, Result, Verdict, Word
from sphinx_confidence.snapshot import GENERIC_OOV

SEARCH = {"lm": None, "bestpath": False, "beam": 1e-100, "pbeam": 1e-100, "wbeam": 1e-80}
WINDOW = 200  # entries of the text that a stretch of up to 30 seconds may reach into
LONGEST_SKIP = 30  # entries, inside a stretch; at its start, any number within the window
SKIP = 1e-12  # the probability of a skip
UNKNOWN_PHONE = 1e-6  # and of each phone that spells an unknown word
SURE_WORDS, SURE_SHARE = 5, 0.2


@dataclass(frozen=True)
class Entry:
    """A word that the dictionary has, or a run of words that it lacks."""

    words: tuple[str, ...]
    token: str


def align(
    audio: Audio, text: str, *, sample_rate: int | None = None, channel: int | None = None, **options: Any
) -> Result:
    """A word for each word of the text. Its `mark` tells if it was "skipped", or is "unknown" to the dictionary."""
    if clashes := [key for key in (*SEARCH_KEYS, "generic_oov") if options.get(key)]:
        raise InputError(f"align searches for the text alone. Leave out {clashes[0]}.")
    decoder = decoder_for(SEARCH | options)
    entries, rate = _entries(decoder, text), int(decoder.config["samprate"])
    found: dict[int, Word] = {}
    results: list[Result] = []
    rest = stretches(stream_audio(audio, rate, sample_rate=sample_rate, channel=channel), rate)
    opening = list(islice(rest, 2))
    for stretch in chain(opening, rest):
        first = next(reversed(found), -1) + 1
        window = entries[first : first + WINDOW]
        if not window:
            break
        _activate(decoder, window)
        result = decode(decoder, stretch)
        if len(opening) > 1 and not _is_on_text(result):
            result = replace(result, words=())
        results.append(result)
        found |= {first + i: word for i, word in _matches(window, result.words).items()}
    return _marked(entries, found, join(results), decoder.mode_model(Mode.ALIGN))


def _entries(decoder: Decoder, text: str) -> list[Entry]:
    spelt = [(word, dictionary_form(decoder.lookup_word, word)) for word in split_words(text)]
    if not spelt:
        raise InputError("the text has no words. Give what is said in the recording.")
    entries = []
    for form, group in groupby(spelt, key=lambda pair: pair[1]):
        words = tuple(word for word, _ in group)
        entries += [Entry((word,), form) for word in words] if form else [Entry(words, GENERIC_OOV)]
    return entries


def _activate(decoder: Decoder, entries: Sequence[Entry]) -> None:
    """State i lies before entry i. Reading may stop anywhere, and an unknown word is any run of phones."""
    mdef, end = load_acoustic_model(decoder.config).mdef, len(entries)
    pieces = [GENERIC_OOV + name for name, filler in zip(mdef.names, mdef.fillers, strict=True) if not filler]
    for piece in pieces:
        if not decoder.lookup_word(piece):
            decoder.add_word(piece, piece.removeprefix(GENERIC_OOV), update=False)
    arcs: list[tuple[Any, ...]] = []
    for i, entry in enumerate(entries):
        if entry.token == GENERIC_OOV:
            arcs += [(source, i + 1, UNKNOWN_PHONE, piece) for piece in pieces for source in (i, i + 1)]
        else:
            arcs.append((i, i + 1, 1.0, entry.token))
        arcs += [(i, later, SKIP) for later in range(i + 1, min(i + 1 + LONGEST_SKIP, end) if i else end)]
        arcs.append((i, end, SKIP))
    decoder.add_fsg(TEXT_SEARCH, decoder.create_fsg(TEXT_SEARCH, 0, end, arcs))
    decoder.activate_search(TEXT_SEARCH)


def _is_on_text(result: Result) -> bool:
    """Any talk fits a short word or two somewhere, so ask for several sure words or a fair share of the time."""
    sure = [word.end - word.start for word in result.words if word.verdict == Verdict.ACCEPT]
    return len(sure) >= SURE_WORDS or sum(sure) >= SURE_SHARE * (result.end - result.start)


def _matches(entries: Sequence[Entry], words: Sequence[Word]) -> dict[int, Word]:
    """The decoder names the words that it passed, but not their places in the text. Take the tightest fit."""
    tokens, heard = [entry.token for entry in entries], [word.word for word in words]
    remaining = iter(enumerate(tokens))
    reach = max((next((i for i, token in remaining if token == word), len(tokens)) for word in heard), default=0)
    blocks = Indel.opcodes(tokens[: reach + 1], heard).as_matching_blocks()
    return {block.a + i: words[block.b + i] for block in blocks for i in range(block.size)}


def _marked(entries: Sequence[Entry], found: dict[int, Word], whole: Result, fitted: ModeModel | None) -> Result:
    words: list[Word] = []
    for i, entry in enumerate(entries):
        now = words[-1].end if words else whole.start
        heard = found.get(i, Word("", now, now))
        if entry.token == GENERIC_OOV:
            step = (heard.end - heard.start) / len(entry.words)
            times = [round(heard.start + step * j, 3) for j in range(len(entry.words) + 1)]
            words += [Word(word, times[j], times[j + 1], mark="unknown") for j, word in enumerate(entry.words)]
        elif i in found:
            words.append(replace(heard, word=entry.words[0]))
        else:
            words.append(Word(entry.words[0], now, now, confidence=0.0, verdict=Verdict.REJECT, mark="skipped"))
    result = replace(whole, words=tuple(words), mode=Mode.ALIGN, oov_regions=(), out_of_domain=None)
    confidences = [word.confidence for word in words if word.confidence is not None]
    if not any(word.mark for word in words):
        return result
    if not confidences:
        return replace(result, confidence=None, expected_accuracy=None, verdict=None)
    accuracy = sum(confidences) / len(confidences)
    verdict = fitted.verdict(accuracy) if fitted else None
    return replace(result, confidence=result.span_model(confidences), expected_accuracy=accuracy, verdict=verdict)
