"""Audio as people have it. The files are made from the synthetic example clip, by the ffmpeg command."""

import io
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from sphinx_confidence.batch.inputs import audio_files, raw_chunks
from sphinx_confidence.formats import media, seeking
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.records import InputError

from support.robot_task import CLIP, RATE, SAMPLES, hush

LONG = np.concatenate([SAMPLES, SAMPLES[::-1], SAMPLES // 2, -SAMPLES[::-1], SAMPLES // 3])  # 17 seconds
SECONDS = len(SAMPLES) / RATE
PICTURE = "-f lavfi -i color=size=16x16:rate=5:duration=30"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    media.warn_once.cache_clear()
    soundfile.write("clip.wav", SAMPLES, RATE)


def ffmpeg(arguments):
    """What it writes to standard output, where it cannot go back to fill in a length."""
    return subprocess.run(["ffmpeg", "-v", "error", *arguments.split()], check=True, capture_output=True).stdout


def likeness(samples, reference=SAMPLES):
    """The correlation, at the best delay: some formats do not record their encoder's."""
    size = 1 << 18
    products = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(reference, size).conj())
    return products.max() / np.linalg.norm(samples.astype(float)) / np.linalg.norm(reference.astype(float))


@pytest.mark.parametrize(
    "making",
    [
        "-ar 44100 -ac 2 a.m4a",
        "-c:a libopus a.webm",
        "-f lavfi -i color=size=16x16:rate=2:duration=3 -c:v mpeg4 a.mp4",
        "-f lavfi -i color=size=16x16:rate=25:duration=3 a.ts",
        "-af pan=7.1|c0=c0|c1=c0|c2=c0|c3=c0|c4=c0|c5=c0|c6=c0|c7=c0 -c:a alac a.m4a",
        "-c:a pcm_u8 a.wav",
        "-c:a pcm_mulaw a.wav",
        "-c:a pcm_f64le a.wav",
        "-c:a pcm_s24be a.aiff",
        "-ar 44100 -q:a 2 -f mp3 -",
        "-f flac -",
        "-f wav -",
        "-ar 44100 -c:a pcm_s16le -f matroska -",
        "-output_ts_offset 4 a.mka",
    ],
)
def test_a_file_is_read_whole(making, tmp_path, caplog):
    (tmp_path / "-").write_bytes(ffmpeg(f"-i clip.wav {making}"))
    samples = read_audio(making.split()[-1], RATE)
    assert len(samples) / RATE == pytest.approx(SECONDS, abs=0.15)
    assert likeness(samples) > 0.95
    assert not caplog.messages


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a.mp3", "b.mp3"),
        ("a.mp3", "-ar 44100 -ac 2 b.mp3"),
        ("-q:a 2 a.mp3", "-q:a 0 b.mp3"),
        ("a.ogg", "b.ogg"),
        ("a.opus", "b.opus"),
        ("a.ts", "b.ts"),
        ("a.ts", "-output_ts_offset 9000 b.ts"),
    ],
)
def test_joined_files_are_read_whole(first, second, tmp_path, caplog):
    ffmpeg(f"-i clip.wav {first} {second}")
    (tmp_path / "both").write_bytes(b"".join(Path(making.split()[-1]).read_bytes() for making in (first, second)))
    samples = read_audio("both", RATE)
    assert len(samples) / RATE == pytest.approx(2 * SECONDS, abs=0.25)
    assert min(map(likeness, np.array_split(samples, 2))) > 0.95
    assert not caplog.messages


def test_lossless_audio_equals_libsndfiles_even_if_the_header_says_no_samples(tmp_path):
    soundfile.write("a.flac", SAMPLES, RATE)
    soundfile.write("a.sph", SAMPLES, RATE, format="NIST")
    data = (tmp_path / "clip.wav").read_bytes()
    (tmp_path / "zero.wav").write_bytes(data[:4] + bytes(4) + data[8:40] + bytes(4) + data[44:])
    (tmp_path / "tagged.flac").write_bytes((tmp_path / "a.flac").read_bytes() + b"TAG" + bytes(125))
    for name in (CLIP, "a.flac", "a.sph", "zero.wav", "tagged.flac"):
        assert np.array_equal(read_audio(name, RATE), SAMPLES)
    soundfile.write("empty.wav", SAMPLES[:0], RATE)
    assert len(read_audio("empty.wav", RATE)) == 0


