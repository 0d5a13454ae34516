"""Asks a model behind an OpenAI-compatible server for a plan, or for any other JSON.

`http.client` follows no redirect and reads no proxy setting, so the key goes to that host alone.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import math
import os
import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import Future, wait
from typing import Any
from urllib.parse import urlsplit

from twinpilot.planners.lm.chat import BusyError, Moves, NoReplyError, PlanForm, messages
from twinpilot.planners.protocols import IsStale, StaleRequestError
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.server_settings import KEY_VARIABLE, ServerSettings

MOST_REPLY_BYTES = 1 << 18
RETRY_TEMPERATURE = 0.8  # at zero, a small model answers a complaint with the same plan again
POLL_S = 0.01
LOAD_LIMIT_S = 600.0
SILENCE_S = 30.0  # without an answer, after which the server may have unloaded its model
BUSY_STATUSES = (408, 429, 503, 504)
REFUSING_STATUSES = (400, 422, 500)  # llama-cpp-python's server answers a bad request with 500
WITHHELD = "(not kept, since a server's words may repeat the key)"
# Servers find control tokens in a message's text. We cannot see the vocabulary, so go by shape:
# <|im_end|>, </s>, <start_of_turn>, [/INST].
CONTROL = re.compile(r"<[^\s<>]{1,60}>|\[/?[A-Za-z_]{3,60}\]")


Fields = dict[str, Any]
"""A request's body, or a part of it."""


class Server:
    """A model on a server, which answers in JSON. One thread at a time may ask it.

    Making one starts a request in the background, so that the server loads its model.
    """

    def __init__(self, settings: ServerSettings, timeout_s: float) -> None:
        self._settings, self._timeout_s = settings, timeout_s
        self._url = settings.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch("[!-~]*", key):
            raise InputError(f"{KEY_VARIABLE} should hold the key alone, in ASCII with no spaces")
        self._authorization = {"Authorization": f"Bearer {key}"} if key else {}
        self._dialect = _Dialect(settings)
        self._answered_s = -math.inf
        self._warming = self._warm_up()

    @property
    def keeps_secrets(self) -> bool:
        """A key is set, so callers must not pass on the server's words, which could repeat it."""
        return bool(self._authorization)

    def ask(self, turns: Sequence[str], name: str, schema: dict[str, Any], give_up: IsStale) -> str:
        """Return the reply to `turns`, which a server may or may not have held to `schema`.

        This raises `StaleRequestError` once `give_up` is true, and `NoReplyError` or `BusyError`
        with a text that is safe to pass on.
        """
        while True:
            question = self._dialect.question(turns, name, schema)
            status, body = self._answer(question, give_up)
            if status == 200 and (content := self._content(body)) is not None:
                return content
            refusal = _refusal(status, body, question)
            if not self._dialect.learn(refusal):
                raise self._failure(status, body, _blamed(refusal, question))

    def _warm_up(self) -> _Post:
        """Ask for one token and never hang up, as Ollama drops a load when its client leaves."""
        greeting = messages(["Hello."], CONTROL)
        question = {"model": self._settings.model, "messages": greeting, "max_tokens": 1}
        return _Post(self._url, self._authorization, question, LOAD_LIMIT_S)

    def _answer(self, question: Fields, give_up: IsStale) -> tuple[int, str]:
        post = _Post(self._url, self._authorization, question, self._timeout_s)
        try:
            status, body = post.answer(give_up)
        except (StaleRequestError, BusyError):
            silent_s = time.monotonic() - max(self._answered_s, self._warming.answered_s)
            if self._warming.is_over and silent_s > SILENCE_S:
                self._warming = self._warm_up()
            raise
        self._answered_s = post.answered_s
        if len(body) > MOST_REPLY_BYTES:
            raise NoReplyError(f"{self._url} sent more than {MOST_REPLY_BYTES >> 10} KiB")
        return status, body.decode(errors="replace")

    def _content(self, body: str) -> str | None:
        try:
            choice = json.loads(body)["choices"][0]
            content, reason = choice["message"].get("content"), choice.get("finish_reason")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
        if reason == "length" and not _is_json(content):
            raise NoReplyError(
                f"{self._url} ran out of tokens before it had answered, as a model that thinks "
                f"may; raise server.max_tokens from {self._settings.max_tokens}"
            )
        return content if isinstance(content, str) else None

    def _failure(self, status: int, body: str, blamed: Sequence[str]) -> NoReplyError:
        about = f" about the request's {' and '.join(blamed)}" if blamed else ""
        said = WITHHELD if self.keeps_secrets else repr(body[:200])
        failure = BusyError if status in BUSY_STATUSES else NoReplyError
        return failure(f"{self._url} {_complaint(status)}{about}: {said}")


