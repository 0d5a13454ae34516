"""Finds what a masked sentence asks for that no letter stands for.

The grammar makes the model account for every letter, but it can pass over any other word.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from twinpilot.planners.missions.masking import PLACE_LETTERS, SPEED_LETTERS
from twinpilot.planners.missions.speeds import NUMBER_WORDS

_PLACE = rf"[{PLACE_LETTERS}]\b"

_MOVES = (
    r"(?:com(?:e|ing)|go(?:ing)?|fly(?:ing)?|head(?:ing)?|driv(?:e|ing)|get|move|travel|turn|hurry"
    r"|(?:make|find) your way|(?:bring|take|fly|drive) (?:it|her|me|us|yourself)|and|then)"
)
_HOMEWARD = re.compile(
    rf"(?:\b{_MOVES}(?: straight| right| on)? |[,;>] ?)back\b(?! off| up| away| down| out)"
    r"|\b(?:return(?:ing)?|home(?! in\b)|rt[bhl]|round[ -]trip)\b"
    r"|\b(?:to|at) (?:the|your) (?:start|beginning|origin)\b(?! of)"
    r"|\b(?:start(?:ing)?|launch|take-? ?off) (?:point|position|spot|site)\b"
    r"|\bwhere (?:you|we|it) (?:started|began|came from|took off|launched|set off)\b"
)
_ANSWERED = re.compile(
    r"(?: (?:back|home|again|straight|over|down|up|out|across|it|them|the \w+))*"
    rf"(?:[,:]?(?: (?:to|towards?|at|on|in|into|onto|for|is))?(?: your| our| my)? {_PLACE}"
    rf"|,?(?: (?:and|then|to))* (?:land|park|dock|stop|wait|touch down) (?:at|on|in|by) {_PLACE}"
    rf"| to [{SPEED_LETTERS}] mph"
    r"|(?: (?:to|in|into|the|far))* (?:left|right|middle|cent(?:re|er)|(?:slow|fast) lane)\b)"
)
_NEGATED = re.compile(r"\b(?:don'?t|do not|never|no need to|without)(?: \w+){0,2} ?$")

_NUMBER = rf"(?:\d+(?:[.,/]\d+)*|\b(?:{'|'.join(NUMBER_WORDS)}|hundred)\b)"
_DISTANCE = re.compile(
    rf"{_NUMBER}[ -]?(?:[ck]?m|(?:centi|kilo)?met(?:er|re)s?|ft|feet|foot|yards?|miles?)(?![\w/])"
)
_LEADS_TO_A_SPEED = re.compile(
    r"\b(?:at|speed|max|maximum|limit|cap|under|below|over|than|exceed|to|of|about|around)[:=]? ?$"
)
_LABELS = re.compile(r"(?:\b(?:step|stop|leg|task|job|number|drone|rover|unit|uav|robot) |#)$")
_COUNTS = re.compile(
    r"(?:st|nd|rd|th)\b|(?: more| quick)? (?:stop|job|thing|place|task|photo|picture|pic|shot)s?\b"
)
_WAITS = re.compile(r"\b(?:wait|hover|hold|pause|stay)(?: there| for| about)* $")
_TIME = re.compile(r" ?(?:s|secs?|seconds?|mins?|minutes?)\b")
_ITEM = re.compile(r"(?:[.):]| -)? ?[A-Za-z]")


def way_home(text: str) -> str:
    """The words, if any, that send the vehicle back without naming a known place."""
    for found in _HOMEWARD.finditer(text):
        if not (_ANSWERED.match(text, found.end()) or _NEGATED.search(text[: found.start()])):
            return found[0].lstrip(",;> ")
    return ""


def distance(text: str) -> str:
    found = _DISTANCE.search(text)
    return found[0] if found else ""


def stray_number(text: str) -> str:
    """The first that might be a limit."""
    numbers = list(re.finditer(_NUMBER, text))
    listed = list(_numbering(numbers))
    if len(listed) == 1 and listed[0].start() > 1:
        listed = []  # one item makes no list, unless the sentence opens with it
    return next((each[0] for each in numbers if each not in listed and not _is_harmless(each)), "")


def _numbering(numbers: list[re.Match[str]]) -> Iterator[re.Match[str]]:
    item = 1
    for number in numbers:
        before, after = _around(number)
        is_next = number[0] == str(item) or NUMBER_WORDS.get(number[0]) == item
        if is_next and _ITEM.match(after) and not _LEADS_TO_A_SPEED.search(before):
            item += 1
            yield number


def _is_harmless(number: re.Match[str]) -> bool:
    before, after = _around(number)
    if _LABELS.search(before) or _COUNTS.match(after):
        return True
    if _WAITS.search(before) and _TIME.match(after):
        return True
    if _LEADS_TO_A_SPEED.search(before):
        return False
    if number[0] == "2":  # short for "to"
        return re.match(rf" {_PLACE}", after) is not None
    return number[0] == "one" or (number[0] == "two" and before.endswith("the "))


def _around(found: re.Match[str]) -> tuple[str, str]:
    return found.string[: found.start()], found.string[found.end() :]
