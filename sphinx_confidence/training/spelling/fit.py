"""Train the spelling model on PocketSphinx's dictionary, and measure it on held-out words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import atomic_write, check_output
from sphinx_confidence.formats.textfile import read_lines
from sphinx_confidence.lexicon.graphones import Graphone, SpellingModel, write_spelling_model
from sphinx_confidence.lexicon.guessing import LETTERS, MOST_GUESSES, bundled_dictionary
from sphinx_confidence.lexicon.ngrams import BOUNDARY, SYMBOLS, NgramCounts
from sphinx_confidence.lexicon.text import Pronunciation, base_word
from sphinx_confidence.training.spelling.counting import count_ngrams
from sphinx_confidence.training.spelling.pairing import GRAPHONES, SpeltWord, learn_pairing, pair_up
from sphinx_confidence.trials.split import rank

ORDER = 8
HELD_OUT = 0.03  # of the stems
ENDINGS = re.compile(r"(?<=...)(?:'|s|ed|ing|er|est|ly|e|y|i)+$")
DOUBLE_LETTER = re.compile(r"(.)\1$")


def read_words(path: Path) -> list[SpeltWord]:
    """Every pronunciation of each word that is spelt with the model's letters alone."""
    rows = [line.split() for _, line in read_lines(path)]
    words = [(base_word(spelling), tuple(phones)) for spelling, *phones in rows]
    return [(spelling, phones) for spelling, phones in words if set(spelling) <= set(LETTERS)]


def stem(spelling: str) -> str:
    """The same for "stop", "stops" and "stopping". It errs towards joining words, which makes the test harder."""
    return DOUBLE_LETTER.sub(r"\1", ENDINGS.sub("", spelling))


def fit(paired: Iterable[Sequence[int]]) -> tuple[list[Graphone], NgramCounts]:
    """Words that need a rare graphone, which are mostly abbreviations, are left out."""
    paired = list(paired)
    uses = Counter(index for word in paired for index in word)
    kept = sorted(index for index, _ in uses.most_common(SYMBOLS - 1))
    symbols = {index: symbol for symbol, index in enumerate(kept, BOUNDARY + 1)}
    regular = [word for word in paired if all(index in symbols for index in word)]
    backwards = [[symbols[index] for index in reversed(word)] for word in regular]
    return [GRAPHONES[index] for index in kept], count_ngrams(backwards, ORDER)


def measure(model: SpellingModel, words: Iterable[SpeltWord]) -> Mapping[str, float]:
    """A guess is compared with the nearest of its word's pronunciations."""
    listed: dict[str, list[Pronunciation]] = defaultdict(list)
    for spelling, phones in words:
        listed[spelling].append(phones)
    totals: Counter[str] = Counter()
    for spelling, truths in listed.items():
        guesses = list(model.pronunciations(spelling))[:MOST_GUESSES] or [()]
        errors, nearest = min((Levenshtein.distance(guesses[0], truth), truth) for truth in truths)
        spelt = next(iter(model.spellings(truths[0])), "")
        totals["phones"] += len(nearest)
        totals["phone errors"] += errors
        totals["first"] += guesses[0] in truths
        totals["any"] += any(guess in truths for guess in guesses)
        totals["letters"] += len(spelling)
        totals["letter errors"] += Levenshtein.distance(spelt, spelling)
        totals["spelt"] += spelt == spelling
    return {
        "Phone error": totals["phone errors"] / totals["phones"],
        "First guess right": totals["first"] / len(listed),
        f"One of {MOST_GUESSES} guesses right": totals["any"] / len(listed),
        "Letter error, from phones": totals["letter errors"] / totals["letters"],
        "Spelling right, from phones": totals["spelt"] / len(listed),
    }


@click.command(help=__doc__)
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="An .npz file.")
def main(output: Path) -> None:
    words = read_words(bundled_dictionary())
    held_out = {spelling for spelling, _ in words if rank(f"stem:{stem(spelling)}") < HELD_OUT}
    paired = pair_up(words, learn_pairing([word for word in words if word[0] not in held_out]))
    try:
        check_output(output, [bundled_dictionary()])
        with atomic_write(output, "wb") as file:
            write_spelling_model(*fit(paired.values()), file)
    except InputError as error:
        raise click.ClickException(str(error)) from None

    blind = SpellingModel(*fit(graphones for (spelling, _), graphones in paired.items() if spelling not in held_out))
    click.echo(f"A model trained without {len(held_out)} words, on those words:")
    for name, share in measure(blind, [word for word in words if word[0] in held_out]).items():
        click.echo(f"{name}: {share:.1%}")


if __name__ == "__main__":
    main()
