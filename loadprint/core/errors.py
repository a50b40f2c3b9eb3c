"""Errors whose message is meant for the user."""


class LoadprintError(Exception):
    """Bad input or an unusable environment. The message names the cause in one line."""


class DamagedRunError(LoadprintError):
    """A run folder that cannot be read."""
