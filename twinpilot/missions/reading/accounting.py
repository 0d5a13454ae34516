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

from twinpilot.missions.program import HOME, Do, Go, If, Land, Program, Repeat, Resume, Step, Wait
from twinpilot.missions.reading.letters import KIND_OF, Mention
from twinpilot.missions.reading.masking import Masked
from twinpilot.missions.reading.phrases import Kind, Phrase, phrases_of
from twinpilot.missions.reading.skills_and_events import stem

Span = tuple[int, int]
ANYTHING = "anything"

# The parts of a reading that can account for a whole phrase of the phrasebook.
_PHRASES = {
    Kind.AVOID: "avoid ban skip await failed forever",
    Kind.ANY_ORDER: "any forever",
    Kind.LAND_AT: "land",
    Kind.BEFORE_LANDING: "land",
    Kind.PACE: "speed",
    Kind.LANE: "lane",
    Kind.OTHER_LANE: "lane",
    Kind.AGAIN: "again repeat ban avoid",
}
# The words of which a sentence needs one, for its reading to have the part.
_SIGNS = {
    "land": r"land|park|dock|down|ground|stop|power|shut|motors|engine|rest|night|settle|berth|off",
    "home": r"home|back|return|base|rt[bl]|start|launch|origin|began|set o|took off|round trip",
    "any": r"order|sequenc|each of|any|which|whatever|choo|choice|pick|first|way|route|or\b",
    "either": r"\bor\b|any of|either|which|one of|choo|choice|pick|near|clos",
}
_BAN = (
    r"(?:\bnot|n't|\bdont|\bcant|cannot|\bnever|without|avoid\w*|\bnor|neither|except|refrain from"
    r"|(?:away|clear|out|back) (?:from|of)|(?:keep|stay)\w* off|nowhere|forbidden|prohibited)"
)
_BAN_LIFTED = re.compile(
    r"\b(?:stop|cease|quit|forget|fail|until|till|before|unless|less|fewer|if|leave|leaving|outside"
    r"|matter|care|mind|land|park|exceed|faster|above|below|higher|lower|more|miss|skip|get|reach)\b"
)
_DISMISSAL = re.compile(
    r"\b(?:not?|n't|dont|never|nope|instead|rather|forget|skip|ignore|scrap|scratch|cancel\w*|drop|ditch"
    r"|disregard|correction|sorry|actually|meant?|my bad|mistake|belay|oops|done|already|from|leave"
    r"|swap|replace|change|said|either|wait)\b|n't"
)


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
    if not _DISMISSAL.search(text):
        spans += [(text.index(letter), text.index(letter) + 1) for letter in left_out]
    spans += _goals_that_are_barred(masked, program)
    invents = any(part in parts and not re.search(sign, text) for part, sign in _SIGNS.items())
    if invents or not all(_was_said(each, masked) for each in _contents(program)):
        spans.append((0, len(text)))
    return sorted(spans)


def _parts_of(program: Program) -> set[str]:
    """Name the kinds of part that a program has, as the headings of `words.txt` do."""
    steps, limits = list(program.all_steps()), program.limits
    deeds = [each for each in _contents(program, steps_only=True) if each[0] in ("place", "skill")]
    has = {
        "whenever": program.handlers,
        "negation": any(not each.condition.holds for each in program.handlers),
        "avoid": limits.avoid,
        "ban": program.bans,
        "inside": limits.within,
        "lane": limits.lane,
        "speed": limits.max_speed_mps < math.inf,
        "height": limits.max_height_m < math.inf or limits.min_height_m,
        "again": len(set(deeds)) < len(deeds),
    }
    own = {part for step in steps for part, is_there in _parts_in(step).items() if is_there}
    return {ANYTHING, *own, *filter(has.get, has)}


def _parts_in(step: Step) -> dict[str, object]:
    match step:
        case Go():
            return {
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
            *(name for ban in program.bans for name in ban[::2]),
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
    return math.isclose(mention.meaning % 360, float(value) % 360, abs_tol=1e-3)


def _goals_that_are_barred(masked: Masked, program: Program) -> Iterator[Span]:
    """Yield each ban on a list of places of which the reading visits one, and never bars it."""
    legs = [step for step in program.all_steps() if isinstance(step, Go)]
    barred = {*program.limits.avoid, *(ban.place for ban in program.bans)}
    barred |= {name for leg in legs for name in leg.avoiding}
    free = {name for leg in legs for name in leg.places} - barred
    places = r"[A-H](?:(?:,| or| and| nor|, or|, and) [A-H](?! first| then| is))*"
    for ban in re.finditer(rf"{_BAN}((?: [a-z']+){{0,5}}?) ({places})", masked.text):
        named = (masked.letters[letter].meaning for letter in re.findall("[A-H]", ban[2]))
        visits = any(isinstance(names, tuple) and not free.isdisjoint(names) for names in named)
        is_a_correction = not ban[1] and _DISMISSAL.search(ban[0]) and "," in ban[2]
        is_a_test = re.search(r"\b(?:if|case|should)\b[^,.;]*$", masked.text[: ban.start()])
        if visits and not (
            _BAN_LIFTED.search(ban[1]) or is_a_correction or is_a_test or _is_limited(ban)
        ):
            yield ban.span()


def _is_limited(ban: re.Match[str]) -> bool:
    """Say whether a ban only puts off or counts the visit, as "not until the door opens" does."""
    return bool(re.match(r" (?:until|till|before|unless|less|fewer|if)\b", ban.string[ban.end() :]))


def _parts_for(phrase: Phrase, masked: Masked) -> frozenset[str]:
    """Return the parts of which a reading needs one to account for a phrase. None may exist."""
    if phrase.kind is not Kind.UNKNOWN:
        return frozenset(_PHRASES.get(phrase.kind, ANYTHING).split())
    said = masked.text[phrase.start : phrase.end]
    if phrase.words[1:] or said[0] in KIND_OF or said in ("/", ">", "+", "="):
        return frozenset([ANYTHING])
    return _vocabulary().get(stem(said), frozenset()) | _vocabulary().get(
        stem(phrase.words[0]), frozenset()
    )


@cache
def _vocabulary() -> dict[str, frozenset[str]]:
    text = re.sub(r"(?m)^#.*", "", files(__package__).joinpath("words.txt").read_text("utf-8"))
    _, *sections = re.split(r"(?m)^\[(.+)\]$", text)
    parts: dict[str, frozenset[str]] = {}
    for heading, words in zip(sections[::2], sections[1::2], strict=True):
        for word in map(stem, words.split()):
            parts[word] = parts.get(word, frozenset()).union(heading.split())
    return parts


_phrases = lru_cache(maxsize=4)(phrases_of)
