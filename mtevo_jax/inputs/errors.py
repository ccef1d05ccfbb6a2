"""The error that a user can mend."""


class InputError(ValueError):
    """A `ValueError` for a setting, file or argument that is not valid.

    Its message names the cause and how to mend it. The command line prints the message, and exits
    with status 2.
    """


class ConformanceError(InputError):
    """An `InputError` for your own code, when it fails or breaks a rule of its role."""


class OtherResults(InputError):
    """A folder holds runs that were made another way than the study's would be."""

    def __init__(self, folder: object, difference: str) -> None:
        super().__init__(
            f"{folder} holds other results: {difference}. Nothing was changed. "
            "Choose another folder with --out."
        )


def sentence(cause: Exception) -> str:
    text = str(cause)
    return text if text.endswith((".", "?")) else f"{text}."
