"""Errors that users meet. Each message names the file, the cause and the remedy."""


class KeyreelError(Exception):
    """The work cannot start or go on. The command line prints it and exits with status 2."""


class VideoError(KeyreelError):
    """One input cannot be read, and trying again will not help. Other inputs go on."""


class PassingError(VideoError):
    """One input failed for a reason that may pass, such as a stalled disk or a lost worker."""

    worth_repeating = True


class DecoderError(PassingError):
    """The decoder crashed or hung. Only a later run tries again, so it costs one time limit."""

    worth_repeating = False


class DamagedStoreError(KeyreelError):
    """A stored chunk is missing or altered. Its stage has been withdrawn, to be rebuilt."""
