"""Phones in plain words, for readers who do not know the dictionary's symbols."""

from sphinx_confidence.formats.outputs.values import is_mispronounced
from sphinx_confidence.records import Word

# A word for each phone of the CMU dictionary. Other models' phones go without.
EXAMPLES = {
    **{"AA": "father", "AE": "cat", "AH": "cup", "AO": "law", "AW": "cow", "AY": "my", "EH": "bed", "ER": "her"},
    **{"EY": "day", "IH": "sit", "IY": "see", "OW": "go", "OY": "boy", "UH": "book", "UW": "too"},
    **{"B": "bee", "CH": "chew", "D": "do", "DH": "the", "F": "fee", "G": "guy", "HH": "he", "JH": "joy"},
    **{"K": "key", "L": "low", "M": "me", "N": "no", "NG": "ring", "P": "pie", "R": "row", "S": "say"},
    **{"SH": "she", "T": "tea", "TH": "thin", "V": "view", "W": "we", "Y": "you", "Z": "zoo", "ZH": "vision"},
}


def sound_changes(word: Word) -> list[str]:
    """A clause for each phone that was not said as the dictionary has it."""
    changes = []
    for phone in filter(is_mispronounced, word.phones):
        if phone.heard:
            changes.append(f"{_with_example(phone.heard)} was heard for {_with_example(phone.name)}")
        else:
            changes.append(f"{_with_example(phone.name)} was left out")
    return changes


def _with_example(phone: str) -> str:
    return f"{phone} (as in {EXAMPLES[phone]})" if phone in EXAMPLES else phone
