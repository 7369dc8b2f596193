"""The phone networks, in numpy."""

from sphinx_confidence.acoustics.networks.large import LargeNetwork
from sphinx_confidence.acoustics.networks.small import SmallNetwork

PhoneNetwork = SmallNetwork | LargeNetwork
