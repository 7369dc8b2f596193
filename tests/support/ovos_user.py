"""Uses both plugins through OVOS's plugin manager, and prints what they gave. `test_ovos.py` runs it in a process."""

import json
import sys
from dataclasses import replace

from sphinx_confidence.records import Alternative, Mode, Result, Sentence, Word

from support.robot_task import RATE
from support.voice_task import CHATTER, HOUSE, LIGHT, WAKE, chunks, scene

STT = "ovos-stt-plugin-sphinx-confidence"
WAKE_WORD = "ovos-ww-plugin-sphinx-confidence"
network_calls = []


def refuse_the_network(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        network_calls.append(event)
        raise OSError("no network in tests")


def speech_to_text():
    from ovos_plugin_manager.stt import OVOSSTTFactory
    from ovos_plugin_manager.utils.audio import AudioData

    plugin = OVOSSTTFactory.create({"stt": {"module": STT, STT: {"options": HOUSE}}})
    light, chatter = (AudioData(scene(0.3, text, 0.3).tobytes(), RATE, 2) for text in (LIGHT, CHATTER))
    return {
        "texts": [plugin.execute(light), plugin.execute(chatter)],
        "candidates": [plugin.transcribe(light, "en-US"), plugin.transcribe(chatter)],
        "needs_network": plugin.runtime_requirements.requires_network,
    }


def wake_word():
    from ovos_plugin_manager.wakewords import OVOSWakeWordFactory

    settings = {"module": WAKE_WORD, "listen": True, "options": {"dict": HOUSE["dict"]}}
    plugin = OVOSWakeWordFactory.create_hotword(WAKE, {"hotwords": {WAKE.replace(" ", "_"): settings}})
    wakes = []
    for text in (CHATTER, WAKE):
        wakes.append(0)
        for chunk in chunks(scene(0.5, text, 1)):
            plugin.update(chunk)
            wakes[-1] += plugin.found_wake_word()
        plugin.reset()
    return {"wakes": wakes}


def alternatives():
    from sphinx_confidence.integrations.ovos import candidates

    go = Word("go", 0, 1, confidence=0.8, alternatives=(Alternative("", 0.1),))
    on = Word("on", 1, 2, confidence=0.5, alternatives=(Alternative("off", 0.4),))
    result = Result((go, on), confidence=0.4, alternatives=(Sentence("stop", (), 0.2),))
    return {"dictation": candidates(result), "grammar": candidates(replace(result, mode=Mode.GRAMMAR))}


if __name__ == "__main__":
    sys.addaudithook(refuse_the_network)
    print(json.dumps(speech_to_text() | wake_word() | alternatives() | {"network_calls": network_calls}))
