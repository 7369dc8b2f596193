"""Tell a file's name from words, where a user may give either."""

import re

# With one of these suffixes it is a name even if it has spaces.
KNOWN_SUFFIX = re.compile(r"\S\.(?:txt|text|lab|trn|md|srt|vtt|csv|tsv|jsonl?|textgrid|docx?|odt|rtf|pdf|epub)$", re.I)
ROOTED = re.compile(r"(?:~|\.{0,2}|[A-Za-z]:)[/\\]\w")
# One word with a folder, an underscore or any suffix. "24/7" and "a.m." have none.
ODD_WORD = re.compile(r"[^\W\d][/\\]|[/\\][^\W\d]|[^\W_]_[^\W_]|\w\.[A-Za-z][A-Za-z0-9]{1,4}$")


def looks_like_file_name(text: str) -> bool:
    """By its form alone. A text that ends in a full stop never does."""
    text = text.strip()
    if "\n" in text or text.endswith((".", ">")):
        return False
    is_one_word = len(text.split()) == 1
    return bool(KNOWN_SUFFIX.search(text) or ROOTED.match(text) or (is_one_word and ODD_WORD.search(text)))
