"""The entry point of the `graphweld` command: dispatch, logging, and errors as messages and exit statuses."""

import argparse
import gc
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import NoReturn

from graphweld.cli.parser import build_parser, collect_flags
from graphweld.errors import GraphweldError
from graphweld.evidence import replace_control_characters

logger = logging.getLogger(__name__)

EXIT_ERROR = 1
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Invalid arguments raise SystemExit with the status 2."""
    parser = build_parser()
    return _dispatch_command(parser, parser.parse_args(argv))


def run_console_script() -> NoReturn:
    """Run the command, and exit without freeing an in-memory store triple by triple. All files are closed by then."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the cores that ours need
    gc.set_threshold(1_000_000)  # imports and results create many objects, and almost no cyclic garbage
    parser = build_parser()
    arguments = parser.parse_args()  # a command stores on this namespace what must not be freed
    exit_status = _dispatch_command(parser, arguments)
    sys.stderr.flush()
    os._exit(exit_status)


def _dispatch_command(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    package_logger = logging.getLogger("graphweld")
    log_handler = logging.StreamHandler()
    log_handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    package_logger.addHandler(log_handler)
    package_logger.setLevel(logging.DEBUG if arguments.debug else logging.WARNING)
    try:
        # Imported only now, so that --help and usage errors need no heavy dependency.
        from graphweld.store.staleness import StaleViewWarning

        module_name, _, function_name = arguments.handler.partition(":")
        command = getattr(import_module(f"graphweld.cli.{module_name}"), function_name)
        with warnings.catch_warnings(action="always", category=StaleViewWarning):
            warnings.showwarning = _create_warning_printer()
            command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has exited
        return EXIT_BROKEN_PIPE
    except (GraphweldError, OSError) as error:
        _report_error(_replace_option_names(str(error), collect_flags(parser)))
        return EXIT_ERROR
    except MemoryError:
        _report_error("out of memory. Keep the sources on disk with --store, or split them.")
        return EXIT_ERROR
    except KeyboardInterrupt:
        _report_error("interrupted.")
        return EXIT_INTERRUPTED
    finally:
        package_logger.removeHandler(log_handler)
        package_logger.setLevel(logging.NOTSET)
    return 0


def _create_warning_printer() -> Callable[..., None]:
    """Return a `warnings.showwarning` that prints each distinct message once, without a source line."""
    print_once = cache(lambda text: print(f"graphweld: warning: {replace_control_characters(text)}", file=sys.stderr))
    return lambda message, *details: print_once(str(message))


def _report_error(message: str) -> None:
    logger.debug("The command failed", exc_info=True)
    print(f"graphweld: {replace_control_characters(message)}", file=sys.stderr)


def _replace_option_names(message: str, flag_by_name: dict[str, str]) -> str:
    """Replace each option that a message names as a Python keyword with its flag.

    >>> _replace_option_names("`top_k` must be an integer; got `x`.", {"top_k": "--top-k"})
    '--top-k must be an integer; got `x`.'
    """
    return re.sub(r"`(\w+)`", lambda match: flag_by_name.get(match[1], match[0]), message)
