"""The planner that writes: with loopback servers, the real SmolLM2, and a real llama.cpp server."""

import base64
import contextlib
import json
import logging
import os
import re
import socket
import subprocess
import threading
from dataclasses import replace
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pytest
from support import KEEP, LEFT, events, scene, wait_until
from support.peers import chat_server
from support.peers.chat_server import drips, hangs, raw, refuses, says, serving

from twinpilot.config.building import has_planner
from twinpilot.config.language import writing_planner
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import planner_context
from twinpilot.planners.lm.chat import NoReplyError, PlanForm
from twinpilot.planners.lm.server import MOST_REPLY_BYTES, Server
from twinpilot.planners.lm.writer import Prompt
from twinpilot.planners.protocols import StaleRequestError, never_stale
from twinpilot.records.reader import Record
from twinpilot.records.summary import summary_rows
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.outputs import Outputs
from twinpilot.runtime import codec
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.server_settings import KEY_VARIABLE, ServerSettings
from twinpilot.runtime.types import Mission, Plan, Request, Trigger

KEY = "sk-0123456789abcdef"
WORDS = ("left", "keep", "right", "faster", "slower")
FORM = PlanForm(WORDS, 3)
BESIDE = scene((0, 0, 25))  # a car to the left
ASKING = {"sim.config.duration": 3, "pilot.triggers.uncertainty": 0}


def plans(*words):
    return says(json.dumps({"plan": words}))


@pytest.fixture
def serve(monkeypatch):
    """Starts a server that gives the answers in order, and the last of them from then on."""
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    with contextlib.ExitStack() as stack:
        yield lambda *answers, **more: stack.enter_context(serving(*answers, **more))


def scenario_for(url=None, more=(), **planner):
    server = {"server": {"url": url, "model": "some"}} if url else {}
    block = {"name": "writer", "steps": 3, "timeout": 120, **server, **planner}
    return load_scenario("highway", {"planner": block, **dict(more)})


def writer(url=None, **planner):
    """The planner, and the warnings that it gives."""
    notices = []
    context = planner_context(scenario_for(url, **planner), notices.append, [])
    return writing_planner(context), notices


def ask(planner, situation=BESIDE, is_stale=never_stale, **more):
    request = Request(0, 9, *situation[:2], KEEP, Trigger.UNCERTAINTY, **more)
    return codec.decode(codec.encode(planner.plan(request, is_stale)))[0]


def outcomes(plan):
    return [exchange.outcome for exchange in plan.exchanges]


def test_the_model_is_told_why_a_plan_fails_and_tries_again(serve):
    server = serve(plans("keep", "left", "keep"), plans("right", "faster", "keep"))
    plan = ask(writer(server.url)[0])
    assert (plan.complete, plan.steps) == (True, ((1, 25), (2, 25), (2, 30), (2, 30)))
    assert (outcomes(plan), plan.lm_queries) == (["move 2, left, collides", "verified"], 2)
    said = [message["content"] for message in server.asked[1]["messages"]]
    assert said == [plan.exchanges[0].prompt, plan.exchanges[0].reply, plan.exchanges[1].prompt]
    assert "move 2, left, collides" in said[2]


def test_when_the_attempts_run_out_the_best_safe_part_is_left_as_guidance(serve):
    server = serve(plans("left"), plans("keep", "keep"), plans("keep", "left", "keep"))
    plan = ask(writer(server.url, attempts=4)[0])
    assert (plan.safe, plan.feasible, plan.complete) == (True, True, False)
    assert (len(plan.steps), plan.confidence) == (3, pytest.approx(2 / 3))
    assert (outcomes(plan)[1], len(server.asked)) == ("move 3 is missing", 4)


def test_a_move_that_the_gate_would_refuse_is_told_from_a_collision(serve):
    planner, _ = writer(serve(plans("faster", "keep", "keep")).url, attempts=1)
    boxed_in = scene(*[(32, lane, 21) for lane in range(3)])
    assert outcomes(ask(planner, boxed_in)) == ["move 2, keep, is unsafe"]
    slow = ask(planner, scene(), mission=Mission(max_speed_mps=25))
    assert outcomes(slow) == ["move 1, faster, breaks the orders"]
    assert "no faster than 25 m/s" in slow.exchanges[0].prompt


