"""The error that a user can mend."""


class InputError(ValueError):
    """Its message names the cause and the mend. The command line prints it and exits 2."""


class ConformanceError(InputError):
    """A user's own code fails, or breaks a rule of the part that it plays."""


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
