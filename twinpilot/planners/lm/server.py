"""Asks a model behind an OpenAI-compatible server for a plan.

`http.client` follows no redirect and reads no proxy setting, so the key goes to that host alone.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import re
import socket
import threading
from collections.abc import Collection, Sequence
from concurrent.futures import Future, wait
from urllib.parse import urlsplit

from twinpilot.planners.context import KEY_VARIABLE, ServerSettings
from twinpilot.planners.lm.chat import BusyError, Moves, NoReplyError, PlanForm, messages
from twinpilot.planners.protocols import IsStale, StaleRequestError
from twinpilot.runtime.errors import InputError

MOST_REPLY_BYTES = 1 << 18
MOST_REPLY_TOKENS = 1024
RETRY_TEMPERATURE = 0.8  # at zero, a small model answers a complaint with the same plan again
POLL_S = 0.01
BUSY_STATUSES = (408, 429, 503, 504)
WITHHELD = "(not kept, since a server's words may repeat the key)"
# Servers find control tokens in a message's text. We cannot see the vocabulary, so go by shape:
# <|im_end|>, </s>, <start_of_turn>, [/INST].
CONTROL = re.compile(r"<[^\s<>]{1,60}>|\[/?[A-Za-z_]{3,60}\]")


class ServerChat:
    """A chat with a model on a server.

    With a key, none of the server's own text is passed on, since a filter could miss an echo.
    """

    def __init__(self, settings: ServerSettings, form: PlanForm, timeout_s: float) -> None:
        self._settings, self._form, self._timeout_s = settings, form, timeout_s
        self._url = settings.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch("[!-~]*", key):
            raise InputError(f"{KEY_VARIABLE} should hold the key alone, in ASCII with no spaces")
        self._authorization = {"Authorization": f"Bearer {key}"} if key else {}

    def reply(self, turns: Sequence[str], failed: Collection[Moves], give_up: IsStale) -> str:
        schema = {"name": "plan", "strict": True, "schema": self._form.schema}
        question = {
            "model": self._settings.model,
            "messages": messages(turns, CONTROL),
            # The one way to give a schema that llama.cpp, Ollama and vLLM all take.
            "response_format": {"type": "json_schema", "json_schema": schema},
            "max_tokens": MOST_REPLY_TOKENS,
            "temperature": RETRY_TEMPERATURE if len(turns) > 1 else 0.0,
            "seed": len(turns),
        }
        post = _Post(self._url, self._authorization, json.dumps(question), self._timeout_s)
        content = self._content(*post.answer(give_up))
        if not self._authorization:
            return content
        return self._form.write(moves) if (moves := self._form.read(content)) else WITHHELD

    def _content(self, status: int, body: bytes) -> str:
        if len(body) > MOST_REPLY_BYTES:
            raise NoReplyError(f"{self._url} sent more than {MOST_REPLY_BYTES >> 10} KiB")
        if status == 200:
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                content = json.loads(body)["choices"][0]["message"]["content"]
                if isinstance(content, str):
                    return content
        said = WITHHELD if self._authorization else repr(body[:200].decode(errors="replace"))
        failure = BusyError if status in BUSY_STATUSES else NoReplyError
        raise failure(f"{self._url} {_complaint(status)}: {said}")


def _complaint(status: int) -> str:
    if status == 200:
        return "sent no chat completion"
    if status in (401, 403):
        return f"answered {status}; check the key in {KEY_VARIABLE}"
    if 300 <= status < 400:
        return f"answered {status}, and redirects are not followed"
    return f"answered {status}"


class _Post:
    """Sends one request on a thread, as no socket's timeout covers a look-up or a slow reply."""

    def __init__(self, url: str, headers: dict[str, str], body: str, timeout_s: float) -> None:
        self._url, self._timeout_s = url, timeout_s
        self._headers, self._body = {"Content-Type": "application/json", **headers}, body
        self._socket: socket.socket | None = None
        self._abandoned = False
        self._result: Future[tuple[int, bytes]] = Future()

    def answer(self, give_up: IsStale) -> tuple[int, bytes]:
        """Send the request, and return the status and the body."""
        threading.Thread(target=self._run, daemon=True).start()
        while not wait([self._result], POLL_S).done:
            if give_up():
                self._hang_up()
                raise StaleRequestError
        return self._result.result()

    def _hang_up(self) -> None:
        """End our thread, and tell the server to stop working."""
        self._abandoned = True
        if self._socket is not None:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _run(self) -> None:
        try:
            self._result.set_result(self._exchange())
        except Exception as error:  # whose text may quote the server, so it is not passed on
            cause = getattr(error, "strerror", None) or type(error).__name__
            failure = BusyError if isinstance(error, TimeoutError) else NoReplyError
            self._result.set_exception(failure(f"{self._url} gave no answer ({cause})"))

    def _exchange(self) -> tuple[int, bytes]:
        url = urlsplit(self._url)
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        with contextlib.closing(kind(url.netloc, timeout=self._timeout_s)) as connection:
            connection.connect()
            self._socket = connection.sock
            if self._abandoned:
                raise ConnectionAbortedError
            connection.request("POST", url.path, self._body.encode(), self._headers)
            with connection.getresponse() as response:
                return response.status, response.read(MOST_REPLY_BYTES + 1)
