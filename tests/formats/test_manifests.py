import csv
import io
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sphinx_confidence.evaluation.trials import Trial
from sphinx_confidence.formats import files as files_module
from sphinx_confidence.formats.manifests import is_manifest, read_manifest
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError

CARDS = Path("/usr/share/pocketsphinx/test/data/cards/cards.fileids")
QUICK = settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
CSV = 'path,text,speaker,offset,duration\nsub/a.wav,"Café, ""yes""",ann,0.5,1.25\nb.wav,,,,2.5\n'
TSV = 'path\ttext\tspeaker\toffset\tduration\nsub/a.wav\t"Café, ""yes"""\tann\t0.5\t1.25\nb.wav\t\t\t\t2.5\n'
SEMICOLONS = 'path;text;speaker;offset;duration\nsub/a.wav;"Café, ""yes""";ann;0,5;1,250\nb.wav;;;;2,5\n'
JSONL = (
    '{"audio_filepath": "sub/a.wav", "text": "Café, \\"yes\\"", "speaker": "ann", "offset": 0.5, "duration": 1.25}\n'
    '{"audio_filepath": "b.wav", "text": "", "duration": 2.5}\n'
)
KALDI = {
    "wav.scp": "talk audio/my talk.wav\n",
    "segments": "u1 talk 0.0 1.1\nu2 talk 1.1 3.3\nu3 talk 4 -1\n",
    "text": "u2 [noise] second <unk> one\nu1 first\nu3\n",
    "utt2spk": "u1 ann\nu2 bob\n",
}
SPHINX = {"x.fileids": "ann/a\nbob/b\n", "x.transcription": "<s> go to(3) ++UM++ bed </s> (a)\n<s> </s> (bob/b)\n"}


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / next(iter(files))


def rows(path, **options):
    return [replace(row, source="") for row in read_manifest(path, **options)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("name", "text"), [("m.csv", CSV), ("m.txt", TSV), ("M.CSV", SEMICOLONS), ("m.jsonl", JSONL)])
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name, text, encoding, line_end):
    path = save(tmp_path, {name: text.replace("\n", line_end).encode(encoding)})
    assert rows(path) == [
        Recording(tmp_path / "sub/a.wav", 'Café, "yes"', "ann", 0.5, 1.25),
        Recording(tmp_path / "b.wav", ""),  # a duration without an offset cuts nothing
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Audio\n,,\n" + CSV,
        "sep=,\n" + CSV,
        CSV.replace("\n", ",,\n") + "\n,,,,\n",
        CSV.replace("path,text,speaker,offset", "File Name, Transcript , SPEAKER_ID,Start (s)"),
        CSV.replace("sub/", "sub\\"),
        CSV.replace("duration", "end").replace("1.25", "1.75").replace("2.5", ""),
        CSV + "# a note\n\ufeff" + CSV.partition("\n")[0],
    ],
)
def test_untidy_tables_read_like_clean_ones(tmp_path, text):
    assert rows(save(tmp_path, {"untidy.csv": text})) == rows(save(tmp_path, {"clean.csv": CSV}))


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        *[(names, "61.5,63") for names in ("start,stop", "begin,end", "onset,offset", "start_sec,end_sec", "from,to")],
        ("Begin Time (s),End Time (s)", "61.5,63"),
        ("offset,length", "61.5,1.5"),
        ("start_ms,duration[ms]", "61500,1500"),
        ("start,end", "0:01:01.5,01:03"),
        ("start_sample,start,end_sample,end", "984000,61.5,1008000,63"),
    ],
)
def test_times_go_by_their_usual_names(tmp_path, names, cells):
    fields = dict(zip(names.replace("offset,length", "start,length").split(","), cells.split(","), strict=True))
    line = json.dumps({"audio_filepath": "a.wav", "text": "go", **fields})
    for files in {"m.csv": f"path,{names},text\na.wav,{cells},go\n"}, {"m.jsonl": line}:
        assert rows(save(tmp_path, files)) == [Recording(tmp_path / "a.wav", "go", None, 61.5, 1.5)]


