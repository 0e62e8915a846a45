"""Downloads the default graph of a SPARQL endpoint, completely or not at all.

The URL may hold a password or a key, which a server may echo. Therefore no message quotes a response, and no
exception is chained to its cause.
"""

import base64
import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import unquote, urlencode, urlsplit

import pyoxigraph as ox

from graphweld.errors import InputError, ParseError
from graphweld.rdf.parsing import NON_RDF_EXTENSIONS, RDF_FORMATS, RdfDocument
from graphweld.runtime import files
from graphweld.runtime.locations import strip_credentials

INITIAL_PAGE_SIZE = 200_000  # rows per request; a server may return fewer
MIN_PAGE_SIZE = 1000
PAGE_SIZE_DIVISOR = 4  # applied after a failure that the size of the page may have caused
TIMEOUT_SECONDS = 120  # without receiving any data
MAX_ATTEMPTS = 5
INITIAL_BACKOFF_SECONDS = 1.0  # doubled after each attempt
MAX_RETRY_AFTER_SECONDS = 300

_THROTTLING_STATUSES = {HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE}
_TRANSIENT_STATUSES = _THROTTLING_STATUSES | {
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.GATEWAY_TIMEOUT,
}
_HAS_BLANK_NODE = "isBlank(?s) || isBlank(?o)"
_IS_GROUND = f"!({_HAS_BLANK_NODE})"


def download_endpoint(url: str, report_progress: Callable[[str], None]) -> RdfDocument:
    """Return the endpoint's default graph as sorted N-Triples.

    Raises ParseError unless the number of triples received equals the server's count, before and after the download.
    """
    client = _EndpointClient(url, report_progress)
    if files.get_extension(urlsplit(url).path) in {*RDF_FORMATS, *NON_RDF_EXTENSIONS}:
        raise client.create_error("files are never fetched, only SPARQL endpoints. Download it first")
    ground_count = client.count_triples(_IS_GROUND)
    blank_count = client.count_triples(_HAS_BLANK_NODE)

    def report_received_count(received_count: int) -> None:
        report_progress(f"Reading {client.label}: {received_count:,} of {ground_count + blank_count:,} triples")

    ground_triples = _download_ground_triples(client, ground_count, report_received_count)
    blank_triples = _download_blank_node_triples(client, blank_count)
    if len(ground_triples) != ground_count or client.count_triples(_IS_GROUND) != ground_count:
        raise client.create_error(
            f"it returned {len(ground_triples):,} triples, and counts {ground_count:,}. "
            "It truncates its results, or it changed during the download"
        )
    data = "".join(sorted(ground_triples | blank_triples)).encode()
    return RdfDocument(client.label, data, ox.RdfFormat.N_TRIPLES, client.label)


def _download_ground_triples(
    client: "_EndpointClient", expected_count: int, report_received_count: Callable[[int], None]
) -> set[str]:
    """Return the N-Triples lines without blank nodes, by keyset pagination on the subject.

    Stops before `expected_count` if a page has no new triple.
    """
    triples: set[str] = set()
    cursor_iri = ""
    cursor_offset = 0  # how many triples of the subject `cursor_iri` have been received
    while len(triples) < expected_count:
        report_received_count(len(triples))
        rows = client.select_rows(
            f"SELECT DISTINCT ?s ?p ?o {{ ?s ?p ?o FILTER ({_IS_GROUND} && STR(?s) >= {ox.Literal(cursor_iri)}) }} "
            f"ORDER BY STR(?s) STR(?p) STR(?o) LANG(?o) DATATYPE(?o) OFFSET {cursor_offset}",
            is_paged=True,
        )
        new_triples = _serialize_rows(rows) - triples
        if not new_triples or (last_subject := rows[-1]["s"]) is None:
            break
        triples |= new_triples
        if last_subject.value != cursor_iri:
            cursor_iri = last_subject.value
            cursor_offset = 0
        cursor_offset += sum(row["s"] == last_subject for row in rows)
    return triples


def _download_blank_node_triples(client: "_EndpointClient", expected_count: int) -> set[str]:
    """Return the N-Triples lines with blank nodes, from one request: their labels are scoped to one response."""
    if not expected_count:
        return set()
    triples = _serialize_rows(client.select_rows(f"SELECT DISTINCT ?s ?p ?o {{ ?s ?p ?o FILTER ({_HAS_BLANK_NODE}) }}"))
    if len(triples) != expected_count:
        raise client.create_error(
            f"it returned {len(triples):,} of its {expected_count:,} triples with blank nodes, which cannot be paged. "
            "Use a dump"
        )
    return triples


def _serialize_rows(rows: list[Any]) -> set[str]:
    return {f"{row['s']} {row['p']} {row['o']} .\n" for row in rows}


class _TransientFailure(NamedTuple):
    """A failed request that may succeed when it is retried."""

    cause: str
    reduces_page_size: bool = True
    retry_after_seconds: float = 0


