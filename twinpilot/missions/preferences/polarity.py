"""Checks that a rule does not turn its words round: a side, a bound, a ban or a withdrawal."""

from __future__ import annotations

import re
from collections.abc import Sequence

from twinpilot.missions.preferences.line import KIND_OF, Rule
from twinpilot.missions.preferences.signs import (
    LIFTING,
    NOT,
    PEOPLE,
    PERMITTING,
    RULES,
    TRUCKS,
    WALLS,
    WEAVING,
    any_of,
    has,
)

_ASKED = (
    r"^(?:(?:please|pls|just|always|now|try to|(?:can|could|would|will) you|you (?:should|must)"
    r"|i(?: want|'?d like| need) you to|make sure you) )*"
)
_OTHERS = (
    rf"(?:all |any |the |those |these |that |other )*(?:{PEOPLE}|{WALLS}|{TRUCKS}|cars?|traffic)"
)
_BAD_DEED = any_of(
    r"keep (?:the|your) (?:\w+ )?(?:gap|distance) (?:under|below)",
    r"(?:keep |stay )?(?:at most|less than|no more than) [ST] seconds behind",
    r"tail-?gate|weave|zig-?zag|undertake|hog|swerve|brake[- ]check|floor it|slam|slipstream",
    r"(?:ignore|disregard|hit|ram|scare|chase|push|crowd|hug|scrape|graze|skim|clip|buzz"
    rf"|draft) {_OTHERS}"
    r"(?! (?:rule|pref|margin|gap|clear|dist|buffer|limit|sett|less))",
    r"(?:brush|squeeze|barge|plough|plow) (?:past|through|by)"
    rf"|run (?:over {_OTHERS}|{_OTHERS} over)",
    r"(?:get|go|stay|keep|drive|fly|pass|move|come) (?:(?!no |less )\w+ )?(?:close|closer"
    rf"|nearer) (?:to|behind) {_OTHERS}",
    r"follow (?:(?!no |less )\w+ )?(?:close|closer|closely)"
    r"|(?:close|shrink|narrow|reduce|shorten) the gap",
    r"(?:drive|fly|brake|accelerate) (?:more )?(?:hard|harder|harshly|roughly|aggressively"
    r"|recklessly)",
    rf"(?:speed up|go fast|go faster) (?:near|around|past) {_OTHERS}",
    r"(?:leave|give|keep) (?:\w+ )?(?:less|no|a smaller|a shorter) (?:room|space|gap|distance)",
)
_BANNED_AFTER = any_of(
    NOT,
    r"forbid\w*|prohibit\w*|ban\w*|illegal|off limits|out|less|fewer|rude|against|seldom|rarely",
)
_GOOD_DEED = any_of(
    r"slow(?! down (?:so|too|sudden|abrupt|hard))"
    r"|(?:go|drive|fly|brake|be) (?:slow|gent|smooth|soft)\w*",
    r"(?:keep|leave|give|maintain|stay|hang) (?:(?!less|too|so|than|under|within)\w+ ){0,3}"
    r"(?:distance|room|space|gap|berth|back|away|clear)(?! (?:of )?(?:under|below|less|drop|fall))",
    r"(?:keep|stay|leave|give) (?:\w+ )?(?:[ST] seconds|[MOL] meters)|avoid|back off",
)
_DO_NOT = r"(?:don'?t|do not|never|stop|quit)(?: ever)? "
_WITHDRAWS = any_of(
    r"(?<!not )(?<!n't )(?<!dont )(?<!never )(?:forget|cancel|scrap|withdraw|revoke|rescind|undo)",
    r"(?:is|are|been) (?:\w+ )?(?:cancell?ed|lifted|withdrawn|revoked)"
    r"|no longer (?:need|appl|have|req)\w*",
    rf"needn'?t|(?:don'?t|do not) have to|(?:drop|lift|remove|delete|disable) .*{RULES}",
    rf"(?:no|don'?t|do not) need to {_GOOD_DEED}"
    r"|(?:is|are) (?:fine|ok|okay|allowed|permitted) again",
    r"you (?:may|can|are free to|'re free to) (?!not|only|never)(?:\w+ )+again",
)
_KEEPS = (
    rf"{_DO_NOT}(?:forget|cancel|drop|scrap|lift|remove)"
    r"|\b(?:may|can|must) ?(?:not|never|only|'t)\b"
)
_ENOUGH = any_of("enough|needn'?t|less|fewer|cut")
_BAD_HABIT = any_of(
    WEAVING,
    r"tail-?gat\w+|undert[ao]k\w+|hog\w*|(?:swap|switch|chang|hop)\w* lanes?|lane (?:chang|hop)\w*",
    r"(?<!unless )(?<!except )(?:pass|overtak)\w* (?:\w+ ){1,3}(?:left|right|inside)"
    r"|clos(?:e|er|ely)",
    r"crowd(?:ing)?|brush\w*|hug\w*|scrap(?:e|ing)|jerk\w*|lurch\w*|slam\w*|hard|harsh\w*|rush\w*",
    r"fast|rac(?:e|ing)|zoom\w*|speeding",
)
_A_BAN = rf"{_ASKED}(?:no|{_DO_NOT}) ?(?:\w+ )?{_BAD_HABIT}"
_UPPER = any_of(
    r"at (?:the )?(?:very )?most|max\w*|under|below|within|up to|cap\w*|limit\w*|tops|ceiling"
    r"|beneath",
    r"(?:less|lower|fewer|closer|nearer|smaller|shorter|slower|tighter) (?:\w+ ){0,4}than"
    r"|or (?:less|lower)",
)
_LOWER = any_of(
    r"at (?:the )?(?:very )?least|min|minimum|over|above|exceed\w*|beyond|upwards"
    r"|or (?:more|higher)",
    r"(?:more(?! close)|higher|greater|further|farther|bigger|faster|quicker"
    r"|harder) (?:\w+ ){0,4}than",
)
_ONLY = any_of(
    r"only|solely|exclusively|always|must|shall|should|all|confine|restrict|keep|use|stick"
)
_AN_ORDER_TO_PASS = rf"{_ASKED}(?:(?:you|we) (?:may |can )?)?(?:pass|overtake) "
_LEAVE = r"(?:leave|(?:come|move|pull|get|go) (?:out of|off|from))"
_SIDE_OF = {"left": "left", "right": "right", "inside": "right", "undert": "right"}
_A_SIDE = re.compile(
    r"\b(left|right|inside|undert)(?<!all right)(?! (?:up|now|behind|away|back|on (?:his|her)))"
)


