"""One JSON object for each line, so that text from the cluster can never forge a line or move a cursor."""

import asyncio
import json
import logging
from datetime import UTC, datetime
from typing import Any

_STANDARD = frozenset({*vars(logging.makeLogRecord({})), "message", "color_message"})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_to_standard_error(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    for library in ("uvicorn", "alembic", "psycopg"):
        logging.getLogger(library).setLevel(logging.WARNING)


def log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Leaves out what uvloop says when it goes on with a TLS handshake whose caller has given up.

    A failover restarts every watch, so it may cancel connections that have only just been made.
    """
    if not ("transport" in context and str(context.get("exception")).endswith("the handler is closed")):
        loop.default_exception_handler(context)
