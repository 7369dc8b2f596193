"""How audio and video files are named. It stands alone so that reading a manifest loads no audio library."""

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".mp3", ".ogg", ".opus", ".m4a", ".webm", ".aiff", ".aif", ".aifc", ".aac", ".ac3"),
    *(".amr", ".ape", ".au", ".caf", ".m4b", ".mka", ".mp2", ".oga", ".rf64", ".spx", ".w64", ".weba", ".wma", ".wv"),
    *(".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".ogv", ".wmv"),
    ".WAV",  # as TIMIT has it, for the corpora whose lists leave the suffix out
)
