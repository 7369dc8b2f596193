"""The second search's words as a snapshot, so that they are measured like the decoder's own."""

from dataclasses import replace

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.normalisation import batch_cepstra
from sphinx_confidence.measures.hearing import Hearing
from sphinx_confidence.measures.instruments import Language, Search
from sphinx_confidence.search.rescoring import ngram_log_probs
from sphinx_confidence.snapshot import LanguageScores, Snapshot

LEAST_SPEECH = 6.0  # frames; a grammar would turn even silence into a sentence


def corrected_snapshot(snapshot: Snapshot, search: Search, hearing: Hearing, bank: Filterbank) -> Snapshot | None:
    """None if the second search has no opinion."""
    if not hearing.opinion:
        return None
    corrected = replace(snapshot, tokens=hearing.opinion.tokens)
    if isinstance(search, Language) and snapshot.language:
        log_probs = ngram_log_probs(search.model, [token.word for token in corrected.words])
        return replace(corrected, language=LanguageScores(snapshot.language.signature, log_probs))
    if hearing.speech @ hearing.speech < LEAST_SPEECH:
        return replace(corrected, tokens=())
    # Nothing of the decoder's is left, so its live cepstral mean need not be put up with either.
    return replace(corrected, cepstra=batch_cepstra(snapshot.log_mel @ bank.to_cepstra))