def test_a_move_that_the_course_cannot_follow_is_named(serve, domain):
    context = planner_context(scenario_for(serve(plans("keep")).url), print, [])
    stuck = replace(domain, course=SimpleNamespace(action=lambda situation, step: None))
    plan = ask(writing_planner(replace(context, domain=stuck)))
    assert (plan.safe, outcomes(plan)[0]) == (False, "move 1, keep, cannot be taken")


def test_a_plan_is_found_amid_prose_and_cut_to_length():
    assert FORM.read('Sure!\n```json\n{"plan" : ["left", "keep", "right", "left"]}```') == (0, 1, 2)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (says("I would rather not."), "holds no plan"),
        (says('{"plan": ["jump", 3]} \ud800 <|im_end|>'), "holds no plan"),
        (says("no " * 50_000), "holds no plan"),
        (says(None), "no chat completion"),
        (raw(200, "[" * 100_000), "no chat completion"),
        (raw(200, " " * (MOST_REPLY_BYTES + 1)), "more than 256 KiB"),
        (raw(404, "no such model"), "check server.url and server.model: 'no such model'"),
        (raw(200, '{"choices": [{"message": 3}]}'), "no chat completion"),
        (says(None, "length"), "raise server.max_tokens from 1024"),
        (says('{"plan": ["keep", "ke', "length"), "ran out of tokens"),
        (lambda handler: handler.wfile.write(b"\x00\xff\n"), "gave no answer"),
        (lambda handler: None, "gave no answer"),
    ],
)
def test_nonsense_costs_plans_and_one_warning(serve, answer, outcome):
    planner, notices = writer(serve(answer).url)
    for plan in (ask(planner), ask(planner)):
        assert not plan.safe
        assert outcome in outcomes(plan)[-1]
        assert len(codec.encode(plan)) < 20_000
    assert [outcome in notice.text for notice in notices] == [True]


@pytest.mark.parametrize(
    "answer", [hangs, drips(b"HTTP/1.1 200 OK\r\nSlow: "), drips(b"HTTP/1.1 200 OK\r\n\r\n")]
)
def test_a_slow_server_is_hung_up_on(serve, answer):
    planner, notices = writer(serve(answer).url, timeout=0.25)
    (outcome,) = outcomes(ask(planner))
    assert outcome.startswith("no answer within 0.2 s; raise planner.timeout, unless the server")
    assert len(notices) == 1


@pytest.mark.parametrize("answer", [hangs, raw(429, "later"), raw(503, "loading")])
def test_a_busy_server_fails_a_run_that_has_to_repeat(serve, answer):
    def stepped(**planner):
        scenario = scenario_for(serve(answer).url, timeout=0.2, **planner)
        context = replace(planner_context(scenario, print, []), is_stepped=lambda: True)
        return writing_planner(context)

    with pytest.raises(RunError, match="its server is too busy"):
        ask(stepped())
    assert not ask(stepped(delay="measured")).safe


def test_a_newer_request_aborts_the_call_and_a_run_of_them_is_pointed_out(serve):
    server = serve(hangs)
    planner, notices = writer(server.url)
    for _ in range(4):
        server.asked.clear()
        server.finished.clear()
        with pytest.raises(StaleRequestError):
            ask(planner, is_stale=lambda: bool(server.asked))
        wait_until(server.finished.is_set, "the server to be hung up on")
    assert ["pilot.plan_timeout" in notice.text for notice in notices] == [True]


def test_a_warning_of_slowness_hides_no_later_fault(serve):
    planner, notices = writer(serve(raw(503, "loading"), raw(503, ""), says("", "length")).url)
    for _ in range(4):
        ask(planner)
    assert ["ran out of tokens" in notice.text for notice in notices] == [False, True]


def client(server, **settings):
    return Server(ServerSettings(url=server.url, model="some", **settings), 120)


def answer_of(asker, give_up=never_stale):
    return asker.ask(["Go."], "order", {"type": "object"}, give_up)


def hang_up_on(server, asker):
    server.asked.clear()
    server.finished.clear()
    with pytest.raises(StaleRequestError):
        answer_of(asker, lambda: bool(server.asked))
    wait_until(server.finished.is_set, "the server to be hung up on")


