"""Print what the microphone hears, with doubtful words in brackets. Stop with Ctrl-C."""

from sphinx_confidence import LiveSpeech

for phrase in LiveSpeech():
    words = phrase.result().words
    print(*(word.word if word.verdict == "accept" else f"[{word.word}]" for word in words), flush=True)
