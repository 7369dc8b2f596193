"""The inputs of the fusions that build on the words' confidences."""

from itertools import accumulate

import numpy as np

from sphinx_confidence.arrays import Floats, Ints, logit
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.alternatives import Candidates
from sphinx_confidence.measures.catalogue import OF_ANY_WORD, OF_INSERTION, OF_WORST_TAGGED, OF_WORST_WORD

EDGE = 0.9  # the utterance's edge ends a run of errors much as a sure word does
NEAR = 3  # words; one unknown word seldom spoils more
LONG_WORD = 4  # phones; shorter words are often not audibly there
HARMLESS = 0.1
FORGIVEN = 0.98
OF_OWNER = (
    *("confidence", "log_phones", "net_entropy", "vocabulary_fit", "sure_around", "grammar_fit"),
    *("worst_stretch_anywhere", "speech_left_over"),
)
UNSEARCHED = -7.0  # the log share of a candidate that the second search has as good as missed
SHORT_RUN = 40  # frames; an unknown word is seldom shorter


def with_confidence(measures: Measures, confidences: Floats) -> Measures:
    odds, count = logit(confidences), len(confidences)
    padded = logit(np.concatenate([[EDGE] * NEAR, confidences, [EDGE] * NEAR]))
    surest = np.max([padded[shift : shift + count + NEAR + 1] for shift in range(NEAR)], axis=0)
    run_words = np.log(error_runs(confidences, np.ones(count)))
    run_frames = np.log(error_runs(confidences, np.exp(measures["log_frames"])))
    phones = np.exp(measures["log_phones"])  # any speech fits short words, but only the right language long ones
    return measures | {
        "confidence": odds,
        "previous_confidence": np.append(odds[:1], odds[:-1]),
        "next_confidence": np.append(odds[1:], odds[-1:]),
        "utterance_confidence": np.full(count, logit(confidences.mean())),
        "utterance_sure_share": np.full(count, np.log(confidences @ phones / phones.sum() + 0.01)),
        "utterance_sure_phones": np.full(count, np.log1p(confidences**3 @ phones)),
        "sure_before": surest[:count],
        "sure_after": surest[-count:],
        "sure_around": np.minimum(surest[:count], surest[-count:]),
        "run_words": run_words,
        "run_frames": run_frames,
        "long_run": np.maximum(run_words - np.log(NEAR), 0),
        "short_run": np.maximum(np.log(SHORT_RUN) - run_frames, 0),
    }


def error_runs(confidences: Floats, sizes: Floats) -> Floats:
    """The expected size of the run of wrong words that each word lies in, if it is wrong itself."""

    def before(pairs: list[tuple[float, float]]) -> list[float]:
        return list(accumulate(pairs[:-1], lambda run, word: (1 - word[0]) * (run + word[1]), initial=0.0))

    pairs = list(zip(confidences.tolist(), sizes.tolist(), strict=True))
    return sizes + before(pairs) + before(pairs[::-1])[::-1]


def utterance_inputs(measures: Measures, confidences: Floats) -> Measures:
    """One row, from the measures with confidences. Doubt between words that mean the same is set aside."""
    harmless = measures.get("harmless_doubt", np.zeros(len(confidences)))
    sure = meaning_confidences(measures, confidences)
    is_long = measures["log_phones"] >= np.log(LONG_WORD)
    inputs = {
        "all_words": logit(sure.prod()),
        "least_confidence": logit(sure.min()),
        "least_long_confidence": logit(sure[is_long].min() if is_long.any() else sure.min()),
    }
    matters = harmless <= max(HARMLESS, harmless.min())
    inputs |= {f"least_{name}": measures[name][matters].min() for name in OF_WORST_WORD if name in measures}
    inputs |= {f"most_{name}": measures[name].max() for name in OF_ANY_WORD if name in measures}
    if "acted_on" in measures:  # many right words must not outvote the one value that is wrong
        tagged = measures["acted_on"] > 0
        inputs["least_tagged_confidence"] = logit(sure[tagged].min())
        inputs |= {f"least_tagged_{name}": measures[name][tagged].min() for name in OF_WORST_TAGGED if name in measures}
    return {name: values[:1] for name, values in measures.items()} | {
        name: np.array([value]) for name, value in inputs.items()
    }


def meaning_confidences(measures: Measures, confidences: Floats) -> Floats:
    """[word]: the probability that it is right, or that the grammar gives the same tags for what was said."""
    harmless = measures.get("harmless_doubt", np.zeros(len(confidences)))
    return np.clip(confidences / np.maximum(1 - harmless, 0.2), confidences, np.maximum(confidences, FORGIVEN))


def candidate_inputs(candidates: Candidates, measures: Measures) -> Measures:
    """Each candidate's own measures, and some of the word's that it would replace."""
    owners = {name: measures[name][candidates.owners] for name in OF_OWNER if name in measures}
    if "candidate_is_nothing" not in candidates.measures:  # they are sentences
        return candidates.measures | owners
    return candidates.measures | owners | _word_candidate_inputs(candidates, measures)


def _word_candidate_inputs(candidates: Candidates, measures: Measures) -> Measures:
    """What makes a word likely to be an insertion says nothing about the other candidates, so it is 0 for them."""
    owners, own = candidates.owners, candidates.measures
    is_nothing = own["candidate_is_nothing"]
    places = np.lexsort((-own["candidate_posterior"], owners)).argsort()
    inputs = {f"nothing_{name}": is_nothing * measures[name][owners] for name in OF_INSERTION if name in measures}
    return inputs | {
        "candidate_rank": np.log1p(places - owners.searchsorted(owners)),
        "candidate_letters": np.log1p([len(text) for text in candidates.texts]),
        "candidate_unsearched": (own["candidate_share"] < UNSEARCHED).astype(float),
    }


def phone_inputs(phones: Measures, word_of_phone: Ints, confidences: Floats) -> Measures:
    return phones | {"confidence": logit(confidences)[word_of_phone]}
