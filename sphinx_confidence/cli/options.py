"""Options that several commands share."""

import difflib
import functools
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import pocketsphinx

from sphinx_confidence.decoder.guard import SEARCH_KEYS
from sphinx_confidence.decoder.starting import MODEL_PATHS, decoder_for
from sphinx_confidence.formats.files import read_text
from sphinx_confidence.lexicon.text import looks_like_file_name
from sphinx_confidence.records import InputError

Command = Callable[..., Any]

FILE = click.Path(exists=True, dir_okay=False)
FOLDER = click.Path(exists=True, file_okay=False)
PROBABILITY = click.FloatRange(0, 1)
PATHS = MODEL_PATHS - {"sentences"} | {"logfn", "mfclogdir", "rawlogdir", "senlogdir"}
# The options that mean nothing where a text is aligned.
NOT_FOR_ALIGNING = (*SEARCH_KEYS, "ignore", "correct", "flag_oov", "generic_oov")

# By the keyword argument of `Decoder` that each one sets.
DECODER_OPTIONS = {
    "hmm": click.option("--hmm", "--model", "hmm", type=FOLDER, help="Acoustic model (default: en-us)."),
    "dict": click.option("--dict", type=FILE, help="Pronunciation dictionary."),
    "lm": click.option("--lm", type=FILE, help="N-gram language model."),
    "jsgf": click.option("--jsgf", "--grammar", "jsgf", type=FILE, help="JSGF grammar."),
    "fsg": click.option("--fsg", type=FILE, help="Finite-state grammar."),
    "sentences": click.option(
        "--sentences",
        type=click.Path(exists=True, resolve_path=True),
        multiple=True,
        help="Home Assistant's sentence templates: a file or a folder. May be repeated.",
    ),
    "ignore": click.option(
        "--ignore", multiple=True, metavar="WORDS", help='Phrases that may stand anywhere, as "please, can you".'
    ),
    "keyphrase": click.option("--keyphrase", help="One phrase to spot."),
    "kws": click.option("--kws", type=FILE, help="Phrases to spot, one a line."),
    "words": click.option("--words", type=FILE, help="Words to add, one a line, each with or without its phones."),
    "fusion": click.option(
        "--fusion", type=click.Choice(["learned", "paper"]), help="Learned rules (default), or the paper's eight."
    ),
    "network": click.option(
        "--network", type=click.Choice(["small", "large"]), help="The phone network (default: small)."
    ),
    "correct": click.option(
        "--correct/--no-correct", default=None, help="The second search's words (default), or PocketSphinx's own."
    ),
    "confidence_model": click.option("--confidence-model", type=FILE, help="A model from `train` or `calibrate`."),
    "accept": click.option("--accept", type=PROBABILITY, help="Accept at this confidence or more."),
    "reject": click.option("--reject", type=PROBABILITY, help="Reject below this confidence."),
    "flag_oov": click.option(
        "--flag-oov", is_flag=True, default=None, help="Flag words that stand for an unknown word."
    ),
    "generic_oov": click.option(
        "--generic-oov", is_flag=True, default=None, help="Add a generic unknown word to the search."
    ),
}

channel_option = click.option(
    "--channel", type=click.IntRange(min=0), metavar="N", help="One channel, from 0 for the left (default: the mix)."
)
track_option = click.option(
    "--track", type=click.IntRange(min=0), metavar="N", help="One of several sound tracks, from 0 (default: English)."
)


def decoder_options(command: Command, without: Collection[str] = ()) -> Command:
    """Gives the command `options`: the keyword arguments for `Decoder` that the user set, known to start one."""
    offered = {key: option for key, option in DECODER_OPTIONS.items() if key not in without}

    @functools.wraps(command)
    def with_options(*args: Any, settings: tuple[str, ...], **kwargs: Any) -> Any:
        named = {key: value for key in offered if (value := kwargs.pop(key)) not in (None, ())}
        options = _parse_settings(settings) | named
        options |= {key: str(Path(value).absolute()) for key, value in options.items() if key in PATHS and value}
        _check(options, without)
        return command(*args, options=options, **kwargs)

    setting = click.option(
        "-c", "settings", multiple=True, metavar="KEY=VALUE", help="Any PocketSphinx setting. May be repeated."
    )
    for option in reversed([*offered.values(), setting]):
        with_options = option(with_options)
    return with_options


def pool_options(command: Command) -> Command:
    """Gives the command `workers` and `scheduler`, for `run_jobs`."""
    workers = click.option("--workers", type=click.IntRange(min=1), help="Processes (default: one for each core).")
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
    return workers(scheduler(command))


def words_or_file(text: str) -> tuple[str, Path | None]:
    """Returns the words of an argument that holds them or names a file of them, and that file."""
    path = Path(text)
    advice = "If these are the words, end them with a full stop."
    with suppress(OSError):  # a long text is refused as a name
        if path.exists() and not path.is_dir():
            return read_text(path), path
        if text and Path(f"{text}.txt").is_file():
            raise InputError(f"{text}: no such file. Did you mean {text}.txt? {advice}")
    if looks_like_file_name(text):
        raise InputError(f"{text}: no such file. Check the path. {advice}")
    return text, None


def _parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    types = {argument.name: argument.type for argument in pocketsphinx.Config().describe()}
    parsed = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        key = key.lstrip("-").lower()
        if not equals:
            raise click.UsageError(f"-c {setting}: write KEY=VALUE, as in -c beam=1e-60.")
        if key not in types:
            hint = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(key, types, n=1))
            raise click.UsageError(f"-c {setting}: PocketSphinx has no setting {key!r}.{hint}")
        try:
            # Left as text, "no" would count as true.
            parsed[key] = click.types.convert_type(types[key])(text) if text or types[key] is not str else None
        except click.BadParameter as error:
            raise click.UsageError(f"-c {setting}: {error.message}") from None
    return parsed


def _check(options: dict[str, Any], without: Collection[str]) -> None:
    """Refuses options that cannot work: now, once, and not in every job."""
    if unusable := [key for key in without if options.get(key)]:  # given through -c
        raise click.UsageError(f"{click.get_current_context().info_name} cannot use {unusable[0]}. Leave it out.")
    searches = [key for key in SEARCH_KEYS if key in options]
    if searches and not any(options[key] for key in searches):
        raise click.UsageError(f"{searches[0]} is empty, which leaves nothing to search for. Give it a value.")
    if not options:
        return
    config = decoder_for(options).config
    for key, value in options.items():
        if key not in DECODER_OPTIONS and value is not None and config[key] != value:
            click.echo(f"Warning: the acoustic model sets {key} to {config[key]}, so {value} is ignored.", err=True)
