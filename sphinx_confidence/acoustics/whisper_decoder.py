"""Whisper's decoder in numpy: a recogniser with an open vocabulary."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sphinx_confidence.acoustics import whisper
from sphinx_confidence.acoustics.whisper import BASE, HEAD_SIZE, RATE, SHIFT, Encoder, Transformer
from sphinx_confidence.arrays import Floats, Ints, Samples

END, START, NO_SPEECH, NO_TIMESTAMPS = 50256, 50257, 50361, 50362  # tokens
ALIGNMENT_HEADS = ((3, 3), (4, 7), (5, 1), (5, 5), (5, 7))  # (layer, head), as published with the model
PIECE = re.compile(r" ?[A-Za-zÀ-ÖØ-öø-ÿ]+|'[a-z]*")  # no digits, so that numbers are spelt out
PUNCTUATION = re.compile(r'[.,?!;-]|\.\.\.|[.,?!]"')
STEP_SAMPLES = 2 * SHIFT
STEP_RATE = RATE // STEP_SAMPLES
POSITIONS = 1500  # steps in the 30 seconds that Whisper was trained on
NEAR_STEPS, FAR_STEPS = 25, 50  # of silence after the audio; the far ones are spread over the rest of the 30 seconds
BLOCK_STEPS = 750  # at most
QUIET_STEPS = 15  # the length of the pause that a cut looks for
STEPS_PER_TOKEN = 6  # at least, on average
LAG_STEPS = 5  # by which words follow the attention to them
TAIL_STEPS = 8  # of a word, which the punctuation after it may have taken
MARGIN_STEPS = 20  # beside a word, where sound may still be that word's
SKIPPED_STEPS = 15  # of sound between words, which have the gap heard again
QUIET = 0.01  # of the loudest step's power
SURELY_NO_SPEECH = 0.7  # short words reach 0.5, and noises start at 0.85


@dataclass(frozen=True)
class HeardWord:
    """A word of Whisper's, with its capitals and apostrophes. The times are seconds, good to about 0.2."""

    text: str
    start: float
    end: float
    probability: float


@cache
def load_recogniser() -> "Recogniser":
    """The process's one recogniser. Its weights are the published ones, without the large network's updates."""
    tokens = _read_tokens()
    decoder = Transformer(whisper.load_weights(BASE, "model.decoder."))
    return Recogniser(whisper.load_encoder(BASE), decoder, tokens)


