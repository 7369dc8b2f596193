"""The second search for a keyword hit: its phrase, aligned with the audio that follows too.

PocketSphinx often ends a hit early, with the last phones squeezed into a few frames. Up to there, "okay house" and
"okay how are you" sound the same. So only later audio tells whether the whole phrase was said, and when it ended.
"""

from dataclasses import dataclass, replace

from sphinx_confidence.lexicon.pronouncing import Lookup, variants
from sphinx_confidence.lexicon.readings import SpokenWord, TextItem
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import Mode, Result, Verdict
from sphinx_confidence.scoring.aligned import Reading, aligned_result
from sphinx_confidence.scoring.fusing import Scored
from sphinx_confidence.scoring.scorer import Scorer
from sphinx_confidence.scoring.verdicts import verdict
from sphinx_confidence.snapshot import Snapshot, Token

# All in frames.
HEARD_BEFORE = 100  # the hit, by the network
SEARCHED_BEFORE = 30
WAITS = (20, 40, 60, 80)  # after the hit. They are fixed, so that the outcome does not depend on when it is asked for
CLEARANCE = 8  # between a whole phrase and the end of the audio that was searched


@dataclass(eq=False)
class HitCheck:
    """Follows one hit until the audio has decided it."""

    scorer: Scorer
    token: Token
    stock: Scored  # from the hit's own frames
    was_heard: bool  # by a network
    outcome: Scored | None = None  # None while more audio is needed
    _tries: int = 0

    def __post_init__(self) -> None:
        can_align = Mode.ALIGN in self.scorer.corrected and self.was_heard
        is_candidate = self.stock.words[0].verdict in (Verdict.ACCEPT, Verdict.CONFIRM)
        if not (can_align and is_candidate and self.scorer.options.fusion == "learned"):
            self.outcome = self.stock

    def hear(self, audio: Snapshot, lookup: Lookup, has_ended: bool) -> None:
        """`audio` holds the hit, and whatever has come after it."""
        items = [_item(base_word(word), lookup) for word in self.token.word.split()]
        available = audio.first_frame + len(audio.log_mel)
        while self.outcome is None:
            end = self.token.end_frame + 1 + WAITS[self._tries]
            if end > available and not has_ended:
                return
            self._tries += 1
            aligned = self._aligned(items, audio, min(end, available))
            checked = self._checked(aligned)
            is_clear = aligned.words[-1].end * self.scorer.bank.frate + CLEARANCE <= end
            is_last = self._tries == len(WAITS) or end > available
            if is_last or (is_clear and checked.words[0].verdict == self.stock.words[0].verdict):
                self.outcome = checked

    def _aligned(self, items: list[TextItem], audio: Snapshot, end: int) -> Result:
        """The phrase as a text, up to this frame."""
        bank = self.scorer.bank
        hit = self.token.start_frame - audio.first_frame
        heard = slice(max(hit - HEARD_BEFORE, 0), end - audio.first_frame)
        searched = slice(max(hit - SEARCHED_BEFORE, 0), heard.stop)
        samples = None if audio.samples is None else audio.samples[bank.samples_under(heard)]
        posteriors = self.scorer.posteriors(
            Snapshot(Mode.ALIGN, (), 0, audio.log_mel[heard], audio.cepstra[heard], samples=samples)
        )
        posteriors = self.scorer.foreground(posteriors.at(slice(searched.start - heard.start, None)))
        window = Snapshot(Mode.ALIGN, (), 0, audio.log_mel[searched], audio.cepstra[searched])
        reading = Reading(window, posteriors, posteriors.phones(self.scorer.acoustic.mdef.states_per_phone))
        aligned = aligned_result(self.scorer, reading, items)
        return aligned.shifted((audio.first_frame + searched.start) / bank.frate)

    def _checked(self, aligned: Result) -> Scored:
        """The hit in its aligned place. It is no surer than its most doubtful word, and takes that word's measures."""
        assert self.stock.fitted
        [hit], words = self.stock.words, aligned.words
        start, end = words[0].start, words[-1].end
        if any(word.mark == "skipped" for word in words) or end <= hit.start or start >= hit.end:
            checked = replace(hit, confidence=0.0)
        else:
            doubtful = min(hit, *words, key=lambda word: word.confidence or 0.0)
            phones = tuple(phone for word in words for phone in word.phones)
            checked = replace(doubtful, word=hit.word, prob=hit.prob, written=None, alternatives=hit.alternatives)
            checked = replace(checked, start=start, end=end, phones=phones)
        confidence = checked.confidence or 0.0
        checked = replace(checked, verdict=verdict(confidence, self.stock.fitted.thresholds))
        return replace(self.stock, words=(checked,), confidence=min(confidence, self.stock.confidence))


def _item(word: str, lookup: Lookup) -> TextItem:
    reading = (SpokenWord(word, variants(lookup, word)),)
    return TextItem(word, written=word, unknown=False, readings=(reading,))