class ServerChat:
    """A chat about plans with a model on a server.

    With a key, none of the server's own text is passed on, since a filter could miss an echo.
    """

    def __init__(self, settings: ServerSettings, form: PlanForm, timeout_s: float) -> None:
        self._server, self._form = Server(settings, timeout_s), form

    def reply(self, turns: Sequence[str], failed: Collection[Moves], give_up: IsStale) -> str:
        content = self._server.ask(turns, "plan", self._form.schema, give_up)
        if not self._server.keeps_secrets:
            return content
        return self._form.write(moves) if (moves := self._form.read(content)) else WITHHELD


class _Dialect:
    """Words a request as one server takes it, which is learnt from what that server refuses.

    No request suits them all, and what one takes depends on its version and its model.
    """

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._refused: Counter[str] = Counter()

    def question(self, turns: Sequence[str], name: str, schema: Fields) -> Fields:
        question = {"model": self._settings.model, "messages": messages(turns, CONTROL)}
        for cue, choices in self._choices(len(turns), name, schema).items():
            question |= choices[self._refused[cue]]
        return question

    def learn(self, refusal: str) -> bool:
        """Move on from each choice that the refusal is about, and tell whether there was any."""
        cues = [
            cue
            for cue, choices in self._choices(1, "", {}).items()
            if re.search(cue, refusal) and self._refused[cue] + 1 < len(choices)
        ]
        self._refused.update(cues)
        return bool(cues)

    def _choices(self, turns: int, name: str, schema: Fields) -> dict[str, list[Fields]]:
        """Return each part's choices, best first, under the pattern that a refusal of it has."""
        effort, most = self._settings.reasoning_effort, self._settings.max_tokens
        least = [*({"reasoning_effort": each} for each in ("none", "minimal", "low")), {}]
        named = {"name": name, "strict": True, "schema": schema}
        return {
            # llama-cpp-python takes only the second, whose schema Ollama would ignore.
            "json_object": [
                {"response_format": {"type": "json_schema", "json_schema": named}},
                {"response_format": {"type": "json_object", "schema": schema}},
            ],
            # OpenAI's reasoning models take only the second, which others would ignore.
            "max_completion_tokens": [{"max_tokens": most}, {"max_completion_tokens": most}],
            "temperature": [{"temperature": RETRY_TEMPERATURE if turns > 1 else 0.0}, {}],
            "seed": [{"seed": turns}, {}],
            # Ollama and OpenAI turn thinking off by the first of these, and llama.cpp by the other.
            "reasoning.effort|(think|reasoning) value|support thinking": (
                least if effort == "none" else [{"reasoning_effort": effort}]
            ),
            "chat_template": [{"chat_template_kwargs": {"enable_thinking": effort != "none"}}, {}],
        }


def _refusal(status: int, body: str, question: Fields) -> str:
    """Return a text that says what is wrong with the question, or nothing if there is none."""
    is_echo = all(key in body for key in question)  # which would seem to blame every part
    return body if status in REFUSING_STATUSES and not is_echo else ""


def _blamed(refusal: str, question: Fields) -> list[str]:
    """Return the keys that a refusal names. They are our own words, and so hold no secret."""
    by_param = [key for key in question if re.search(rf'"param":\s*"{key}\b', refusal)]
    in_any_prose = ("model", "messages")
    return by_param or [key for key in question if key in refusal and key not in in_any_prose]


def _is_json(content: Any) -> bool:
    try:
        json.loads(content)
    except (ValueError, TypeError, RecursionError):
        return False
    return True


def _complaint(status: int) -> str:
    if status == 200:
        return "sent no chat completion"
    if status in (401, 403):
        return f"answered {status}; check the key in {KEY_VARIABLE}"
    if status == 404:
        return "answered 404; check server.url and server.model"
    if 300 <= status < 400:
        return f"answered {status}, and redirects are not followed"
    return f"answered {status}"


class _Post:
    """Sends one request on a thread, as no socket's timeout covers a look-up or a slow reply."""

    def __init__(self, url: str, headers: dict[str, str], body: Fields, timeout_s: float) -> None:
        self._url, self._timeout_s, self._body = url, timeout_s, json.dumps(body)
        self._headers = {"Content-Type": "application/json", **headers}
        self._socket: socket.socket | None = None
        self._abandoned = False
        self._result: Future[tuple[int, bytes]] = Future()
        self.answered_s = -math.inf
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def is_over(self) -> bool:
        return self._result.done()

    def answer(self, give_up: IsStale) -> tuple[int, bytes]:
        """Wait for the status and the body."""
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
            answer = self._exchange()
            self.answered_s = time.monotonic()
            self._result.set_result(answer)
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
