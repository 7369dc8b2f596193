"""One self-contained HTML page: the transcript shaded by confidence, with its audio and the means to correct it."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TextIO

from sphinx_confidence.formats.outputs.page.clips import clips
from sphinx_confidence.formats.outputs.page.items import Item
from sphinx_confidence.formats.outputs.page.layout import lay_out
from sphinx_confidence.formats.outputs.values import number, printable
from sphinx_confidence.formats.templates import load_template
from sphinx_confidence.formats.transcript import Transcript


def write(transcript: Transcript, out: TextIO) -> None:
    layout = lay_out(transcript)
    items = [item for paragraph in layout.paragraphs for item in paragraph.items]
    title = printable(transcript.path.name if transcript.path else transcript.name)  # a path would tell too much
    disfluency = bool(transcript.events or transcript.summary)
    data = {
        "key": _edits_key(title, items),
        "title": title,
        "audioFile": title if transcript.path and transcript.path.is_file() else "",
        "channel": transcript.channel,
        "thresholds": asdict(layout.thresholds),
        "items": [vars(item) for item in items],
    }
    parts = load_template(__name__, "page.html").generate(
        title=title,
        paragraphs=layout.paragraphs,
        thresholds=layout.thresholds,
        disfluency=disfluency,
        editable=not disfluency and bool(items),
        scored=any(item.kind == "word" and item.confidence is not None for item in items),
        aligned=layout.aligned,
        event_counts=Counter(event.type.replace("_", " ") for event in transcript.events).most_common(),
        summary=[(name.replace("_", " "), _figure(name, value)) for name, value in transcript.summary.items()],
        clips=clips(transcript),
        data=data,
    )
    out.writelines(parts)


def _edits_key(title: str, items: Sequence[Item]) -> str:
    """Edits name their words by place, so they belong to exactly these words."""
    identity = [title, [(item.label, item.start, item.end) for item in items]]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


def _figure(name: str, value: float | None) -> str:
    if number(value) is None:
        return "-"
    return f"{value:.0%}" if name.startswith("share") else f"{value:.1f}"