@pytest.mark.parametrize(
    ("making", "rate"),
    [
        ("a.wav", RATE),
        ("a.flac", RATE),
        ("-c:a adpcm_ima_wav a.wav", RATE),
        ("-q:a 6 a.mp3", RATE),
        ("a.ogg", RATE),
        ("-compression_level 0 -b:a 64k a.opus", 48000),
        ("-compression_level 0 -b:a 64k a.webm", 48000),
        ("-aac_pns 0 -aac_coder fast a.m4a", RATE),
    ],
)
def test_a_part_is_exact_and_does_not_decode_what_comes_before(making, rate, monkeypatch):
    soundfile.write("long.wav", LONG, RATE)
    ffmpeg(f"-i long.wav {making}")
    name = making.split()[-1]
    whole = read_audio(name, rate)
    for offset, duration in [(14.5678, 1.2345), (0.7, 0.5), (10.01, 0.8), (15.0, 60.0), (12.3, None)]:
        expected = whole[round(offset * rate) :][: duration and round(duration * rate)]
        np.testing.assert_allclose(read_audio(name, rate, offset, duration), expected, atol=1)
    monkeypatch.setattr(media, "BLOCK_SAMPLES", 1)
    assert 12 < next(seeking.blocks_from(Path(name), 15.0)).start <= 15
    with pytest.raises(InputError, match="ends before the part"):
        read_audio(name, rate, 30.0, 1.0)


@pytest.mark.parametrize("suffix", ["mp3", "ogg"])
def test_a_part_of_joined_files_is_exact(suffix, tmp_path):
    soundfile.write("one.wav", LONG[: 12 * RATE], RATE)
    soundfile.write("two.wav", LONG[-7 * RATE :], RATE)
    ffmpeg(f"-i one.wav -i two.wav -map 0 one.{suffix} -map 1 two.{suffix}")
    (tmp_path / "both").write_bytes(b"".join((tmp_path / f"{name}.{suffix}").read_bytes() for name in ("one", "two")))
    whole = read_audio("both", RATE)
    for offset in (11, 12, 13, 14, 17):
        np.testing.assert_allclose(read_audio("both", RATE, offset, 2), whole[offset * RATE :][: 2 * RATE], atol=1)


def onset(samples, near):
    """The time at which the clip is found, within a second of `near`."""
    first = max(round((near - 1) * RATE), 0)
    size = 1 << 17
    window = samples[first : first + 2 * RATE + len(SAMPLES)]
    products = np.fft.irfft(np.fft.rfft(window, size) * np.fft.rfft(SAMPLES, size).conj())
    return (first + products.argmax()) / RATE


@pytest.mark.parametrize("making", ["-c:a flac a.mkv", "-aac_coder fast a.mp4", "a.ts", "-c:a pcm_s16le a.mov"])
@pytest.mark.parametrize("delay", [0.4, 14])
def test_sound_that_starts_after_the_picture_keeps_its_time(making, delay, caplog):
    ffmpeg(f"{PICTURE} -itsoffset {delay} -i clip.wav -c:v mpeg4 {making}")
    name = making.split()[-1]
    whole = read_audio(name, RATE)
    assert onset(whole, delay) == pytest.approx(delay, abs=0.05)
    assert seeking.audio_seconds(Path(name)) == pytest.approx(len(whole) / RATE)
    assert not caplog.messages


@pytest.mark.parametrize("making", ["-c:a flac a.mkv", "-aac_pns 0 -aac_coder fast a.mp4", "a.ts"])
def test_a_dropout_keeps_later_times_and_is_told_to_the_parts_that_have_it(making, caplog):
    soundfile.write("long.wav", np.concatenate([LONG[: 12 * RATE], hush(1), SAMPLES]), RATE)
    ffmpeg(f"{PICTURE} -i long.wav -af asetpts='PTS+gte(T,12.2)*5/TB' -c:v mpeg4 {making}")
    name = making.split()[-1]
    parts = {offset: read_audio(name, RATE, offset, 1.5) for offset in (10.5, 19.5)}
    assert not caplog.messages
    parts |= {offset: read_audio(name, RATE, offset, 1.5) for offset in (11.5, 14, 17)}
    whole = read_audio(name, RATE)
    assert onset(whole, 18) == pytest.approx(18, abs=0.05)
    for offset, part in parts.items():
        np.testing.assert_allclose(part, whole[round(offset * RATE) :][: len(part)], atol=1)
        assert len(part) == 1.5 * RATE
    (message,) = caplog.messages
    assert re.match(rf"{name}: no sound from 12\.\d+ to 17\.\d+ s\. ", message)


