"""The error that a user can mend."""


class InputError(ValueError):
    """Its message names the cause and the mend. The command line prints it and exits 2."""


def sentence(cause: Exception) -> str:
    text = str(cause)
    return text if text.endswith((".", "?")) else f"{text}."
