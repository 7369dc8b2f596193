"""Home Assistant's sentence templates as a `Grammar`.

hassil parses the templates, and says what each sentence means. So a result has the intent that Home Assistant finds.
"""

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import Any

import hassil
import yaml
from hassil.errors import HassilError
from hassil.numbers import get_rbnf_engine
from hassil.parser import ParseError

from sphinx_confidence.grammars.automaton import MOST_TRANSITIONS, Transition, phrase_graph, spliced, trimmed
from sphinx_confidence.grammars.grammar import Grammar, Interpretation
from sphinx_confidence.grammars.graph import WordGraph
from sphinx_confidence.grammars.jsgf import FINAL, START
from sphinx_confidence.grammars.syntax import MOST_NUMBERS, check_readable, note_once, read_source
from sphinx_confidence.records import InputError, Tag

HOME_LISTS = ("name", "area", "floor")  # Home Assistant fills these from its own records
CONTEXT = {"area": "here"}  # it knows the device's room. Without this slot, "the lights" would be those of the house
AFTER_NUMBER = "\0"  # as an unfinished word: nothing can be joined to a number's words, as "%" is to its digits

OpenEnds = dict[str, int]  # the state reached with each unfinished word: "light[s]" comes in two parts


def read_sentences(sources: Sequence[Path | Mapping[str, Any]]) -> Grammar:
    """Returns the grammar of these files and dicts, merged. Templates that cannot be heard are left out with a note."""
    name = ", ".join(os.fspath(each) for each in sources[:3] if isinstance(each, Path)) or "the sentences"
    merged: dict[str, Any] = {"language": "en", "intents": {}}
    for source in sources:
        with _as_input_error(os.fspath(source) if isinstance(source, Path) else name):
            content = _content(source) if isinstance(source, Path) else dict(source)
            content = json.loads(json.dumps(content, default=str))  # a copy, with only values that JSON output can hold
            hassil.Intents.from_dict({"language": "en", "intents": {}} | content)  # so that a fault names its file
            hassil.merge_dict(merged, content)
    with _as_input_error(name):
        merged["lists"] = {key: {"values": []} for key in HOME_LISTS} | merged.get("lists", {})
        intents = hassil.Intents.from_dict(merged)
        expander = _TemplateExpander(intents, name)
        heard = {key: replace(intent, data=expander.add_intent(intent)) for key, intent in intents.intents.items()}
        if isinstance(intents.skip_words, str):
            raise InputError(f'{name}: skip_words is no list. Write "- " before each phrase.')
        ignored = tuple(tuple(phrase.lower().split()) for phrase in intents.skip_words if phrase.strip())
    lacking = ", ".join(sorted(expander.lacking))
    advice = f'Under "lists", give values for: {lacking}.' if lacking else 'Write some in words, under "intents".'
    automaton = trimmed(expander.transitions, START, FINAL)
    if automaton is None:
        raise InputError(f"{name}: has no sentence that can be heard. {advice}")
    if expander.unheard:
        note_once(f"Note: {name}: some sentences cannot be heard, such as {expander.unheard[0]!r}. {advice}")
    interpreter = lru_cache(maxsize=1024)(partial(_interpret, replace(intents, intents=heard)))
    interpreter(())  # hassil prepares its templates now, and not while a speaker waits
    return Grammar(automaton, name, ignored=ignored, interpreter=interpreter)


def _content(path: Path) -> dict[str, Any]:
    text = read_source(path)
    content = (json.loads if path.suffix.lower() == ".json" else yaml.safe_load)(text) or {}
    check_readable(str(content), str(path))
    if not isinstance(content, dict):
        raise InputError(f'{path}: holds no sentence templates. Write them as YAML, under "intents".')
    return content


