"""Whisper as a recogniser: against `transformers`, on synthetic speech, and on what makes it loop or stop early."""

import hashlib
from itertools import pairwise

import numpy as np
import pytest

from sphinx_confidence import InputError
from sphinx_confidence.acoustics import whisper, whisper_decoder
from sphinx_confidence.acoustics.whisper_decoder import ALIGNMENT_HEADS, END, NO_TIMESTAMPS, START, TokenStream

from support.robot_task import RATE, SAID, SAMPLES, hush
from support.voice_task import needs_flite, say, scene

network = pytest.mark.network


@pytest.fixture
def recogniser():
    return whisper_decoder.load_recogniser()


def text_of(words):
    return " ".join(word.text for word in words).lower()


@network
def test_the_decoder_and_the_tokens_against_transformers(recogniser):
    """It is given each step as many times as that step counts for us."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    pinned = {"pretrained_model_name_or_path": whisper.BASE.name, "revision": whisper.BASE.revision}
    model = transformers.WhisperForConditionalGeneration.from_pretrained(**pinned, attn_implementation="eager")
    tokenizer = transformers.WhisperTokenizer.from_pretrained(**pinned)
    text = " Go forward ten meters, Zoë's café."
    spoken = tokenizer.encode(text, add_special_tokens=False)
    assert "".join(recogniser.tokens[token] for token in spoken) == text
    assert list(map(tuple, model.generation_config.alignment_heads)) == list(ALIGNMENT_HEADS)

    tokens = [START, NO_TIMESTAMPS, *spoken]
    encoded, bias = recogniser.encode(SAMPLES)
    repeated = torch.from_numpy(encoded.repeat(np.exp(bias).round().astype(int), axis=0))
    assert len(repeated) == model.config.max_source_positions
    with torch.no_grad():
        theirs = model(
            encoder_outputs=(repeated[None],), decoder_input_ids=torch.tensor([tokens]), output_attentions=True
        )
    stream = TokenStream(recogniser.decoder, encoded, bias, len(tokens))
    logits, attention = map(np.array, zip(*map(stream.advance, tokens), strict=True))
    np.testing.assert_allclose(logits, theirs.logits[0], atol=0.1)  # our GELU is an approximation
    heads = np.stack([theirs.cross_attentions[layer][0, head] for layer, head in ALIGNMENT_HEADS], axis=1)
    np.testing.assert_allclose(attention[..., :100], heads[..., :100], atol=0.01)


@network
@pytest.mark.parametrize("divisor", [1, 30])
def test_numbers_are_spelt_out_at_any_level(recogniser, divisor):
    words = recogniser.recognise(SAMPLES // divisor)
    assert text_of(words) == SAID
    assert all(0 < word.probability <= 1 for word in words) and np.median([word.probability for word in words]) > 0.8


@network
@needs_flite
def test_words_keep_capitals_and_apostrophes_but_no_punctuation(recogniser):
    words = recogniser.recognise(say("Well, I don't know why Margaret lives in London."))
    assert [word.text for word in words] == ["Well", "I", "don't", "know", "why", "Margaret", "lives", "in", "London"]


@network
@needs_flite
@pytest.mark.parametrize("text", ["stop", "yes", "down", "no no no"])
def test_a_short_utterance_does_not_loop(recogniser, text):
    assert text_of(recogniser.recognise(scene(0.2, text, 0.2))) == text


@network
@needs_flite
def test_long_audio_keeps_every_phrase_at_its_time(recogniser):
    phrases = ["open the door", "we should all go fishing", "the train was late again", "she wears a yellow hat"] * 2
    parts = [scene(1 + number % 3, phrase) for number, phrase in enumerate(phrases)]
    words = recogniser.recognise(np.concatenate(parts))
    assert text_of(words) == " ".join(phrases)
    assert all(one.start < one.end <= other.start for one, other in pairwise(words))
    lasts = np.cumsum([len(phrase.split()) for phrase in phrases]) - 1
    ends = np.cumsum([len(part) for part in parts]) / RATE
    np.testing.assert_allclose([words[last].end for last in lasts], ends, atol=0.3)


@network
@needs_flite
def test_what_follows_an_early_stop_is_heard(recogniser, monkeypatch):
    advance = TokenStream.advance

    def stopping(stream, token):
        logits, attention = advance(stream, token)
        logits[END] += 100 * (token < END and recogniser.tokens[token] == " door")
        return logits, attention

    monkeypatch.setattr(TokenStream, "advance", stopping)
    words = recogniser.recognise(scene("open the door", 0.6, "the train was late again"))
    assert text_of(words) == "open the door the train was late again"


@network
@pytest.mark.parametrize(
    "samples",
    [SAMPLES[:0], SAMPLES[:1], hush(0.05), 0 * SAMPLES, hush(2), np.random.default_rng(0).normal(0, 3000, RATE)],
    ids=["empty", "one sample", "a moment", "zeros", "a quiet room", "noise"],
)
def test_no_speech_gives_no_words(recogniser, samples):
    assert recogniser.recognise(samples.astype(np.int16)) == []


@pytest.mark.parametrize(("looping", "kept"), [("abxxxxx", "abx"), ("zabcabcabca", "zabc"), ("aabcd", "aabcd")])
def test_a_loop_is_cut_to_one_round(looping, kept):
    assert whisper_decoder._without_loop(list(looping)) == list(kept)


def test_blocks_are_cut_in_pauses():
    power = np.ones(1900)
    power[600:615] = power[1200:1215] = 0
    assert list(whisper_decoder._blocks(power)) == [(0, 607), (607, 1207), (1207, 1900)]


def test_a_folder_without_the_vocabulary_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv(whisper.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match=f"vocab.json is missing.*{whisper.FOLDER_VARIABLE}"):
        whisper_decoder.load_recogniser.__wrapped__()


def test_a_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    digests, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *arguments: digests.append(1) or file_digest(*arguments))
    model, path = whisper.Published("some/model", "a1b2", hashlib.sha256(b"whole").hexdigest(), 1), tmp_path / "file"
    path.write_bytes(b"whole")
    assert model.is_at(path) and model.is_at(path) and len(digests) == 1
    path.write_bytes(b"half")
    assert not model.is_at(path)
