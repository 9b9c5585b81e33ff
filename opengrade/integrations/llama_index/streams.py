"""Keeping steps open until the answer that they return has been streamed."""

from opengrade.models.secrets import describe_error
from opengrade.tracing.record import Step


class Stream:
    """An answer that is still being written. Steps that return it end when it does."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.error: str | None = None
        self.closed = False
        self._waiting: list[Step] = []

    def join(self, step: Step) -> None:
        """End this step when the stream ends."""
        self._waiting.append(step)
        if self.closed:
            self.close()

    def close(self, error: BaseException | None = None) -> None:
        """End the waiting steps. It takes no lock, since the garbage collector may call it."""
        if isinstance(error, Exception):
            self.error = describe_error(error)
        self.closed = True
        while True:
            try:
                step = self._waiting.pop(0)
            except IndexError:
                return
            step.output = "".join(self.pieces)
            step.end(self.error)
