"""What the lab raises."""


class LabError(Exception):
    """Something in the lab did not start, answer or happen. The message is meant for people."""


class Unreachable(LabError):
    """A request got no reply."""


class ApiError(LabError):
    """A request got a reply with an error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