def test_a_nemo_clip_may_note_where_it_was_cut_from(tmp_path):
    line = '{"audio_filepath": "a.wav", "text": "go", "duration": 2, "start": 60}\n'
    assert [row.offset for row in rows(save(tmp_path, {"m.jsonl": line}))] == [0]
    assert [row.offset for row in rows(save(tmp_path, {"m.jsonl": line + line.replace("60", "70")}))] == [60, 70]


def test_nemo_paths_lead_from_the_manifest_or_else_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "\n".join(json.dumps({"audio_filepath": name, "text": ""}) for name in ("data/a.wav", "b.wav"))
    path = save(tmp_path, {"data/m.json": lines, "data/a.wav": "", "data/b.wav": "", "b.wav": ""})
    assert [row.path.resolve() for row in rows(path)] == [tmp_path / "data/a.wav", tmp_path / "data/b.wav"]


@pytest.mark.parametrize(
    ("lines", "speaker"),
    [
        ('a|"A path, file, or 2|{}', None),
        ("a|{}", None),
        ("a|{}|", None),
        ("wavs/a.wav|{}", None),
        ("id|text|normalized\na|{0}|{0}\n||", None),
        ("My voice||\nsep=|\na|{}", None),
        ('"a"|""{}"', None),
        ("a|ann|{}", "ann"),
        ("a|{}|7", "7"),
    ],
)
def test_ljspeech_and_the_lists_that_copy_it(tmp_path, lines, speaker):
    text = '"A path, file, or two'
    path = save(tmp_path, {"metadata.csv": lines.format(text), "wavs/a.wav": ""})
    assert rows(path) == [Recording(tmp_path / "wavs/a.wav", text, speaker)]


def test_common_voice_has_clips_and_unbalanced_quotes(tmp_path):
    text = 'client_id\tpath\tsentence\tage\nc1\ta.mp3\t"Come, he said\t\nc2\tb.mp3\tand left."\t\n'
    assert rows(save(tmp_path, {"test.tsv": text, "clips/a.mp3": ""})) == [
        Recording(tmp_path / "clips/a.mp3", '"Come, he said', "c1"),
        Recording(tmp_path / "clips/b.mp3", 'and left."', "c2"),
    ]


def test_kaldi_directory_with_paths_from_the_recipe(tmp_path):
    folder = save(tmp_path / "data/train", KALDI).parent
    audio = save(tmp_path, {"audio/my talk.wav": ""})
    assert rows(folder) == [
        Recording(audio, "first", "ann", 0.0, 1.1),
        Recording(audio, "second one", "bob", 1.1, 2.2),
        Recording(audio, "", None, 4.0, None),
    ]


def test_kaldi_segments_may_name_a_channel(tmp_path):
    save(tmp_path, {"wav.scp": "call call.wav\n", "segments": "a call 0 2 0\nb call 0 2 1\n", "text": "a hi\nb yes\n"})
    left, right = rows(tmp_path)
    assert [(row.text, row.channel, row.duration) for row in (left, right)] == [("hi", 0, 2), ("yes", 1, 2)]
    assert left.name != right.name
    soundfile.write(tmp_path / "call.wav", np.tile(np.int16([1000, -3000]), (32000, 1)), 16000)
    assert [set(Trial(row).samples(16000)) for row in (left, right)] == [{1000}, {-3000}]
    assert Trial(left).key() != Trial(right).key()


@pytest.mark.parametrize("audio_key", ["audio_filepath", "audio_filename", "audio_file"])
@pytest.mark.parametrize("text", [{"normalized_text": "go on"}, {"text_filepath": "~/a.txt", "normalized_text": "no"}])
def test_nemo_has_other_keys_and_a_home_folder(tmp_path, monkeypatch, audio_key, text):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    path = save(tmp_path, {"m.json": json.dumps({audio_key: "~/a.wav", **text}), "home/a.txt": "go\non\n"})
    assert rows(path) == [Recording(tmp_path / "home/a.wav", "go on")]