@contextmanager
def _as_input_error(name: str) -> Iterator[None]:
    """Names the source of whatever goes wrong in the block. hassil checks nothing, so it fails in many ways."""
    try:
        yield
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{name}: an expansion rule leads back to itself. Write it out instead.") from None
    except KeyError as error:
        raise InputError(f"{name}: lacks {error}. Add it.") from None
    except (TypeError, AttributeError) as error:
        advice = "Check the indentation, and put quotes around templates, numbers, on, off, yes and no."
        raise InputError(f"{name}: a value is of the wrong kind ({error}). {advice}") from None
    except (ValueError, AssertionError, yaml.YAMLError, ParseError, HassilError) as error:
        raise InputError(f"{name}: cannot be read: {' '.join(str(error).split())[:300]}. Mend that.") from None


def _interpret(intents: hassil.Intents, words: tuple[str, ...]) -> Interpretation | None:
    """Returns hassil's match, chosen as Home Assistant does. Any word may decide the intent, as "on" and "off" do."""
    text = " ".join(words)
    match = hassil.recognize_best(text, intents, intent_context=dict(CONTEXT), best_slot_name="name")
    if match is None:
        return None
    slots = {name: entity.value for name, entity in sorted(match.entities.items())}
    slots |= {name: int(value) for name, value in slots.items() if isinstance(value, float) and value.is_integer()}
    tags = [
        Tag(entity.name, len(text[: entity.text_span[0]].split()), len(text[: entity.text_span[1]].split()) - 1)
        for entity in match.entities_list
        if entity.text and entity.text_span
    ]
    meaning = (match.intent.name, str(match.response), repr(slots))
    return Interpretation(meaning, tuple(range(len(words))), tuple(tags), slots, match.intent.name)


@lru_cache(maxsize=32)
def _number_graph(language: str, numbers: tuple[float, ...]) -> WordGraph:
    """Returns the readings that hassil knows, as Home Assistant would understand no other."""
    try:
        engine = get_rbnf_engine(str(language))
    except ValueError:
        raise ValueError(f"the language {language!r} has no number words. Its code is as in 'en' or 'pt-BR'") from None
    readings = (text for number in numbers for text in engine.format_number(number).text_by_ruleset.values())
    return phrase_graph(text.replace("-", " ") for text in readings if "," not in text)