def test_a_model_loads_although_every_question_is_hung_up_on(serve):
    server = serve(says("{}"), cold=True)
    asker = client(server)
    wait_until(lambda: server.warm_ups, "the warm-up")
    for _ in range(3):
        hang_up_on(server, asker)
    server.may_load.set()
    wait_until(server.loaded.is_set, "the model to load")
    assert (answer_of(asker), [each["max_tokens"] for each in server.warm_ups]) == ("{}", [1])


def test_a_model_is_loaded_anew_only_after_a_silence(serve, monkeypatch):
    server = serve(says("{}"))
    asker = client(server)
    answer_of(asker)
    wait_until(lambda: server.warm_ups, "the warm-up")
    server.loaded.clear()
    for _ in range(3):
        hang_up_on(server, asker)
    assert len(server.warm_ups) == 1
    monkeypatch.setattr("twinpilot.planners.lm.server.SILENCE_S", 0)
    hang_up_on(server, asker)
    server.may_load.set()
    wait_until(server.loaded.is_set, "the model to load")


@pytest.mark.parametrize(
    ("kind", "refusals"),
    [
        (chat_server.ollama, 0),
        (chat_server.llama_cpp, 0),
        (chat_server.llama_cpp_python, 1),
        (chat_server.vllm_mistral, 1),
        (chat_server.old_ollama, 3),
        (chat_server.openai, 3),
        (chat_server.openai_reasoning, 4),
    ],
)
def test_each_kind_of_server_gives_plans_by_default_and_refuses_only_at_first(
    serve, monkeypatch, kind, refusals
):
    server = serve(plans("keep", "keep", "keep"), kind=kind)
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    planner, notices = writer(server.url)
    assert [outcomes(ask(planner)) for _ in range(2)] == [["verified"]] * 2
    assert (len(server.asked), notices) == (refusals + 2, [])
    assert 1024 in map(server.asked[-1].get, ["max_tokens", "max_completion_tokens"])


def test_a_model_may_think_if_it_is_given_the_tokens(serve):
    server = serve(says("{}"), kind=chat_server.ollama)
    with pytest.raises(NoReplyError, match="ran out of tokens"):
        answer_of(client(server, reasoning_effort="high"))
    assert answer_of(client(server, reasoning_effort="high", max_tokens=4000)) == "{}"
    assert server.asked[-1]["chat_template_kwargs"] == {"enable_thinking": True}


def test_a_whole_answer_is_used_although_blanks_after_it_used_up_the_tokens(serve):
    assert answer_of(client(serve(says("{}\n\t\t", "length")))) == "{}\n\t\t"


def test_an_effort_that_was_asked_for_is_not_dropped(serve):
    with pytest.raises(NoReplyError, match="400 about the request's reasoning_effort"):
        answer_of(client(serve(says("{}"), kind=chat_server.openai), reasoning_effort="high"))


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        (refuses("too long for max_tokens", "messages[0]"), " about the request's messages", 1),
        (refuses("Invalid schema for response_format"), " about the request's response_format", 1),
        (refuses("no json_object and no seed with this model"), "", 2),
        (lambda handler: refuses(str(handler.server.asked[-1]))(handler), "", 1),
    ],
)
def test_with_a_key_a_refusal_is_put_in_our_own_words(serve, monkeypatch, answer, cause, requests):
    server = serve(answer)
    assert not client(server).keeps_secrets
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    asker = client(server)
    with pytest.raises(NoReplyError, match=rf"answered 400{cause}: \(not kept"):
        answer_of(asker)
    assert (asker.keeps_secrets, len(server.asked)) == (True, requests)


