"""Checks that a reading accounts for every word of its sentence, and adds nothing of its own.

A verifier cannot catch a misreading that is a fine program. This can: a word that nobody knows, a
"never" with nothing barred, or a landing that nobody asked for each rule a reading out.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise

from twinpilot.missions.program import HOME, Do, Go, If, Land, Program, Repeat, Resume, Step, Wait
from twinpilot.missions.reading.letters import KIND_OF, Mention
from twinpilot.missions.reading.masking import Masked
from twinpilot.missions.reading.parser import parse_sentence
from twinpilot.missions.reading.phrases import Kind, Phrase, phrases_of
from twinpilot.missions.reading.places import is_typo
from twinpilot.missions.reading.polarity import Span, gone_against
from twinpilot.missions.reading.remarks import reasons_in
from twinpilot.missions.reading.skills_and_events import stem

ANYTHING = "anything"
SHORTEST_MISTYPED = 6  # letters; a shorter word with one key wrong is likely another word

# The parts of a reading that can account for a whole phrase of the phrasebook.
_PHRASES = {
    Kind.AVOID: "avoid ban skip await failed repeat else",
    Kind.ANY_ORDER: "any forever",
    Kind.LAND_AT: "land",
    Kind.BEFORE_LANDING: "land",
    Kind.PACE: "speed",
    Kind.LANE: "lane",
    Kind.OTHER_LANE: "lane",
    Kind.AGAIN: "again repeat ban avoid",
}
_OF_A_VISIT = (
    r"(?:not |been |all |n't )*(?:visit|reach|done|check|cover|finish|inspect|seen|enter|behind"
    r"|pass|rope|block|unreach|inaccess|impass|obstruct|cut|out of|dealt|complete|[P-R])"
)
_BARRED_FROM_THEN = r"\b(?:after that|afterwards|thereafter),? (?:never|do not|don't) (?:go|enter)"
# The same for turns of phrase whose words are harmless one by one. No part accounts for some.
_TURNS = {
    r"\bfollow (?:me|us|him|her|them|that)\b|\b(?:this|that) is an? [A-H]": "",
    r"^(?:how|what|why|who|where|which|is|has|did)\b(?! about| don't| not)[^.?]*\?$": "",
    r"\b(?:if|until|when|once|for) [^,.]{0,12}[UV] (?:and|or) (?:an? )?[UV]\b": "",
    r"(?:(?<!not )\bat most|up to|(?:\bno|not|never|n't)\b[^,.]* more than) (?:[NK] |once)": "ban",
    r"\b(?:take|bring|carry|put) (?:it|them|this|these) (?:to|in|on) [A-H]": "skill land",
    r"\b(?:keep|(?:not|never|n't) stop) (?:going to|visiting|moving to) [A-H]": "repeat whenever",
    r"\b(?:stay|remain|keep going) (?:on|at) [A-H] (?:until|till) you\b": "await",
    rf"\b(?:when|once|if|until|unless|while|as) [A-H](?: is| has|'s| are)(?! {_OF_A_VISIT})": "",
    r"[X-Z] mph (?:or (?:more|faster|above)|slower|faster)|\bnot [X-Z] mph(?!,)": "skip",
    r"(?:don't|do not|never)[.!]?$|\bfor a (?:bit|while)\b": "if",
    r"\b(?:land|park) (?:at|on|in) [A-H],? (?:and )?then (?!land|park)": "if whenever failed",
    r"\b(?:wait|hover|pause),? (?:and )?then\b": "wait await",
    r"\b(?:whenever|(?:every|each|any) time) you \w+ (?:to |at )?[A-H]": "skill wait",
    r"\bin (?:\w+ ){0,2}order\b(?! to)|\b(?:prohibited|forbidden) (?:from|to) not\b": "go ban",
    _BARRED_FROM_THEN: "ban",
    r"^[^A-H]*\balong [A-H][^A-H]*$": "inside",
    r"\b(?:at|of|only) (?:the )?(?:first|second|third|former)(?: one| stop| place)?(?:[,.;]|$)": "",
    r"\b(?:at|of|only) the (?:last|latter)\b": "not-at-each",
    r"\byou (?:may|are (?:now )?(?:allowed|permitted|free))\b": "any either ban if avoid skill",
    r"\b(?:to )?either [A-H] or [A-H]": "either avoid ban",
    r"\b(?:then|and)(?: \w+){0,2} the other(?: one)?(?:[,.;]|$)": "any listed again",
    r"\bmore than once\b": "ban repeat again",
    r"(?<!not )(?<!never )(?<!n't )\bstop (?:visiting|going to)\b": "avoid ban until",
    r"(?:not|never|n't)\b[^,.]* anywhere (?:but|except)\b": "inside",
    r"\bfor the (?:second|third|fourth|fifth) time|\bafter landing": "",
    r"\b(?:come|go) with (?:me|us)\b": "",
    r"[STL] seconds (?:of )?(?:behind|back|gap|headway)\b(?! (?:at )?[A-H])": "",
    r"\bunless [UV]\b": "negation else whenever until await",
}
# The words of which a sentence needs one, for its reading to have the part.
_SIGNS = {
    "land": r"land|park|dock|down|ground|stop|power|shut|motors|engine|rest|night|settle|berth",
    "home": r"home|back|return|base|rt[bl]|start|launch|origin|began|set o|took off|round trip",
    "any": r"order|sequenc|each of|any|which|whatever|choo|choice|pick|first|way|route|or\b",
    "until-ban": r"til|before|only|unless|order|early|first|prior|ahead|turn|yet|after|pre|with",
    "after-ban": r"after|once|again|when|soon|\bif\b|then on|time|\bre|back|having|single|follow",
    "either": r"\bor\b|any of|either|which|one of|choo|choice|pick|near|clos",
}
# What sets a name or a number aside: words just before it, or a correction after it.
_SET_ASIDE = re.compile(
    r"(?:\b(?:not?|dont|never|instead|rather|forget|skip|ignore|scrap|scratch|cancel|drop|ditch|from"
    r"|disregard|leave|swap|replace|change|said|either|nothing|normally|done)\b|n't)[a-z' ]{0,24}$"
)
_WAY_BARRED = re.compile(r"\b(?:through|via|pass\w*|cross\w*) [A-H].*\bbut (?:not|never) $")
_TAKEN_BACK = re.compile(
    r"[a-z' ]{0,24}\b(?:done|already|cancelled|fine|can wait|needed)\b"
    r"|[^A-Z]*\b(?:sorry|actually|meant?|correction|scratch|belay"
    r"|oops|my bad|rather|instead|nah|no,|no wait)"
)


def only_looks_plain(masked: Masked) -> bool:
    """Say whether the words have a ban that the phrasebook would take for something else."""
    befores = (masked.text[: each.start()] for each in re.finditer("[A-H]", masked.text))
    return bool(re.search(_BARRED_FROM_THEN, masked.text)) or any(map(_WAY_BARRED.search, befores))


def unknown_words(masked: Masked) -> list[Span]:
    """Return the words that no reading could account for."""
    return [
        (each.start, each.end) for each in _phrases(masked.text) if not _parts_for(each, masked)
    ]


def unaccounted(masked: Masked, program: Program) -> list[Span]:
    """Return the words that a reading leaves out or goes against, or all if it adds any."""
    parts, text = _parts_of(program), masked.text
    left_out = [letter for letter, each in masked.letters.items() if not _is_used(each, program)]
    parts |= {"skip"} if left_out else set()
    parts |= {"stay"} if "land" not in parts and re.search(r"land|park", text) else set()
    spans = [
        (each.start, each.end)
        for each in _phrases(text)
        if parts.isdisjoint(_parts_for(each, masked))
    ]
    for turn, needed in _TURNS.items():
        spans += [
            each.span() for each in re.finditer(turn, text) if parts.isdisjoint(needed.split())
        ]
    spans += [span for letter in left_out for span in _still_asked_for(letter, text)]
    spans += _doubts(masked) if program.is_a_trip and parts.isdisjoint({"inside", "height"}) else []
    spans += gone_against(masked, program, _phrases(text))
    invents = any(part in parts and not re.search(sign, text) for part, sign in _SIGNS.items())
    invents |= any(
        isinstance(step, Wait) and not step.until and isinstance(after, If) and not after.condition
        for step, after in pairwise(program.all_steps())
    )  # since a pause cannot fail, the words were of something else
    if invents or not all(_was_said(each, masked) for each in _contents(program)):
        spans.append((0, len(text)))
    return sorted(spans)


def _still_asked_for(letter: str, text: str) -> Iterator[Span]:
    """Yield each mention of a letter that its own words do not set aside. A rule never does so."""
    rules = [each for each in _phrases(text) if each.kind in (Kind.AVOID, Kind.LIMIT)]
    for found in re.finditer(letter, text):
        before = text[: found.start()]
        is_in_a_rule = any(each.start <= found.start() < each.end for each in rules)
        is_set_aside = not (is_in_a_rule or _WAY_BARRED.search(before)) and _SET_ASIDE.search(
            before
        )
        if not (is_set_aside or _TAKEN_BACK.match(text, found.end())):
            yield found.span()


def _doubts(masked: Masked) -> list[Span]:
    """Return the phrases that the phrasebook knows and finds no sure use for in a plain trip.

    A model may fill in words that it lacks, and with them the role of the place that follows.
    """
    parsed = parse_sentence(masked)
    unknown = [each for each in parsed.phrases if each.kind is Kind.UNKNOWN and not each.places]
    excused = {
        after
        for before, after in pairwise(parsed.phrases)
        if before in unknown and after.kind is Kind.PLACE
    }
    return [(each.start, each.end) for each in parsed.unused if each not in (*unknown, *excused)]


def _parts_of(program: Program) -> set[str]:
    """Name the kinds of part that a program has, as the headings of `words.txt` do."""
    steps, limits = list(program.all_steps()), program.limits
    deeds = [each for each in _contents(program, steps_only=True) if each[0] in ("place", "skill")]
    has_blocks = any(isinstance(each, Go) and each.at_each for each in steps)
    has = {
        "whenever": program.handlers,
        "negation": any(not each.condition.holds for each in program.handlers),
        "avoid": limits.avoid,
        "ban": program.bans,
        "until-ban": any(ban.when == "until" for ban in program.bans),
        "after-ban": any(ban.when == "after" for ban in program.bans),
        "inside": limits.within,
        "lane": limits.lane,
        "speed": limits.max_speed_mps < math.inf,
        "height": limits.max_height_m < math.inf or limits.min_height_m,
        "not-at-each": not has_blocks,
        "again": len(set(deeds)) < len(deeds) or has_blocks,
    }
    own = {part for step in steps for part, is_there in _parts_in(step).items() if is_there}
    return {ANYTHING, *own, *filter(has.get, has)}


def _parts_in(step: Step) -> dict[str, object]:
    match step:
        case Go():
            return {
                "go": True,
                step.order: step.places[1:],
                "home": HOME in map(str.casefold, step.places),
                "height": step.height_m,
                "heading": step.heading_deg is not None,
                "speed": step.max_speed_mps < math.inf,
                "ban": step.avoiding,
                "policy": step.policy,
            }
        case Wait(_, until):
            return {"wait": not until, "await": until}
        case Repeat(_, _, until):
            return {"repeat": True, "until": until, "forever": step.is_endless}
        case If(condition, _, otherwise):
            denies = condition and not condition.holds
            return {"if": condition, "failed": not condition, "else": otherwise, "negation": denies}
    return {
        "skill": isinstance(step, Do),
        "land": isinstance(step, Land),
        "resume": isinstance(step, Resume),
    }


def _contents(program: Program, *, steps_only: bool = False) -> list[tuple[str, str | float]]:
    """List the names and numbers in a program, each with its kind."""
    contents = [each for step in program.all_steps() for each in _contents_of(step)]
    if not steps_only:
        limits = program.limits
        places = (
            *limits.avoid,
            *limits.within,
            *(name for ban in program.bans for name in (ban.place, ban.visit)),
        )
        contents += [("place", name) for name in places]
        contents += [("event", each.condition.event) for each in program.handlers]
        contents += [("speed", limits.max_speed_mps), ("height", limits.max_height_m)]
        contents += [("height", limits.min_height_m or None)]
    return [(kind, value) for kind, value in contents if value not in (None, "", math.inf)]


def _contents_of(step: Step) -> list[tuple[str, str | float | None]]:
    match step:
        case Go():
            how = [
                ("height", step.height_m),
                ("heading", step.heading_deg),
                ("speed", step.max_speed_mps),
            ]
            return [
                *(("place", name) for name in step.places + step.avoiding),
                *how,
                ("policy", step.policy),
            ]
        case Wait(seconds, until):
            return [("time", seconds), ("event", until.event if until else None)]
        case Do(skill):
            return [("skill", skill)]
        case Repeat(_, times, until):
            return [("count", times), ("event", until.event if until else None)]
        case If(condition):
            return [("event", condition.event if condition else None)]
    return []


def _is_used(mention: Mention, program: Program) -> bool:
    return any(_means(mention, *each) for each in _contents(program))


def _was_said(content: tuple[str, str | float], masked: Masked) -> bool:
    needs_no_letter = content in (("place", HOME), ("count", 2))
    return needs_no_letter or any(_means(each, *content) for each in masked.letters.values())


def _means(mention: Mention, kind: str, value: str | float) -> bool:
    if mention.kind != kind:
        return False
    if isinstance(mention.meaning, tuple):
        return value in mention.meaning
    said = mention.meaning % 360 if kind == "heading" else mention.meaning
    return math.isclose(said, float(value), abs_tol=1e-3)


def _parts_for(phrase: Phrase, masked: Masked) -> frozenset[str]:
    """Return the parts of which a reading needs one to account for a phrase. None may exist."""
    if phrase.kind is not Kind.UNKNOWN:
        return frozenset(_PHRASES.get(phrase.kind, ANYTHING).split())
    said = masked.text[phrase.start : phrase.end]
    if phrase.words[1:] or said[0] in KIND_OF or said in ("/", ">", "+", "="):
        return frozenset([ANYTHING])
    if any(start <= phrase.start < end for start, end in reasons_in(masked.text)):
        return frozenset([ANYTHING])
    known = _vocabulary()
    spellings = [each for each in (said, *phrase.words) if stem(each) in known]
    if not spellings and len(said) >= SHORTEST_MISTYPED:
        spellings = [each for each in _words() if is_typo(said, each, alone=True)][:1]
    return frozenset().union(*(known[stem(each)] for each in spellings))


@cache
def _text() -> str:
    return re.sub(r"(?m)^#.*", "", files(__package__).joinpath("words.txt").read_text("utf-8"))


@cache
def _words() -> list[str]:
    return re.sub(r"(?m)^\[.*", "", _text()).split()


@cache
def _vocabulary() -> dict[str, frozenset[str]]:
    _, *sections = re.split(r"(?m)^\[(.+)\]$", _text())
    parts: dict[str, frozenset[str]] = {}
    for heading, words in zip(sections[::2], sections[1::2], strict=True):
        for word in map(stem, words.split()):
            parts[word] = parts.get(word, frozenset()).union(heading.split())
    return parts


_phrases = lru_cache(maxsize=4)(phrases_of)