def test_a_command_in_wav_scp_is_refused_and_not_run(tmp_path):
    save(tmp_path, {"wav.scp": f"a a.wav\nb touch {tmp_path}/ran |\n", "text": "a one\nb two\n"})
    with pytest.raises(InputError, match=r"wav.scp:2: a command"):
        read_manifest(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", SPHINX)
def test_sphinxtrain_project(tmp_path, name):
    save(tmp_path / "etc", SPHINX)
    save(tmp_path, {"wav/ann/a.sph": "", "wav/bob/b.wav": ""})
    assert rows(tmp_path / "etc" / name) == [
        Recording(tmp_path / "wav/ann/a.sph", "go to bed", "ann"),
        Recording(tmp_path / "wav/bob/b.wav", "", "bob"),
    ]


@pytest.mark.skipif(not CARDS.exists(), reason="needs Debian's pocketsphinx-testdata")
def test_pocketsphinx_own_fileids():
    recordings = read_manifest(CARDS)
    assert [row.text for row in recordings[:2]] == ["ten of clubs", "four queen of clubs"]
    assert [row.path for row in recordings] == sorted(CARDS.parent.glob("*.wav"))


def test_librispeech_folder(tmp_path):
    chapter = save(tmp_path / "dev/84/12", {"84-12.trans.txt": "84-12-0 GO ON\n", "84-12-0.flac": ""})
    (tmp_path / "dev/loop").symlink_to(tmp_path)
    assert rows(tmp_path) == rows(chapter) == [Recording(chapter.with_name("84-12-0.flac"), "GO ON", "84")]
    assert is_manifest(tmp_path)
    other = save(tmp_path, {"mine/other.wav": ""})
    assert not any(map(is_manifest, [tmp_path, other, other.parent]))


@pytest.mark.parametrize(
    "files",
    [{"m.csv": "path\na.wav\n"}, {"m.jsonl": '{"audio_filepath": "a.wav"}'}, {"wav.scp": "a a.wav"}, {"fileids": "a"}],
)
def test_text_is_needed_unless_the_caller_says_not(tmp_path, files):
    path = save(tmp_path, files)
    assert is_manifest(path)
    assert rows(path, require_text=False) == [Recording(tmp_path / "a.wav", "")]
    with pytest.raises(InputError, match=r"text|transcription"):
        read_manifest(path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.csv": "Title\npath,text\n\na.wav,one, two\n"}, "m.csv:4: 3 cells"),
        ({"m.csv": 'path,text\na.wav,"two\nlines"\nb.wav\n'}, "m.csv:4: 1 cells"),
        ({"m.csv": 'path,text\na.wav,"open\nb.wav,two\n'}, "m.csv:2: .*quoted"),
        ({"m.csv": "path,text\n,one\n"}, "m.csv:2: the audio path"),
        ({"m.csv": "path,text,Text\na.wav,one,two\n"}, "m.csv:1: two columns"),
        ({"m.csv": "a.wav,one\n"}, "no header"),
        ({"m.csv": "a|one|ann|en\n"}, "m.csv:1: 4 cells"),
        ({"m.csv": "path,text,start,offset\na.wav,one,1,2\n"}, 'm.csv:1: both "start" and "offset"'),
        ({"m.csv": "path,text,t0,end\na.wav,one,1,2\n"}, '"end" has no start'),
        ({"m.csv": "path,text,start_frame,end_frame\na.wav,one,1,2\n"}, '"start_frame" is not in seconds'),
        ({"m.csv": "path,text,channel\na.wav,one,BBC\n"}, "m.csv:2: the channel"),
        ({"m.csv": "path,text\n"}, "no recordings"),
        ({"m.csv": "path,text\na.wav,café\n".encode("cp1252")}, "m.csv:2: not UTF-8"),
        ({"m.tsv": "path\ttext\toffset\na.wav\tone\t1,250\n"}, "m.tsv:2: .*two ways"),
        ({"m.jsonl": JSONL + "\n{oops\n"}, "m.jsonl:4: not JSON"),
        ({"m.jsonl": "[" * 100_000}, "m.jsonl:1: not"),
        ({"m.jsonl": JSONL.replace("0.5", "-1")}, "m.jsonl:1: the offset"),
        ({"m.jsonl": JSONL.replace("0.5", "NaN")}, "m.jsonl:1: .*offset"),
        ({"m.jsonl": JSONL.replace("1.25", "0")}, "m.jsonl:1: .*empty"),
        ({"m.jsonl": JSONL.replace("b.wav", "\\u0000")}, "m.jsonl:2: the audio path"),
        ({"m.jsonl": '{"audio_file": "a.wav", "text_filepath": "gone.txt"}'}, "m.jsonl:1: .*gone.txt"),
        (KALDI | {"segments": "u1 talk 0 1 A\n"}, "segments:1: the channel"),
        (KALDI | {"text": "u1 first\nu3\n"}, "segments:2: no transcript"),
        (KALDI | {"text": KALDI["text"] + "u4 more\n"}, "text:4: no audio"),
        (KALDI | {"text": KALDI["text"] + "u1 again\n"}, "text:4: .*text:2"),
        (KALDI | {"wav.scp": "other a.wav\n"}, "segments:1: no audio"),
        (SPHINX | {"x.fileids": "bob/b\nann/a\n"}, "x.transcription:1: .*same order"),
        (SPHINX | {"x.fileids": "ann/a\n"}, "x.transcription:2: .*1 lines"),
        ({"m.xlsx": b"PK"}, "not a manifest"),
    ],
)
def test_bad_input_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_manifest(save(tmp_path, files))


