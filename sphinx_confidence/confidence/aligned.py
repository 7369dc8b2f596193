"""Scores a known text against audio: the text of `align`, or the phrase of a keyword hit."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.arrays import Floats
from sphinx_confidence.confidence.fusion import Scored, extra_speech_records
from sphinx_confidence.confidence.model import ModeModel
from sphinx_confidence.confidence.scorer import ScoredUtterance, Scorer
from sphinx_confidence.confidence.sugeno import with_limit
from sphinx_confidence.confidence.verdicts import utterance_verdict, verdict
from sphinx_confidence.lexicon.g2p import variants
from sphinx_confidence.lexicon.readings import SpokenWord, TextItem
from sphinx_confidence.lexicon.terms import Aside
from sphinx_confidence.lexicon.text import Lookup, base_word
from sphinx_confidence.records import Mode, Result, Verdict, Word
from sphinx_confidence.search.lattice import filler_token, tokens_of
from sphinx_confidence.search.text import Placed, TextSearch
from sphinx_confidence.snapshot import Snapshot, Token

PASSAGE_FRAMES = 2000  # that are scored as one utterance, at most
LONG_PAUSE = 300  # frames between two words that always end a passage
MARGIN_FRAMES = 150  # around a passage's words that belong to it
HARMLESS_SPEECH = 0.3  # seconds off the text, such as a breath, that the fusions alone judge
HALVING_SPEECH = 0.15  # and each further stretch this long halves the confidence
HEARD_BEFORE_HIT = 100  # frames that the network is given
SEARCHED_BEFORE_HIT = 30


@dataclass(frozen=True, eq=False)
class TextAligner:
    """A whole recording, heard by the network or else by the Gaussians."""

    snapshot: Snapshot  # without words
    posteriors: Posteriors
    phones: Floats  # probabilities [frame, phone]

    def score_utterance(self, scorer: Scorer, passage: Snapshot) -> ScoredUtterance:
        frames = slice(passage.first_frame, passage.first_frame + len(passage.cepstra))
        return scorer.score_utterance(passage, None, self.posteriors.at(frames))


def follow(scorer: Scorer, reading: TextAligner, items: Sequence[TextItem]) -> list[Placed]:
    """Returns the words of the text that were read, in order."""
    search = TextSearch(items, lambda frames: scorer.frame_scores(reading.posteriors.at(frames)), scorer.acoustic.mdef)
    return search(reading.phones) if len(reading.phones) else []


def heard_asides(scorer: Scorer, reading: TextAligner, items: Sequence[TextItem]) -> set[Aside]:
    """Returns the asides of which half the words or more were said. A cough in the place of "[cough]" is not."""
    path = follow(scorer, reading, items)
    if not any(placed.item is not None and items[placed.item].aside for placed in path):
        return set()
    balance: dict[Aside, int] = defaultdict(int)
    for item, word in zip(items, _result(scorer, reading, items, path).words, strict=True):
        if item.aside:
            balance[item.aside] += 1 if word.verdict in (Verdict.ACCEPT, Verdict.CONFIRM) else -1
    return {aside for aside, lead in balance.items() if lead >= 0}


def aligned_result(scorer: Scorer, reading: TextAligner, items: Sequence[TextItem]) -> Result:
    return _result(scorer, reading, items, follow(scorer, reading, items))


def _result(scorer: Scorer, reading: TextAligner, items: Sequence[TextItem], path: Sequence[Placed]) -> Result:
    fitted = scorer.corrected.get(Mode.ALIGN) or scorer.modes[Mode.ALIGN]
    rate = scorer.bank.frate
    passages = [reading.score_utterance(scorer, one).score(one, fitted) for one in passages_of(path, reading.snapshot)]
    words = tuple(_words(items, path, passages, fitted, rate))
    spans = np.array([(placed.step.start, placed.step.end) for placed in path], dtype=np.intp).reshape(-1, 2)
    extra = extra_speech_records(spans, reading.phones, scorer.acoustic.mdef, 0, rate)
    bare = Result(words, end=len(reading.phones) / rate, mode=Mode.ALIGN, extra_speech=extra, span_model=fitted.span)
    # A frame is counted from the start of its window, but what it hears lies around the window's middle.
    lag = (scorer.bank.frame_size - scorer.bank.frame_shift) / 2 / scorer.bank.samprate
    bare = replace(bare.shifted(round(lag, 3)), start=0.0)
    confidences = [word.confidence for word in words if word.confidence is not None]
    if not confidences:
        return replace(bare, confidence=None, expected_accuracy=None, verdict=None)
    off_text = max(sum(part.end - part.start for part in extra) - HARMLESS_SPEECH, 0)
    whole = min(math.prod(passage.confidence for passage in passages), *confidences, 0.5 ** (off_text / HALVING_SPEECH))
    return replace(
        bare,
        confidence=whole,
        expected_accuracy=sum(confidences) / len(confidences),
        verdict=utterance_verdict(Mode.ALIGN, whole, confidences, fitted.thresholds),
        thresholds=fitted.thresholds,
    )


def passages_of(path: Sequence[Placed], whole: Snapshot) -> Iterator[Snapshot]:
    """Yields the words in utterances of the length that the fusions know, cut at the longest pauses."""
    tokens = tokens_of([placed.step for placed in path])
    spans = [(token.start_frame, token.end_frame) for token in tokens]
    pauses = [after.start_frame - before.end_frame for before, after in pairwise(tokens)]
    for first, last in cut_passages(spans, pauses, LONG_PAUSE):
        start = max(tokens[first].start_frame - MARGIN_FRAMES, tokens[first - 1].end_frame + 1 if first else 0)
        end = min(
            tokens[last - 1].end_frame + MARGIN_FRAMES, tokens[last].start_frame if last < len(tokens) else math.inf
        )
        frames = slice(start, int(end) + (last == len(tokens)))
        own = tuple(_with_pauses(tokens[first:last]))
        if not all(token.filler for token in own):
            yield Snapshot(Mode.ALIGN, own, start, whole.log_mel[frames], whole.cepstra[frames])


def cut_passages(spans: Sequence[tuple[int, int]], merits: Sequence[int], long_pause: int) -> Iterator[tuple[int, int]]:
    """Yields each passage's first word and the one after its last. `merits` rates the cut after each word, from 0."""
    first = 0
    while first < len(spans):
        last = _passage_end(spans, merits, long_pause, first)
        yield first, last
        first = last


