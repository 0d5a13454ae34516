"""Stands in for OpenAI-compatible servers on loopback, and refuses what each of them refuses.

An answer is a function of the request's handler. A *kind* of server, such as `ollama`, wraps one.
Ollama's and llama-cpp-python's words are what those programs said; OpenAI's and vLLM's are from
their users' reports.
"""

import contextlib
import json
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def raw(status, body, **headers):
    def answer(handler):
        handler.send_response(status)
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body.encode())

    return answer


def says(content, finish_reason="stop", **more):
    message = {"role": "assistant", "content": content, **more}
    return raw(200, json.dumps({"choices": [{"message": message, "finish_reason": finish_reason}]}))


def refuses(message, param=None, status=400):
    error = {"message": message, "type": "invalid_request_error", "param": param, "code": None}
    return raw(status, json.dumps({"error": error}))


def drips(opening):
    def answer(handler):
        handler.wfile.write(opening)
        while not handler.server.closing.wait(0.01):
            handler.wfile.write(b" ")

    return answer


def hangs(handler):
    handler.rfile.read(1)  # until the other side hangs up


RAMBLES = says("Let me see.")  # with no schema to hold it
ONLY_THINKS = says("", "length", reasoning="Let me see.")


def ollama(question, answer):
    """Version 0.24 with a model that thinks."""
    effort = question.get("reasoning_effort", "medium")
    if effort not in ("none", "low", "medium", "high", "max"):
        return refuses(f"invalid reasoning value: '{effort}'")
    if effort != "none" and question.get("max_tokens", 10**6) < 2000:
        return ONLY_THINKS
    return answer if "json_schema" in question["response_format"] else RAMBLES


def old_ollama(question, answer):
    """Version 0.12.3 with a model that does not think."""
    if "reasoning_effort" not in question:
        return answer
    if (effort := question["reasoning_effort"]) in ("low", "medium", "high"):
        return refuses("registry.ollama.ai/library/some:latest does not support thinking")
    return refuses(f'invalid think value: "{effort}" (must be "high", "medium", "low", true, ...)')


def llama_cpp(question, answer):
    """The program `llama-server` with a model that thinks."""
    thinks = question.get("chat_template_kwargs", {}).get("enable_thinking", True)
    return says("", "length", reasoning_content="Let me see.") if thinks else answer


def llama_cpp_python(question, answer):
    form = question["response_format"]
    if form["type"] in ("text", "json_object"):
        return answer if "schema" in form else RAMBLES
    problem = {
        "type": "literal_error",
        "loc": ("body", "response_format", "type"),
        "msg": "Input should be 'text' or 'json_object'",
        "input": form["type"],
    }
    return refuses(f"1 validation error:\n  {problem}", status=500)


def vllm_mistral(question, answer):
    if "chat_template_kwargs" in question:
        return refuses("chat_template is not supported for Mistral tokenizers.")
    return answer


def openai(question, answer):
    """A model that does not reason, such as gpt-4o-mini."""
    if unknown := sorted({"chat_template_kwargs", "reasoning_effort"} & set(question)):
        plural = "s" * (len(unknown) > 1)
        return refuses(f"Unrecognized request argument{plural} supplied: {', '.join(unknown)}")
    return answer


def openai_reasoning(question, answer):
    """A model that always reasons, such as gpt-5. It names one fault at a time."""
    effort, temperature = question.get("reasoning_effort", "medium"), question.get("temperature", 1)
    if "chat_template_kwargs" in question:
        return refuses("Unknown parameter: 'chat_template_kwargs'.", "chat_template_kwargs")
    if "max_tokens" in question:
        problem = "'max_tokens' is not supported with this model. Use 'max_completion_tokens'"
        return refuses(f"Unsupported parameter: {problem} instead.", "max_tokens")
    if temperature != 1:
        problem = f"'temperature' does not support {temperature} with this model"
        return refuses(f"Unsupported value: {problem}.", "temperature")
    if effort not in ("minimal", "low", "medium", "high"):
        problem = f"'reasoning_effort' does not support '{effort}' with this model"
        return refuses(f"Unsupported value: {problem}.", "reasoning_effort")
    return answer if effort == "minimal" else says("", "length")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.keys.append(self.headers["Authorization"])
        with contextlib.suppress(OSError):
            if "response_format" in question:
                self._answer(question)
            else:
                self._warm_up(question)

    def _warm_up(self, question):
        self.server.warm_ups.append(question)
        if self._has_loaded():
            says("Hi", "length")(self)

    def _answer(self, question):
        server = self.server
        server.asked.append(question)
        try:
            if self._has_loaded():
                answer = server.answers[min(len(server.asked), len(server.answers)) - 1]
                server.kind(question, answer)(self)
        finally:
            server.finished.set()

    def _has_loaded(self):
        """Like Ollama, load the model only for a client that stays until it is done."""
        server = self.server
        while not server.loaded.is_set():
            if select.select([self.connection], [], [], 0.01)[0] or server.closing.is_set():
                return False
            if server.may_load.is_set():
                server.loaded.set()
        return True

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(*answers, kind=lambda question, answer: answer, cold=False):
    """Give the answers in order, and the last of them from then on.

    Requests with no schema are kept apart in `warm_ups`, and use up no answer. A `cold` server
    loads its model once `may_load` is set.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.kind = answers, kind
        server.asked, server.warm_ups, server.keys = [], [], []
        server.closing, server.finished = threading.Event(), threading.Event()
        server.may_load, server.loaded = threading.Event(), threading.Event()
        if not cold:
            server.loaded.set()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
