"""The phone networks, in numpy."""

from sphinx_confidence.acoustics.networks.adapted import AdaptedWhisper
from sphinx_confidence.acoustics.networks.conformer import Conformer
from sphinx_confidence.acoustics.networks.convolutions import MelConvolutions, WhisperHead
from sphinx_confidence.acoustics.networks.spectral import SpectralNetwork

PhoneNetwork = SpectralNetwork | MelConvolutions | WhisperHead

__all__ = ["AdaptedWhisper", "Conformer", "MelConvolutions", "PhoneNetwork", "SpectralNetwork", "WhisperHead"]
