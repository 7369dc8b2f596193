"""Speech to text and wake word plugins for OpenVoiceOS. Each takes `Decoder`'s keyword arguments under "options"."""

import math
import threading
from collections.abc import Iterator
from typing import Any

from ovos_config import Configuration
from ovos_plugin_manager.templates.hotwords import HotWordEngine
from ovos_plugin_manager.templates.stt import STT
from ovos_utils import classproperty
from ovos_utils.process_utils import RuntimeRequirements

from sphinx_confidence.api.listener import Listener, WakeListener
from sphinx_confidence.api.transcription import join
from sphinx_confidence.records import Mode, Result, Verdict

MOST_ALTERNATIVES = 5

Candidate = tuple[str, float]  # a text, and the probability that all of it is right


class SpeechToText(STT):
    """The speech to text plugin. OVOS acts on any text that it gets, so a result that is not accepted gives none."""

    def __init__(self, config: dict[str, Any] | None = None) -> None:
        super().__init__(config)
        # OVOS records for as long as a television talks, but the command ends with its speaker.
        self._listener = Listener(**{"pause": math.inf} | self.config.get("options", {}))
        self._lock = threading.Lock()  # a server may ask from several threads

    @classproperty
    def available_languages(cls) -> set[str]:
        return {"en", "en-US"}

    @classproperty
    def runtime_requirements(cls) -> RuntimeRequirements:
        return HotWordEngine.runtime_requirements  # those of a plugin that works offline

    def execute(self, audio: Any, language: str | None = None) -> str:
        found = self.transcribe(audio, language)
        return found[0][0] if found else ""

    def transcribe(self, audio: Any, lang: str | None = None) -> list[Candidate]:
        with self._lock:
            self._listener.reset(audio.sample_rate)
            results = self._listener.feed(audio.get_raw_data(convert_width=2)) + self._listener.close()
        result = join(results or [Result()])
        return candidates(result) if result.verdict == Verdict.ACCEPT else []


class WakeWord(HotWordEngine):
    """The wake word plugin, for the setting "phrase", or else the hotword's name with spaces for its underscores."""

    def __init__(self, key_phrase: str = "hey_mycroft", config: dict[str, Any] | None = None) -> None:
        super().__init__(key_phrase, config)
        phrase = self.config.get("phrase") or self.key_phrase.replace("_", " ")
        sample_rate = Configuration().get("listener", {}).get("sample_rate", 16000)
        self._listener = WakeListener(phrase, sample_rate, **self.config.get("options", {}))
        self._found = False

    def update(self, chunk: bytes) -> None:
        if self._listener.feed(chunk):
            self._found = True

    def found_wake_word(self) -> bool:
        found = self._found
        self._found = False
        return found

    def reset(self) -> None:
        self._listener.reset()
        self._found = False


def candidates(result: Result) -> list[Candidate]:
    """Returns the result's text, and then the likeliest others."""
    if result.mode == Mode.GRAMMAR:
        others = [(sentence.text, float(sentence.probability)) for sentence in result.alternatives]
    else:
        others = sorted(_one_word_changed(result), key=lambda candidate: -candidate[1])
    return [
        (result.text, float(result.confidence or 0.0)),
        *[other for other in others if other[0]][:MOST_ALTERNATIVES],
    ]


def _one_word_changed(result: Result) -> Iterator[Candidate]:
    """Yields the text with each alternative of each word, which takes that word's share of the confidence."""
    texts = [word.word for word in result.words]
    for index, word in enumerate(result.words):
        if not (word.confidence and result.confidence):
            continue
        others_right = min(result.confidence / word.confidence, 1.0)
        for alternative in word.alternatives:
            changed = [*texts[:index], alternative.word, *texts[index + 1 :]]
            yield " ".join(filter(None, changed)), float(others_right * alternative.probability)