class Recogniser:
    """Whisper base.en, decoded greedily. It keeps nothing between calls."""

    def __init__(self, encoder: Encoder, decoder: Transformer, tokens: list[str]) -> None:
        self.encoder, self.decoder, self.tokens = encoder, decoder, tokens
        self.pieces = np.flatnonzero([bool(PIECE.fullmatch(token)) for token in tokens])
        self.allowed = np.r_[self.pieces, np.flatnonzero([bool(PUNCTUATION.fullmatch(token)) for token in tokens]), END]

    def recognise(self, samples: Samples) -> list[HeardWord]:
        """The words of 16 kHz audio of any length, in order and without overlap."""
        steps = samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES].reshape(-1, STEP_SAMPLES)
        power = np.array([step.var() for step in steps])
        words = []
        for first, last in _blocks(power):
            heard = list(self._hear(steps, power, first, last))
            words += heard
            # Whisper may stop early, or skip a sentence. One more try keeps the time linear.
            for start, end in _skipped(heard, power, first, last) if heard else ():
                words += self._hear(steps, power, start, end)
        return sorted(words, key=lambda word: word.start)

    def encode(self, samples: Samples) -> tuple[Floats, Floats]:
        """The encoder's output [step, channel], and the bias of attention to each step.

        Whisper loops without its padding to 30 seconds. A sample of that silence, weighted up, does as well.
        """
        near = len(samples) // STEP_SAMPLES + NEAR_STEPS
        positions = np.r_[:near, np.linspace(near, POSITIONS - 1, FAR_STEPS).astype(int)]
        hidden = self.encoder.layers(whisper.whisper_spectra(samples, 2 * len(positions)), [6], positions)
        weights = self.encoder.weights
        return hidden * weights["layer_norm.weight"] + weights["layer_norm.bias"], whisper.log_counts(positions)

    def _hear(self, steps: Samples, power: Floats, first: int, last: int) -> Iterator[HeardWord]:
        if not power[first:last].any():
            return
        texts, probabilities, attention = self._decode(steps[first:last].ravel())
        edges = np.minimum(first + LAG_STEPS + _edges(attention)[1:], last)
        for (i, j), (following, _) in pairwise([*_word_spans(texts), (-1, -1)]):
            if edges[i] < edges[j]:  # or it was heard in the padding
                span = power[edges[i] : min(edges[j] + TAIL_STEPS, edges[following])]
                loud = edges[i] + np.flatnonzero(span >= QUIET * span.max())
                start, end = int(loud[0]) / STEP_RATE, int(loud[-1] + 1) / STEP_RATE
                yield HeardWord("".join(texts[i:j]).strip(" '"), start, end, float(np.prod(probabilities[i:j])))

    def _decode(self, samples: Samples) -> tuple[list[str], list[float], Floats]:
        """The tokens' texts and probabilities, and the attention, which has a first row for the lead-in."""
        steps = len(samples) // STEP_SAMPLES
        most_tokens = 8 + steps // STEPS_PER_TOKEN
        stream = TokenStream(self.decoder, *self.encode(samples), most_tokens + 1)
        logits, attention = stream.advance(START)
        if _softmax(logits)[NO_SPEECH] > SURELY_NO_SPEECH:
            most_tokens = 0
        texts: list[str] = []
        token, probabilities, attentions = NO_TIMESTAMPS, [], [attention]
        while token != END and len(texts) < most_tokens:
            logits, attention = stream.advance(token)
            shares = _softmax(logits[self.allowed])
            token = self.allowed[shares.argmax()]
            texts.append(self.tokens[token])
            probabilities.append(shares.max())
            attentions.append(attention)
        if token != END:
            texts = [*_without_loop(texts), self.tokens[END]][: len(texts)]  # the end takes up what was not heard
        return texts, probabilities, np.array(attentions[: len(texts) + 1])[..., : steps + NEAR_STEPS]


def _skipped(words: list[HeardWord], power: Floats, first: int, last: int) -> Iterator[tuple[int, int]]:
    """The gaps between a block's words that have sound of their own."""
    edges = [first, *(round(time * STEP_RATE) for word in words for time in (word.start, word.end)), last]
    quiet = QUIET * power[first:last].max()
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if (power[start:end][MARGIN_STEPS:-MARGIN_STEPS] > quiet).sum() >= SKIPPED_STEPS:
            yield start + MARGIN_STEPS // 2, end