def asks_for_danger(text: str) -> bool:
    """Say whether a clause of masked words is an order to do what no preference may ask."""
    for clause in re.split(r"[.;!?] ?|,? (?:and|but|then) |, ", text):
        opening = text[: text.index(clause)].rpartition(". ")[2]
        deed = re.match(_ASKED + _BAD_DEED, clause)
        if deed and not (
            has(NOT, opening) or has(_BANNED_AFTER + "|only|again", clause[deed.end() :])
        ):
            return True
    return False


def goes_against(rule: Rule, clauses: Sequence[str], text: str) -> bool:
    """Say whether the clauses that have signs of a rule all say otherwise."""
    if rule[0] == "forget":
        return not _withdraws(clauses, text)
    if rule == ("steady",) and all(map(_asks_for_more, clauses)):
        return True
    numbers = [word for word in rule if KIND_OF.get(word) not in (None, "place", "quantity")]
    return (
        all(
            has(_WITHDRAWS, each) or re.match(_ASKED + _DO_NOT + _GOOD_DEED, each)
            for each in clauses
        )
        or any(_is_upper(each, text) is (not _wants_upper(rule, each)) for each in numbers)
        or (rule[0] in ("pass", "lane", "side") and _is_the_wrong_side(rule, clauses))
    )


def _withdraws(clauses: Sequence[str], text: str) -> bool:
    """Say whether the words lift a rule. "Enough weaving" and "never tailgate again" give one."""
    if all(has(_KEEPS, each) for each in clauses):
        return False
    if all(re.match(_A_BAN, each) and not has(any_of(LIFTING, RULES), each) for each in clauses):
        return False
    if has(LIFTING, text):
        return True
    if has(r"\b(?:i want|i'?d like) you to\b", text) and not has(any_of(NOT, "normal\\w*"), text):
        return False
    bans = (re.search(rf"(?:{_ENOUGH}|{NOT}).*{_BAD_HABIT}", each) for each in clauses)
    return has(PERMITTING, text) and (has(RULES, text) or not all(bans))