@pytest.mark.parametrize("pace", [0.992, 1.008])
def test_a_drifting_clock_is_followed_without_a_break(pace, caplog):
    soundfile.write("long.wav", np.full(60 * RATE, 1000, np.int16), RATE)
    ffmpeg(f"-i long.wav -af asetpts=PTS*{pace} -c:a pcm_s16le a.mka")
    samples = read_audio("a.mka", RATE)
    assert len(samples) / RATE == pytest.approx(60 * pace, abs=0.06)
    assert set(samples) == {1000}
    assert not caplog.messages


@pytest.mark.parametrize("name", ["a.ogg", "a.opus", "a.flac", "a.mka", "a.ts", "a.mp3", "a.aac"])
def test_a_hole_is_told_with_its_place(name, caplog):
    soundfile.write("long.wav", np.tile(SAMPLES, 4), RATE)
    ffmpeg(f"-i long.wav -compression_level 0 {name}")
    data = Path(name).read_bytes()
    Path(name).write_bytes(data[: len(data) // 2] + bytes(3000) + data[len(data) // 2 + 3000 :])
    samples = read_audio(name, RATE)
    (message,) = caplog.messages
    place = re.match(rf"{name}: (?:no sound from|damaged at) (\S+)", message)[1]
    assert float(place) == pytest.approx(2 * SECONDS, abs=1.1)
    if name not in ("a.mp3", "a.aac"):  # which have no timestamps
        assert onset(samples, 3 * SECONDS) == pytest.approx(3 * SECONDS, abs=0.05)


def test_many_holes_make_one_short_message(caplog):
    soundfile.write("long.wav", LONG[: 16 * RATE], RATE)
    ffmpeg("-i long.wav -af asetpts=PTS+floor(T)/TB -c:a pcm_s16le a.mka")
    read_audio("a.mka", RATE)
    (message,) = caplog.messages
    assert message.count("no sound") == 5
    assert "; 10 more places." in message


@pytest.mark.parametrize(
    "making", ["a.wav", "-ac 2 -c:a pcm_f32le a.wav", "-rf64 always a.wav", "a.w64", "a.aiff", "a.mp3", "a.webm"]
)
def test_a_file_that_is_shorter_than_its_header_says_is_told(making, caplog):
    ffmpeg(f"-i clip.wav {making}")
    path = Path(making.split()[-1])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    read_audio(path, RATE, 0, 1)
    assert not caplog.messages
    found = len(read_audio(path, RATE)) / RATE
    times = re.match(rf"{path}: ends at (\S+) s, though its header says (\S+) s", caplog.messages[0]).groups()
    assert list(map(float, times)) == pytest.approx([found, SECONDS], abs=0.02)


@pytest.mark.parametrize("size", [0x7FFFF000, 0x80000000, 0xFFFFFF00, SAMPLES.nbytes + 8])
def test_the_sizes_that_recorders_make_up_are_no_loss(size, caplog):
    data = Path("clip.wav").read_bytes()
    Path("a.wav").write_bytes(
        data[:4] + struct.pack("<I", size + 36) + data[8:40] + struct.pack("<I", size) + data[44:]
    )
    soundfile.write("b.wav", SAMPLES, RATE, endian="BIG")
    for name in ("a.wav", "b.wav"):
        assert len(read_audio(name, RATE)) == len(SAMPLES)
    assert not caplog.messages


@pytest.mark.parametrize("gain", [-1, -0.6])
def test_channels_that_cancel_are_not_mixed(gain, caplog):
    soundfile.write("a.wav", np.stack([SAMPLES, (gain * SAMPLES).astype(np.int16) + 300], axis=1), RATE)
    assert np.array_equal(read_audio("a.wav", RATE), SAMPLES)
    (message,) = caplog.messages
    assert message.startswith("a.wav: the channels cancel")


def test_channels_that_do_not_cancel_are_mixed(caplog):
    for others in ([SAMPLES], [SAMPLES[::-1]], [0 * SAMPLES] * 5):
        channels = np.stack([SAMPLES, *others], axis=1)
        np.testing.assert_allclose(read_audio(channels, RATE), channels.mean(axis=1), atol=0.51)
    assert not caplog.messages


def test_a_channel_is_read_alone():
    stereo = np.stack([SAMPLES, SAMPLES[::-1]], axis=1)
    soundfile.write("stereo.flac", stereo, RATE)
    for audio in ("stereo.flac", stereo, stereo.T):
        assert np.array_equal(read_audio(audio, RATE, channel=0), SAMPLES)
        assert np.array_equal(read_audio(audio, RATE, channel=1), SAMPLES[::-1])
        np.testing.assert_allclose(read_audio(audio, RATE), stereo.mean(axis=1), atol=0.5)
        for channel in (-1, 2, "left"):
            with pytest.raises(InputError, match="no channel"):
                read_audio(audio, RATE, channel=channel)


@pytest.mark.parametrize(
    ("marks", "taken"),
    [
        ("-metadata:s:a:0 language=fra -metadata:s:a:1 language=eng -disposition:a:0 default", 1),
        ("-metadata:s:a:0 language=fra -metadata:s:a:1 language=en-US -disposition:a:0 default", 1),
        ("-metadata:s:a:0 language=eng -metadata:s:a:1 language=fra -disposition:a:1 default", 0),
        ("-metadata:s:a language=eng -disposition:a:0 comment -disposition:a:1 0", 1),
        ("-metadata:s:a:1 language=eng -disposition:a:1 visual_impaired", 0),
        ("-disposition:a:0 0 -disposition:a:1 default", 1),
    ],
)
def test_of_several_tracks_the_english_one_is_taken_and_named(marks, taken, caplog):
    tracks = [LONG, LONG[::-1]]
    for number, samples in enumerate(tracks):
        soundfile.write(f"{number}.wav", samples, RATE)
    ffmpeg(f"{PICTURE} -i 0.wav -i 1.wav -map 0 -map 1 -map 2 -c:v mpeg4 -c:a flac {marks} a.mkv")
    for number, samples in enumerate(tracks):
        assert np.array_equal(read_audio("a.mkv", RATE, track=number), samples)
        assert np.array_equal(read_audio("a.mkv", RATE, 12, track=number), samples[12 * RATE :])
    assert not caplog.messages
    assert np.array_equal(read_audio("a.mkv", RATE), tracks[taken])
    assert np.array_equal(read_audio("a.mkv", RATE, 12), tracks[taken][12 * RATE :])
    (message,) = caplog.messages
    assert message.startswith(f"a.mkv: took sound track {taken} of 0 (")


@pytest.mark.parametrize(("audio", "track"), [("clip.wav", 1), ("clip.wav", -1), ("clip.wav", "eng"), (SAMPLES, 1)])
def test_a_track_that_is_not_there_is_refused(audio, track):
    with pytest.raises(InputError, match="no sound track"):
        read_audio(audio, RATE, track=track)


def test_an_array_is_read_in_its_own_scale_or_refused():
    wide = SAMPLES.astype(np.int32)
    for array in (SAMPLES, wide << 16, SAMPLES / 32768):
        assert np.array_equal(read_audio(array, RATE), SAMPLES)
    assert np.array_equal(read_audio(wide >> 10 << 16, RATE), SAMPLES >> 10)
    assert likeness(read_audio(soxr.resample(SAMPLES, RATE, 44100), RATE, sample_rate=44100)) > 0.99
    for array in (wide, (wide << 8) + 1, wide << 8, wide.astype(np.int64), wide.astype(np.uint16), wide.astype(float)):
        with pytest.raises(InputError, match="16"):
            read_audio(array, RATE)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.wav", "ffconcat version 1.0\nfile clip.wav\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nclip.wav\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="cannot be read as audio"):
        read_audio(name, RATE)


def test_a_name_is_only_a_name(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_audio("concat:clip.wav|clip.wav", RATE)
    for name in ("concat:a.wav", "50%d ?#é.wav", "caf\udce9.wav"):
        (tmp_path / name).write_bytes(CLIP.read_bytes())
        assert np.array_equal(read_audio(name, RATE), SAMPLES)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "-c:a flac a.mka"])
