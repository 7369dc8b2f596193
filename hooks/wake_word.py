"""Listen for a wake word, and act only on hits that the confidence bears out. Stop with Ctrl-C."""

import argparse

from sphinx_confidence import LiveSpeech

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("phrase", help='dictionary words, such as "hello computer"')
arguments = parser.parse_args()

for phrase in LiveSpeech(keyphrase=arguments.phrase.lower()):
    for hit in phrase.result().words:
        print("awake:" if hit.verdict == "accept" else "ignored:", hit.word, flush=True)