def test_a_file_past_the_limit_is_refused(tmp_path):
    path = save(tmp_path, {"m.csv": CSV})
    os.truncate(path, files_module.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1024 MB"):
        read_manifest(path)


@QUICK
@given(st.lists(st.text('ab é,;|"\n#\u2028').map(str.strip), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_text_survives_the_standard_writers(tmp_path, texts, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("text", "path"), *((text, "a.wav") for text in texts)])
    lines = "\n".join(json.dumps({"audio_filepath": "a.wav", "text": text}, ensure_ascii=False) for text in texts)
    for files in {"m.csv": table.getvalue()}, {"m.jsonl": lines}:
        assert [row.text for row in read_manifest(save(tmp_path, files))] == texts


PIECES = [b"", b"\n", b'"', b",", b"\t", b" ", b"\0", b"\xff", b"-", b"1e999", b"9" * 5000, b"[", b"(", b"/", b"null"]


@pytest.mark.parametrize(
    "files",
    [
        {"m.csv": CSV},
        {"m.tsv": TSV},
        {"m.jsonl": JSONL},
        KALDI,
        SPHINX,
        {"1-2.trans.txt": "1-2-3 GO ON\n"},
        {"m.csv": "a|2|two\n"},
    ],
)
@QUICK
@given(data=st.data())
def test_damage_ends_in_rows_or_a_clear_error(tmp_path, files, data):
    name = data.draw(st.sampled_from(list(files)))
    content = bytearray(files[name].encode())
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(content)))
        content[at : at + data.draw(st.integers(0, 6))] = data.draw(st.sampled_from(PIECES) | st.binary(max_size=3))
    try:
        recordings = read_manifest(save(tmp_path, files | {name: bytes(content)}))
    except InputError as error:
        assert str(error).startswith(str(tmp_path))
    else:
        assert recordings
        assert all(0 <= row.offset <= 1e7 and (row.duration is None or 0 < row.duration <= 1e7) for row in recordings)