def test_a_tag_need_not_be_utf_8(name):
    ffmpeg(f"-i clip.wav -metadata title=caf\udce9 -metadata:s:a title=caf\udce9 {name}")
    assert np.array_equal(read_audio(name.split()[-1], RATE), SAMPLES)


@pytest.mark.parametrize("making", ["a.flac", "a.m4a", "-movflags faststart a.m4a"])
def test_a_file_that_is_cut_short_is_refused(making, tmp_path, capfd):
    ffmpeg(f"-i clip.wav {making}")
    path = tmp_path / making.split()[-1]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut short"):
        read_audio(path, RATE)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("making", ["-f w64 -", "-rf64 always -f wav -"])
def test_samples_that_ffmpeg_cannot_find_do_not_pass_for_silence(making):
    Path("piped").write_bytes(ffmpeg(f"-i clip.wav {making}"))
    with pytest.raises(InputError, match="cannot be read as audio"):
        read_audio("piped", RATE)


def test_damage_that_stops_the_decoder_is_named_with_its_place():
    ffmpeg("-i clip.wav a.flac")
    Path("a.flac").write_bytes(Path("a.flac").read_bytes()[:-1000])
    with pytest.raises(InputError, match=r"a.flac: cannot be read as audio after 3\.\d+ s"):
        read_audio("a.flac", RATE)