class _RedirectBlocker(urllib.request.HTTPRedirectHandler):
    """Makes a redirect an HTTPError, so that credentials reach only the host that the user named."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class _EndpointClient:
    """Sends SELECT queries to one endpoint. `label` is its URL without credentials."""

    def __init__(self, url: str, report_progress: Callable[[str], None]) -> None:
        try:
            url_parts = urlsplit(url)
            self.label = ox.NamedNode(strip_credentials(url)).value
            _ = url_parts.port  # raises ValueError if a / in the password has truncated the authority
        except ValueError:
            raise InputError(
                "An endpoint's URL is malformed. Percent-encode characters such as / and # in it."
            ) from None
        self._url = url_parts._replace(netloc=url_parts.netloc.rpartition("@")[2]).geturl()
        self._report_progress = report_progress
        self._page_size = INITIAL_PAGE_SIZE
        self._headers = {"Accept": "application/sparql-results+json", "User-Agent": "Graphweld"}
        if url_parts.username is not None:
            credentials = f"{unquote(url_parts.username)}:{unquote(url_parts.password or '')}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"

    def create_error(self, cause: str) -> ParseError:
        return ParseError(self.label, None, cause)

    def count_triples(self, condition: str) -> int:
        """Return the number of distinct triples ?s ?p ?o that satisfy the SPARQL expression `condition`."""
        rows = self.select_rows(
            f"SELECT (COUNT(*) AS ?n) {{ SELECT DISTINCT ?s ?p ?o {{ ?s ?p ?o FILTER ({condition}) }} }}"
        )
        try:
            return int(rows[0]["n"].value)
        except (IndexError, AttributeError, ValueError):
            raise self.create_error("it does not count its triples, so a download cannot be verified") from None

    def select_rows(self, query: str, is_paged: bool = False) -> list[Any]:
        """Return the solutions of `query`, retrying with exponential backoff. `is_paged` appends a LIMIT clause."""
        for attempt_index in range(MAX_ATTEMPTS):
            try:
                return self._send_query(f"{query} LIMIT {self._page_size}" if is_paged else query)
            except urllib.error.HTTPError as error:
                failure = self._classify_http_error(error)
            except (SyntaxError, TypeError):
                failure = _TransientFailure("its response is truncated, or is not a table of valid RDF terms")
            except (OSError, http.client.HTTPException, UnicodeError) as error:
                reason = getattr(error, "reason", error)
                description = getattr(reason, "strerror", None) or type(reason).__name__
                failure = _TransientFailure(f"it does not respond ({description})")
            if attempt_index < MAX_ATTEMPTS - 1:
                delay_seconds = max(INITIAL_BACKOFF_SECONDS * 2**attempt_index, failure.retry_after_seconds)
                self._report_progress(f"{self.label}: {failure.cause}. Retrying in {delay_seconds:.0f} s")
                if is_paged and failure.reduces_page_size and self._page_size > MIN_PAGE_SIZE:
                    self._page_size = max(self._page_size // PAGE_SIZE_DIVISOR, MIN_PAGE_SIZE)
                time.sleep(delay_seconds)
        raise self.create_error(f"{failure.cause}, after {MAX_ATTEMPTS} attempts")

    def _send_query(self, query: str) -> list[Any]:
        request = urllib.request.Request(self._url, urlencode({"query": query}).encode(), self._headers)
        with urllib.request.build_opener(_RedirectBlocker).open(request, timeout=TIMEOUT_SECONDS) as response:
            body = response.read()
            content_type = response.headers.get_content_type()
        if "json" not in content_type:
            raise self.create_error(f"this is not a SPARQL endpoint: it responds to a query with {content_type}")
        solutions: Any = ox.parse_query_results(body, ox.QueryResultsFormat.JSON)
        return list(solutions)

    def _classify_http_error(self, error: urllib.error.HTTPError) -> _TransientFailure:
        """Return the failure if the request can be retried. Raises ParseError otherwise."""
        cause = f"it responds with the status {error.code}"
        if error.code not in _TRANSIENT_STATUSES:
            raise self.create_error(f"{cause}. {_suggest_remedy(error.code)}") from None
        retry_after_seconds = _parse_retry_after(error.headers.get("Retry-After", ""))
        if retry_after_seconds > MAX_RETRY_AFTER_SECONDS:
            raise self.create_error(
                f"it requests a delay of {retry_after_seconds:,.0f} seconds (Retry-After). Retry after that"
            ) from None
        return _TransientFailure(cause, error.code not in _THROTTLING_STATUSES, retry_after_seconds)


def _suggest_remedy(status: int) -> str:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return "Put a user and a password in the URL: https://USER:PASSWORD@HOST/sparql"
    if 300 <= status < 400:
        return "Redirects are not followed, so give the new URL"
    return ""


def _parse_retry_after(header_value: str) -> float:
    """Return the delay in seconds for a Retry-After value, which is a number or an HTTP date; 0 if it is invalid."""
    try:
        if header_value.strip().isdecimal():
            return float(header_value)
        return (parsedate_to_datetime(header_value) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0
