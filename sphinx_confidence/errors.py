"""The one exception that users' input can raise."""


class InputError(ValueError):
    """A file or option that cannot be used. The message names it and says what to do."""
