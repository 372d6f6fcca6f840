"""Logs go to standard error: readable on a terminal, and one JSON object a line otherwise."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure(level: str) -> None:
    """Sends the libraries' records the same way. Tracebacks show no variables, so no bodies."""
    on_terminal = sys.stderr.isatty()
    stamp: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", utc=not on_terminal),
    ]
    render: list[Processor] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if on_terminal
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[*stamp, *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamp,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def keep_variables_out_of_tracebacks() -> None:
    """For a broker inside another program. structlog's defaults would print bodies and keys."""
    if not structlog.is_configured():
        for processor in structlog.get_config()["processors"]:
            if isinstance(processor, structlog.dev.ConsoleRenderer):
                processor.exception_formatter = structlog.dev.plain_traceback