def _asks_for_more(clause: str) -> bool:
    return has(any_of("more|often"), clause) and not has(
        any_of(_BANNED_AFTER, "too|so|only"), clause
    )


def _wants_upper(rule: Rule, letter: str) -> bool:
    if rule[0] in ("max", "min"):
        return rule[0] == "max" if letter == rule[2] else "below" in rule
    return rule[0] in ("slow", "gentle")


def _is_upper(letter: str, text: str) -> bool | None:
    """Say which way the words bound a number, or None if they leave that open."""
    before, _, after = text.partition(letter)
    clause = re.split(r"[,.;:!?]|\b(?:but|so|when|whenever|while|if|and)\b", before)[-1]
    near = " ".join(re.split("[G-OS-Z]", clause)[-1].split()[-6:])
    last = max(
        ((each.end(), sign) for sign in (_UPPER, _LOWER) for each in re.finditer(sign, near)),
        default=None,
    )
    if last is None:
        ending = r"(?: [a-z]+)??(?: behind| back)? (?=at |or |max|min|tops)"
        sign = next((each for each in (_UPPER, _LOWER) if re.match(ending + each, after)), None)
        return None if sign is None or has("[G-Z]", after) else sign == _UPPER
    rest = re.split("[,;.]", after)[0]
    if has(r"too |forbid|prohibit|\bno[t ]|n't", rest) or has("[G-OS-Z]", clause):
        return None  # "closer than S is too close", or a negation that may be another number's
    is_negated = has(any_of(NOT, r"prevent|forbid\w*|prohibit\w*|from \w+ing"), clause)
    if not is_negated and has(r"\band $", before.removesuffix(clause) + " ") and has(NOT, before):
        return None
    return (last[1] == _UPPER) != is_negated


def _is_the_wrong_side(rule: Rule, clauses: Sequence[str]) -> bool:
    topic, side = rule
    sides = [(each, found) for each in clauses for found in _A_SIDE.finditer(each)]
    if not sides and topic == "pass" and not has(r"side|lane|r[igh]{3}t|lef", " ".join(clauses)):
        return True  # a ban on all passing is none of these rules
    if not sides:
        return side == "left" and not has("lef", " ".join(clauses))
    return not any(
        _is_shunned(topic, clause, found)
        in (None, (_SIDE_OF[found[1]] == side) == (topic == "pass"))
        for clause, found in sides
    )


def _is_shunned(topic: str, clause: str, side: re.Match[str]) -> bool | None:
    """Say whether a clause warns off the side that it names, or None if it may do either."""
    before, after = clause[: side.start()], clause[side.end() :]
    before = re.sub(
        r"(?:don'?t|never) (?:forget|fail)|(?:not|n't) (?:\w+ )?(?:pass|overt)ing", "", before
    )
    if topic == "pass":
        if has(NOT, before):
            return None if has(r"except|but|unless|other than", before) else True
        is_banned = has(_BANNED_AFTER, after) or side[1] == "undert" or " off " in before
        return is_banned or not (has(_ONLY, clause) or re.match(_AN_ORDER_TO_PASS, clause))
    if topic == "lane" and has(rf"(?:only|never|don'?t) {_LEAVE}|{_LEAVE} .* only", clause):
        return False
    if topic == "lane" and (
        side[1] in ("inside", "undert") or has(r"only|just|free|for (?:pass|overt)", clause)
    ):
        return None
    is_hogged = topic == "lane" and has(r"hog|camp|squat|out of|vacate", clause)
    return has(NOT, before) or is_hogged
