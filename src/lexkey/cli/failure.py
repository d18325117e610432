"""How a command ends when it does not succeed."""

NO = 1
"""The command worked, and the answer is no: a row is absent, a check failed, the user declined."""
ERROR = 2


class Failure(Exception):
    """Ends the command with this message, which `main` prints as one line."""

    def __init__(self, message: str, status: int = ERROR) -> None:
        super().__init__(message)
        self.status = status