@pytest.mark.parametrize("suffix", ["wav", "mp3", "flac", "aac", "ogg"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>\n" * 200, SAMPLES.tobytes()], ids=len)
def test_what_is_not_audio_is_refused(suffix, content, tmp_path):
    (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"a.{suffix}: "):
        read_audio(f"a.{suffix}", RATE)


def test_a_folder_loses_no_audio_silently(tmp_path, caplog):
    for name in ("in/.old", "in/sub", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    ffmpeg("-i clip.wav in/a.AIFF in/sub/b.webm elsewhere/c.wav in/.d.wav -f mp3 in/memo -f s16le in/e.raw")
    for name in ("a.txt", "._a.AIFF"):
        (tmp_path / "in" / name).write_text("words")
    for name, target in {"linked": "../elsewhere", "loop": ".", "again": "sub"}.items():
        (tmp_path / "in" / name).symlink_to(target)
    found = [path.as_posix() for path in audio_files(Path("in"))]
    assert found == ["in/a.AIFF", "in/linked/c.wav", "in/memo", "in/sub/b.webm"]
    assert caplog.messages == ["in: left out as hidden, or not readable as audio: .d.wav, .old, e.raw."]


@pytest.mark.parametrize(
    ("making", "cut"),
    [
        *[(f"-f {form} -", 0) for form in ("mp3", "adts", "ac3", "mpegts", "matroska", "flac", "au")],
        ("-f mp4 -movflags empty_moov -", 0),
        ("-f mp3 -", 1001),  # a radio stream, joined in the middle of a frame
        ("-f mp3 -ar 48000 -b:a 320k -id3v2_version 0 -", 0),
    ],
)
def test_a_file_on_standard_input_is_refused(making, cut):
    with pytest.raises(InputError, match="not raw samples"):
        list(raw_chunks(io.BytesIO(ffmpeg(f"-i clip.wav {making}")[cut:])))


def test_raw_samples_on_standard_input_are_never_taken_for_a_file():
    speech = [SAMPLES[start:] >> shift for start in range(0, len(SAMPLES), 2500) for shift in (0, 6)]
    steady = [np.full(RATE, value, dtype=np.int16) for value in (0, -1, 71, -1025)]
    for samples in [*speech, *steady, hush(1), SAMPLES[:0]]:
        assert b"".join(raw_chunks(io.BytesIO(samples.tobytes()))) == samples.tobytes()
