"""The mapping from exceptions to HTTP statuses, for the server process and its workers."""

import logging

from graphweld.errors import InputError, ProtectedError, StoreError

logger = logging.getLogger(__name__)

CLIENT_CLOSED_REQUEST = 499  # nginx's status for a client that has disconnected, and so never receives it


class HTTPError(Exception):
    """Becomes a plain-text response with this `status` and `message`. It can be pickled, so a worker may send it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message


class JournalWriteError(Exception):
    """A change could not be written to the journal, so the store is unchanged. The argument is the system's cause."""


class FatalStoreError(StoreError):
    """A change was interrupted after it had been journaled, so the server has to stop."""


def convert_to_http_error(error: Exception) -> HTTPError:
    """Return the HTTPError that reports `error` to the client. An unexpected error is logged with its traceback."""
    match error:
        case HTTPError():
            return error
        case ProtectedError():
            return HTTPError(403, str(error))
        case InputError():
            return HTTPError(400, str(error))
        case JournalWriteError():
            return HTTPError(507, f"{error}. Nothing was changed.")
        case FatalStoreError():
            return HTTPError(500, str(error))
        case StoreError() | OSError():
            return HTTPError(500, f"The store cannot be used: {getattr(error, 'strerror', None) or error}")
    logger.exception("A request failed with an unexpected error", exc_info=error)
    return HTTPError(500, f"An unexpected {type(error).__name__}. The server's log has the details.")
