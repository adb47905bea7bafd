"""The one error that users are meant to see."""


class LeakgaugeError(Exception):
    """Bad input, bad settings or a failed stage. The command line prints the message and exits 2.

    The message names the file, row or key, and the fix. It never quotes corpus text.
    """