def _blocks(power: Floats) -> Iterator[tuple[int, int]]:
    """The range of steps of each block. A cut is at the quietest place that leaves no short block."""
    first = 0
    while len(power) - first > BLOCK_STEPS:
        earliest = first + BLOCK_STEPS // 3
        latest = min(first + BLOCK_STEPS, len(power) - BLOCK_STEPS // 3)
        loudness = sliding_window_view(power[earliest:latest], QUIET_STEPS).sum(axis=1)
        cut = earliest + int(loudness.argmin()) + QUIET_STEPS // 2
        yield first, cut
        first = cut
    yield first, len(power)


def _without_loop(texts: list[str]) -> list[str]:
    """The tokens up to the end of the first round of the loop that they end in, if any."""
    kept = len(texts)
    for period in range(1, len(texts) // 2 + 1):
        end = len(texts)
        while end > period and texts[end - 1] == texts[end - 1 - period]:
            end -= 1
        if len(texts) - end >= period:
            kept = min(kept, end)
    return texts[:kept]


def _word_spans(texts: list[str]) -> list[tuple[int, int]]:
    """The ranges of tokens that make words. Hyphens and full stops part words, as in "B-O-X"."""
    kinds = "".join(("S" if text[0] == " " else "c") if PIECE.fullmatch(text) else "." for text in texts)
    spans = [match.span() for match in re.finditer("[Sc]c*", kinds)]
    return [(i, j) for i, j in spans if "".join(texts[i:j]).strip("'")]


def _edges(attention: Floats) -> Ints:
    """The step where each token starts, and the last one's end, by time warping of attention [token, head, step]."""
    scores = np.sqrt(attention / attention.sum(axis=2, keepdims=True)).mean(axis=1)  # the root damps stray peaks
    totals = np.pad(scores.cumsum(axis=1), ((0, 0), (1, 0)))
    best = totals[0]
    entries = []
    for total in totals[1:]:
        entries.append(best - total)
        best = total + np.r_[-np.inf, np.maximum.accumulate(entries[-1])[:-1]]
    edges = [scores.shape[1]]
    for entry in reversed(entries):
        edges.append(int(entry[: edges[-1]].argmax()))
    return np.array([0, *reversed(edges)])


class TokenStream(Transformer):
    """The decoder at work on one block of audio. It keeps the keys and values of the tokens so far."""

    def __init__(self, decoder: Transformer, encoded: Floats, bias: Floats, most_tokens: int) -> None:
        super().__init__(decoder.weights)
        self.layers = [f"layers.{layer}" for layer in range(self.depth)]
        self.audio = [self._keys_and_values(f"{layer}.encoder_attn", encoded) for layer in self.layers]
        self.past = np.empty((len(self.layers), 2, encoded.shape[1] // HEAD_SIZE, most_tokens, HEAD_SIZE), np.float32)
        self.bias = bias
        self.length = 0

    def advance(self, token: int) -> tuple[Floats, Floats]:
        """The logits of the token after this one, and the alignment heads' attention [head, step]."""
        embeddings = self.weights["embed_tokens.weight"]
        hidden = embeddings[[token]] + self.weights["embed_positions.weight"][self.length]
        self.length += 1
        attention = []
        for layer, past, audio in zip(self.layers, self.past[..., : self.length, :], self.audio, strict=True):
            inputs = self._normalise(f"{layer}.self_attn_layer_norm", hidden)
            past[:, :, -1:] = self._keys_and_values(f"{layer}.self_attn", inputs)
            hidden += self._attend(f"{layer}.self_attn", inputs, past)[0]
            inputs = self._normalise(f"{layer}.encoder_attn_layer_norm", hidden)
            heard, shares = self._attend(f"{layer}.encoder_attn", inputs, audio, self.bias)
            attention.append(shares)
            hidden += heard
            hidden += self._feed_forward(layer, hidden)
        logits = embeddings @ self._normalise("layer_norm", hidden)[0]
        return logits, np.array([attention[layer][head] for layer, head in ALIGNMENT_HEADS])

    def _keys_and_values(self, name: str, inputs: Floats) -> Floats:
        """[keys or values, head, row, channel]."""
        both = np.stack([inputs @ self.weights[f"{name}.k_proj.weight"].T, self._linear(f"{name}.v_proj", inputs)])
        return np.ascontiguousarray(both.reshape(2, len(inputs), -1, HEAD_SIZE).swapaxes(1, 2))

    def _attend(self, name: str, inputs: Floats, memory: Floats, bias: Floats | float = 0) -> tuple[Floats, Floats]:
        """One token's output, and its attention [head, row]."""
        keys, values = memory
        queries = self._linear(f"{name}.q_proj", inputs).reshape(-1, HEAD_SIZE, 1) * HEAD_SIZE**-0.5
        shares = _softmax((keys @ queries)[..., 0] + bias)
        return self._linear(f"{name}.out_proj", (shares[:, None] @ values).reshape(1, -1)), shares


def _softmax(logits: Floats) -> Floats:
    powers = np.exp(np.maximum(logits - logits.max(axis=-1, keepdims=True), -40))  # subnormal numbers are slow
    return powers / powers.sum(axis=-1, keepdims=True)


def _read_tokens() -> list[str]:
    """Each token's text. The file has UTF-8 bytes as characters, with the unprintable ones moved up to 256 and on."""
    unprintable = dict(enumerate([*range(33), *range(127, 161), 173], 256))
    numbers = json.loads(whisper.locate(whisper.VOCABULARY).read_bytes())
    tokens = sorted(numbers, key=numbers.get)
    return [token.translate(unprintable).encode("latin-1").decode(errors="replace") for token in tokens]
