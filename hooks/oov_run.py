"""List the places where a speaker probably said a word that the decoder does not know."""

import argparse

from sphinx_confidence import transcribe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("audio", nargs="+")
arguments = parser.parse_args()

for path in arguments.audio:
    result = transcribe(path, flag_oov=True)
    print(f"{path}: {result.text}")
    for region in result.oov_regions:
        written = " ".join(word.word for word in result.words[region.first : region.last + 1])
        print(f'  {region.start:.2f}-{region.end:.2f} s: "{written}" sounds like', *region.phones)