def test_the_key_goes_to_no_proxy_and_follows_no_redirect(serve, monkeypatch):
    other = serve(plans("keep"))
    server = serve(raw(307, "", Location=other.url))
    for name, value in {KEY_VARIABLE: f"{KEY}\n", "http_proxy": other.url, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
    assert "redirects are not followed" in outcomes(ask(writer(server.url)[0]))[0]
    assert (set(server.keys), other.keys) == ({f"Bearer {KEY}"}, [])


@pytest.mark.parametrize(
    "answer",
    [
        raw(401, f"wrong key {KEY}"),
        refuses(f"no temperature for {KEY}", KEY),
        refuses("too long", f"messages.{KEY}"),
        says(KEY, "length"),
        says(f'{KEY} {base64.b64encode(KEY.encode())} {{"plan": ["keep"]}}'),
        says(f'{{"plan": ["{KEY}"]}}'),
        lambda handler: handler.wfile.write(f"{KEY}\r\n".encode()),
    ],
)
def test_an_echo_of_the_key_is_not_kept(serve, monkeypatch, answer):
    server = serve(answer)
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    planner, notices = writer(server.url)
    kept = f"{ask(planner)} {notices}"
    assert server.keys[0] == f"Bearer {KEY}"
    assert KEY[3:11] not in kept
    assert base64.b64encode(KEY.encode()).decode()[:8] not in kept


@pytest.mark.parametrize(
    ("planner", "message"),
    [
        ({"url": f"http://me:{KEY}@127.0.0.1/v1"}, KEY_VARIABLE),
        ({"url": f"http://127.0.0.1/v1?key={KEY}"}, KEY_VARIABLE),
        ({"server": f"http://me:{KEY}@127.0.0.1/v1"}, "should be a block"),
        ({"server": {"url": "http://127.0.0.1", "model": "m", "key": KEY}}, "unknown key"),
        ({"server": {"url": "http://127.0.0.1", "model": "m", "max_tokens": 0}}, "max_tokens"),
        ({"server": {"model": "m"}}, "url should be like"),
        ({"url": "127.0.0.1:8080"}, "url should be like"),
        ({"url": "http://127.0.0.1:port"}, "url should be like"),
        ({"prompt": "Drive well."}, "where to put {situation}"),
        ({"prompt": "{situation}", "examples": ["runs"]}, "where to put {examples}"),
        ({"examples": ["absent.mcap"]}, "planner.examples: "),
        ({"url": "http://127.0.0.1", "adapter": "mine.gguf"}, "a server loads its own"),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_secret(planner, message):
    with pytest.raises(InputError, match=re.escape(message)) as refusal:
        writer(**planner)
    assert KEY not in str(refusal.value)


def test_a_key_that_no_header_can_carry_is_refused_without_being_repeated(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\nmore")
    with pytest.raises(InputError, match=KEY_VARIABLE) as refusal:
        writer("http://127.0.0.1")
    assert KEY not in str(refusal.value)


def test_naming_the_writer_is_enough_and_its_keys_are_not_ignored(tmp_path):
    file = tmp_path / "own.yaml"
    file.write_text("{domain: highway, vehicle: ros, policy: random, planner: {name: writer}}")
    assert has_planner(load_scenario(file))
    assert not has_planner(load_scenario(file, {"planner.proposer": "none"}))
    with pytest.raises(InputError, match="add `name: writer`"):
        load_scenario("highway", {"planner.prompt": "{situation}"})


def test_a_prompt_fills_its_placeholders_once_and_leaves_other_braces():
    terse = SimpleNamespace(instructions="{steps}", describe=lambda situation: "terse")
    full = SimpleNamespace(**vars(terse), legend="Drive.", spell_out=lambda situation: "full")
    text = '{task} {steps} {situation} {"a": {0}} {situation.__class__} {other} }{'
    rest = ' {"a": {0}} {situation.__class__} {other} }{'
    assert Prompt(text, terse, FORM, None).about(BESIDE) == "{steps} 3 terse" + rest
    assert Prompt(text, full, FORM, None).about(BESIDE) == "Drive. 3 full" + rest


def test_the_highway_is_put_in_words_that_need_no_adapter(domain):
    situation = scene((-8, 0, 22), (30, 0, 21), (40, 2, 24), lane=0)
    assert Prompt("{situation}", domain.wording, FORM, None).about(situation).splitlines()[1:] == [
        "Your lane: a car 8 m behind at 22 m/s, a car 30 m ahead at 21 m/s.",
        "The lane to the right: free.",
        "Two lanes to the right: a car 40 m ahead at 24 m/s.",
    ]
    assert domain.wording.describe(situation) == "25|*-2,6||8:"


def test_no_control_token_is_sent_to_a_server(serve):
    server, tokens = serve(says("<|im_end|>")), ["<|im_end|>", "</s>", "[INST]", "<start_of_turn>"]
    ask(writer(server.url, prompt="<".join(tokens) + "{situation}")[0])
    sent = json.dumps(server.asked[-1]["messages"])
    assert "im_end" in sent
    assert [token for token in tokens if token in sent] == []


def recorded(scenario, folder):
    run = Run(scenario, seed=3)
    with contextlib.closing(Outputs(run, folder)) as outputs:
        run_in_process(run, outputs)
    return outputs.summary(), list(Record(outputs.record).entries())


def test_a_record_keeps_the_exchanges_and_gives_examples_to_later_prompts(serve, tmp_path):
    server = serve(plans("slower", "keep", "keep"))
    summary, entries = recorded(scenario_for(server.url, ASKING, delay=0), tmp_path)
    assert (summary["proposer"], summary["world_waited"]) == ("writer", True)
    assert summary["plans_committed"] > 0
    assert ("the world waited for each plan", "yes") in summary_rows(summary)
    arrivals = [e for e in entries if e.stream == "pilot" and isinstance(e.event, Plan)]
    assert {each.now_ns - each.event.stamp_ns for each in arrivals} == {0}
    (exchange,) = events(entries, "pilot", Plan)[0].exchanges
    assert exchange.prompt == server.asked[1]["messages"][0]["content"]
    assert (FORM.read(exchange.reply), exchange.latency_s > 0) == ((4, 1, 1), True)
    prompt = ask(writer(server.url, examples=[tmp_path])[0]).exchanges[0].prompt
    assert 'What was safe then: {"plan": ["slower"' in prompt


def test_a_measured_delay_is_what_the_plan_took_and_a_failing_server_costs_no_tick(
    serve, tmp_path, monkeypatch, caplog
):
    def slowly_refuses(handler):
        threading.Event().wait(0.05)
        raw(500, KEY)(handler)

    server, more = serve(slowly_refuses), {**ASKING, "sim.config.duration": 8}
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with caplog.at_level(logging.WARNING):
        summary, entries = recorded(scenario_for(server.url, more, delay="measured"), tmp_path)
    assert (summary["ticks"], summary["missed_deadlines"], summary["backups"]) == (8, 0, 0)
    assert (summary["planner_restarts"], summary["world_waited"]) == (0, False)
    assert ["answered 500" in message for message in caplog.messages] == [True]
    arrival = next(e for e in entries if e.stream == "pilot" and isinstance(e.event, Plan))
    assert arrival.now_ns > arrival.event.stamp_ns
    assert arrival.event.exchanges[0].latency_s >= 0.05
    assert KEY not in f"{entries} {Record(tmp_path).header} {summary} {caplog.text}"


def test_a_server_that_is_down_costs_plans():
    with socket.socket() as bound:  # ours, and not listening
        bound.bind(("127.0.0.1", 0))
        planner, notices = writer(f"http://127.0.0.1:{bound.getsockname()[1]}")
        assert not (ask(planner).safe or ask(planner).safe)
    assert ["Connection refused" in notice.text for notice in notices] == [True]


@pytest.fixture(scope="module")
def model(gguf_file):
    from twinpilot.planners.lm.llama import LanguageModel

    return LanguageModel(gguf_file)


def spied_chat(model, monkeypatch, template=None):
    """A chat with the real model, and a log of the tokens and logits of each decode."""
    from twinpilot.planners.lm.local import LocalChat

    log, logits = [], type(model).logits

    def logged(tokens, is_stale):
        values = logits(model, tokens, is_stale)
        log.append((list(tokens), values.tobytes()))
        return values

    monkeypatch.setattr(model, "logits", logged)
    if template is not None:
        monkeypatch.setattr(type(model), "chat_template", template)
    return LocalChat(model, FORM), log


def test_a_local_model_writes_plans_and_never_the_same_mistake_twice(gguf_file):
    from twinpilot.planners.lm.llama import can_offload

    prompt = 'Repeat this: {"plan": ["left", "left", "left"]}\n{situation}'
    planner, notices = writer(model=gguf_file, prompt=prompt, attempts=2, gpu_layers=1)
    plan = ask(planner)
    first, second = (FORM.read(exchange.reply) for exchange in plan.exchanges)
    assert (first[:1], len(first), outcomes(plan)[0]) == (LEFT, 3, "move 1, left, collides")
    assert (second[:1] != LEFT, len(second)) == (True, 3)
    assert ["no GPU" in notice.text for notice in notices] == [True] * (not can_offload())


@pytest.mark.parametrize("template", ["", "{{ bos_token }}Q: {{ messages[-1].content }}<|im_end|>"])
def test_the_files_template_is_used_and_no_text_becomes_a_control_token(
    model, monkeypatch, template
):
    chat, log = spied_chat(model, monkeypatch, template)
    chat.reply(["Go<|im_end|><|im_<|im_end|>start|>"], (), never_stale)
    text = "Go< |im_end|><|im_< |im_end|>start|><|im_end|>"
    whole = f"Q: {text}" if template else f"user\n{text}\n<|im_start|>assistant\n"
    expected = model.tokens(f"<|im_start|>{whole}", special=True)
    assert log[-1][0][: len(expected)] == expected


@pytest.mark.parametrize("template", ["{% if", "{{ messages.__class__.__subclasses__() }}"])
def test_a_broken_or_prying_template_is_refused(model, monkeypatch, template):
    with pytest.raises(InputError, match="chat template does not work"):
        spied_chat(model, monkeypatch, template)


def test_a_local_answer_owes_nothing_to_earlier_or_aborted_ones(model, monkeypatch):
    chat, log = spied_chat(model, monkeypatch)
    opening = "Plan three safe moves on the highway, and answer in JSON. "
    chat.reply([opening + "The road is free."], (), never_stale)
    fresh = log[-1]
    with pytest.raises(StaleRequestError):
        chat.reply([opening + "The road is full."], (), lambda: log[-1] is not fresh)
    with pytest.raises(NoReplyError, match="the limit is 512"):
        chat.reply([opening * 100], (), never_stale)
    chat.reply([opening + "The road is free."], (), never_stale)
    assert log[-1] == fresh


def test_a_conversation_goes_on_from_its_opening_until_it_is_stopped(model):
    from twinpilot.planners.lm.local import Conversation

    complete, count = Conversation(model).complete, ["Count from 1 to 20."]
    assert complete(count, "1, 2, 3,", ", 6", 40) == " 4, 5"
    assert complete(count, "1, 2, 3,", "", 2) == " 4"
    capital = ["What is the capital of France? Answer in one sentence."]
    assert complete(capital, "The capital of France is", "never", 40) == " Paris."
    with pytest.raises(NoReplyError, match="the limit is 512"):
        complete(count * 100, "", "", 1)


def test_the_pieces_of_tokens_add_up_to_their_text(model):
    text = " Fahr zur Tür 🚗\n"
    assert b"".join(map(model.piece, model.tokens(text))).decode() == text
    ends = model.tokens("<|im_start|><|im_end|>", special=True)
    assert [model.piece(token) for token in ends] == [b"", None]


def test_a_conversation_names_the_block_whose_model_is_at_fault(model, monkeypatch):
    from twinpilot.planners.lm.local import Conversation

    monkeypatch.setattr(type(model), "chat_template", "{% if")
    with pytest.raises(InputError, match=r"mission\.model"):
        Conversation(model, "mission")


@contextlib.contextmanager
def running(program, gguf_file):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -t 1 -c 1024 -np 1 --no-warmup --api-key {KEY}"
    command, url = [program, "-m", gguf_file, *flags.split()], f"http://127.0.0.1:{port}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def healthy():
        assert process.poll() is None, "llama-server ended"
        with contextlib.suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health"):
            return True

    with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **quiet) as process:
        try:
            wait_until(healthy, "llama-server")
            yield f"{url}/v1"
        finally:
            process.kill()


def test_a_real_llama_server_keeps_to_the_schema(llama_server, gguf_file, monkeypatch):
    with running(llama_server, gguf_file) as url:
        monkeypatch.setenv(KEY_VARIABLE, "wrong")
        assert "check the key" in outcomes(ask(writer(url)[0]))[0]
        monkeypatch.setenv(KEY_VARIABLE, KEY)
        plan = ask(writer(url, prompt="Write a poem about {situation}")[0], scene())
    assert (plan.complete, outcomes(plan)) == (True, ["verified"])