def _passage_end(spans: Sequence[tuple[int, int]], merits: Sequence[int], long_pause: int, first: int) -> int:
    opening = spans[first][0]
    best = (-1, first + 1)
    for i in range(first + 1, len(spans)):
        start, end = spans[i]
        if start - spans[i - 1][1] > long_pause:
            return i
        if start - opening > PASSAGE_FRAMES // 4:
            best = max(best, (merits[i - 1], i))
        if end - opening > PASSAGE_FRAMES:
            return best[1]
    return len(spans)


def _with_pauses(tokens: Sequence[Token]) -> Iterator[Token]:
    """Yields the tokens with fillers in their gaps, as a word's outer phones sound different beside a pause."""
    for before, token in zip([tokens[0], *tokens], tokens, strict=False):
        if token.start_frame > before.end_frame + 1:
            yield filler_token(before.end_frame + 1, token.start_frame)
        yield token


def _words(
    items: Sequence[TextItem], path: Sequence[Placed], passages: Sequence[Scored], fitted: ModeModel, rate: float
) -> Iterator[Word]:
    scored = (word for passage in passages for word in passage.words)
    spoken: dict[int | None, list[Word]] = defaultdict(list)
    for placed in path:
        step = placed.step
        spoken[placed.item].append(next(scored) if step.chain.phones else Word("", step.start / rate, step.end / rate))
    now = 0.0
    for i, item in enumerate(items):
        if i in spoken:
            word = replace(_as_one(spoken[i], fitted), mark="unknown" if item.unknown else None)
        else:
            word = Word("", now, now, confidence=0.0, verdict=Verdict.REJECT, mark="skipped")
        yield replace(word, word=item.word, written=item.written, opens=item.opens if i else None)
        now = word.end


def _as_one(words: Sequence[Word], fitted: ModeModel) -> Word:
    """Returns one word for a number that is read as several. It takes the measures of the most doubtful."""
    if len(words) == 1:
        return words[0]
    confidence = fitted.span([word.confidence or 0.0 for word in words])
    doubtful = min(words, key=lambda word: word.confidence or 0.0)
    return replace(
        doubtful,
        explanation=with_limit(doubtful.explanation, confidence),
        start=words[0].start,
        end=words[-1].end,
        confidence=confidence,
        verdict=verdict(confidence, fitted.thresholds),
        phones=tuple(phone for word in words for phone in word.phones),
        alternatives=(),
    )


def aligned_phrase(scorer: Scorer, hit: Token, lookup: Lookup, audio: Snapshot, end_frame: int) -> Result:
    """Returns a keyword hit's phrase, aligned as a text with the audio around it, up to this frame."""
    bank = scorer.bank
    start = hit.start_frame - audio.first_frame
    heard = slice(max(start - HEARD_BEFORE_HIT, 0), end_frame - audio.first_frame)
    searched = slice(max(start - SEARCHED_BEFORE_HIT, 0), heard.stop)
    samples = None if audio.samples is None else audio.samples[bank.samples_under(heard)]
    posteriors = scorer.posteriors(
        Snapshot(Mode.ALIGN, (), 0, audio.log_mel[heard], audio.cepstra[heard], samples=samples)
    )
    posteriors = scorer.foreground(posteriors.at(slice(searched.start - heard.start, None)))
    window = Snapshot(Mode.ALIGN, (), 0, audio.log_mel[searched], audio.cepstra[searched])
    reading = TextAligner(window, posteriors, posteriors.phones(scorer.acoustic.mdef.states_per_phone))
    items = [_item(base_word(word), lookup) for word in hit.word.split()]
    return aligned_result(scorer, reading, items).shifted((audio.first_frame + searched.start) / bank.frate)


def _item(word: str, lookup: Lookup) -> TextItem:
    reading = (SpokenWord(word, variants(lookup, word)),)
    return TextItem(word, written=word, unknown=False, readings=(reading,))