class _TemplateExpander:
    """Templates to transitions without weights. A path through what cannot be said stops short of `FINAL`."""

    def __init__(self, intents: hassil.Intents, name: str) -> None:
        self.intents = intents
        self.name = name
        self.states = itertools.count(FINAL + 1)
        self.transitions: list[Transition] = []
        self.lacking: set[str] = set()  # wildcards, and what else has no values
        self.unheard: list[str | None] = []  # templates that were left out, wholly or in part

    def add_intent(self, intent: Any) -> list[hassil.IntentData]:
        """Returns the intent's blocks with only the templates that can be heard, which hassil matches sooner."""
        blocks = []
        for block in intent.data:
            if isinstance(block.sentence_texts, str):
                raise InputError(f'{self.name}: the sentences of {intent.name} are no list. Write "- " before each.')
            self.block = block
            self.lists = self.intents.slot_lists | block.slot_lists
            self.rules = self.intents.expansion_rules | block.expansion_rules
            heard = [sentence.text for sentence in block.sentences if self.add_template(sentence)]
            blocks += [replace(block, sentence_texts=heard)] if heard else []
        return blocks

    def add_template(self, sentence: hassil.Sentence) -> bool:
        self.template = sentence.text
        self.supplied = set(CONTEXT)  # the context that Home Assistant and the template's lists give
        ends = self.add(sentence.expression, {"": START})
        state = self.finish_word(ends)
        if state is not None and (keys := self.block.requires_context.keys() - self.supplied):
            self.lack(f"the context {' and '.join(sorted(keys))}")
        elif state is not None:
            self.transitions.append(Transition(state, FINAL, None, 0.0))
            return True
        elif not self.block.requires_context:  # else the home may just have no such device
            self.unheard.append(self.template)
        return False

    def lack(self, what: str) -> OpenEnds:
        self.lacking.add(what)
        self.unheard.append(self.template)
        return {}

    def add(self, expression: hassil.Expression, ends: OpenEnds) -> OpenEnds:
        if len(self.transitions) > MOST_TRANSITIONS:
            raise InputError(f"{self.name}: passes the limit of {MOST_TRANSITIONS:,} words. Use fewer templates.")
        if not ends:
            return ends
        match expression:
            case hassil.TextChunk():
                return self.add_text(expression.text.lower(), ends)
            case hassil.Alternative():
                return self.joined([self.add(item, ends) for item in expression.items])
            case hassil.Permutation() if expression.items:
                orders = expression.iterate_permutations()
                return self.joined([self.add(rest, self.add(item, ends)) for item, rest in orders])
            case hassil.Group():
                return reduce(lambda reached, item: self.add(item, reached), expression.items, ends)
            case hassil.RuleReference():
                return self.add(self.find(self.rules, expression.rule_name, "expansion_rules").expression, ends)
        assert isinstance(expression, hassil.ListReference)
        if bounds := expression.get_inline_range():
            return self.add_range(hassil.RangeSlotList(None, *bounds), ends)
        found = self.find(self.lists, expression.list_name, "lists")
        if isinstance(found, hassil.RangeSlotList):
            return self.add_range(found, ends)
        if isinstance(found, hassil.TextSlotList) and found.values:
            return self.joined([self.add(value.text_in, ends) for value in self.allowed(found.values)])
        return self.lack(expression.list_name)  # free speech has no place in a grammar: "don't" could hide there

    def find(self, defined: Mapping[str, Any], name: str, section: str) -> Any:
        if name not in defined:
            raise InputError(f'{self.name}: {name!r}, in {self.template!r}, is not defined. Add it under "{section}".')
        return defined[name]

    def allowed(self, values: list[hassil.TextSlotValue]) -> list[hassil.TextSlotValue]:
        """Returns the values whose context suits the block, so that no lamp is unlocked."""
        keys = {key for value in values for key in value.context or ()}
        self.supplied |= keys
        required = {key: value for key, value in self.block.requires_context.items() if key in keys}
        return [
            value
            for value in values
            if hassil.check_required_context(required, CONTEXT | (value.context or {}))
            and hassil.check_excluded_context(self.block.excludes_context, value.context)
        ]

    def add_range(self, numbers: hassil.RangeSlotList, ends: OpenEnds) -> OpenEnds:
        listed = tuple(itertools.islice(numbers.get_numbers(), MOST_NUMBERS + 1))
        if len(listed) > MOST_NUMBERS:
            raise InputError(f"{self.name}: a range in {self.template!r} has over {MOST_NUMBERS:,} numbers. Narrow it.")
        if "" not in ends or not numbers.words:
            return {}
        target = next(self.states)
        graph = _number_graph(numbers.words_language or self.intents.language, listed)
        self.transitions += spliced(graph, ends[""], target, self.states)
        return {AFTER_NUMBER: target}

    def add_text(self, text: str, ends: OpenEnds) -> OpenEnds:
        if text == "-":  # as in "half( |-)hour", which sounds the same without
            return {}
        first, *others = text.split(" ")
        ends = {start + first: state for start, state in ends.items() if not (first and start == AFTER_NUMBER)}
        for start in others:
            state = self.finish_word(ends)
            ends = {} if state is None else {start: state}
        return ends

    def finish_word(self, ends: OpenEnds) -> int | None:
        """Returns the state after the unfinished words, or None if all are signs that are only typed, such as "%"."""
        said = {
            word: state for word, state in ends.items() if word in ("", AFTER_NUMBER) or any(map(str.isalnum, word))
        }
        if said.keys() <= {""}:
            return said.get("")
        target = next(self.states)
        self.transitions += [
            Transition(state, target, word.strip(AFTER_NUMBER) or None, 0.0) for word, state in said.items()
        ]
        return target

    def joined(self, branches: list[OpenEnds]) -> OpenEnds:
        states = defaultdict(set)
        for start, state in itertools.chain.from_iterable(branch.items() for branch in branches):
            states[start].add(state)
        ends = {}
        for start, sources in states.items():
            ends[start] = next(self.states) if len(sources) > 1 else min(sources)
            self.transitions += [Transition(source, ends[start], None, 0.0) for source in sources - {ends[start]}]
        return ends
