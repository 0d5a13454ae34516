"""Takes out of a text the preferences that sound like calls to stop, as "stop tailgating" does.

In doubt the words stay, since a halt costs little.
"""

from __future__ import annotations

import re
from contextlib import suppress

from twinpilot.missions.preferences import signs
from twinpilot.missions.preferences.masking import named_quantities
from twinpilot.missions.preferences.signs import any_of, has
from twinpilot.missions.preferences.syntax import Wishes, parted
from twinpilot.missions.program import Names
from twinpilot.missions.quantities import find_measures
from twinpilot.missions.stop_words import StopCall, stop_call
from twinpilot.runtime.errors import InputError

_ANYONE = any_of(
    signs.CROWDS, r"(?:an?|any|every|each) (?:\w+ )?(?:person|pedestrian|human|worker)"
)
_THINGS = any_of(_ANYONE, signs.WALLS, signs.TRUCKS)
_VEHICLE = any_of(
    signs.TRUCKS,
    r"(?:car|vehicle|van|guy|one|traffic|driver) (?:ahead|in front)|bumpers?|tail|lead\w* \w+",
)
_ROOM = any_of(r"room|space|distance|berth|clearance|margin|gap|buffer|[MOL] meters|bubble|cushion")
# A manner is said of people or walls at large. "The child" is one who is there now.
_A_MANNER = any_of(
    rf"(?:{_ROOM}|away|clear|back|off|wide\w*|clos\w+|near\w*) (?:\S+ ){{0,3}}{_THINGS}",
    rf"(?:{signs.SLOW}|a?round) (?:\S+ ){{0,5}}{_THINGS}",
    rf"{_THINGS}(?:'s)? (?:\S+ ){{0,6}}(?:{_ROOM}|[XYZ] mph|slow\w*)",
    rf"(?:ignor|disregard|avoid|crowd|brush|hug|scrap|graz|skim|squeez|barg|buzz|scar|forget)\w* "
    rf"(?:\S+ ){{0,3}}{_THINGS}",
    rf"(?:keep|leave|give|allow|maintain|more|extra|less|bigger) (?:\S+ ){{0,4}}{_ROOM}",
    r"(?:hang|drop|fall|well|further|stay|keep) back (?:from|behind)"
    r"|[ST] seconds (?:\w+ )?(?:behind|back|rule|gap)",
    r"tail-?gat\w+|headway|under-?t[ao]k\w+|overt[ao]k\w+|hog\w*|lanes?"
    r"|follow\w* (?:\w+ ){0,3}clos\w+",
    r"(?:pass|sneak|go)\w* (?:\S+ ){0,4}(?:left|right|inside)(?! now| t?here)"
    r"|keep\w* (?:left|right)(?! t?here)",
    r"(?:gent|smooth|soft|harsh|abrupt|aggress|comfort|jerk|jolt|lurch|reckless|gradual"
    r"|progressive)\w*",
    r"braking|accelerat\w+|brake[- ]check|brake (?:hard|late)"
    r"|(?:easy|light\w*|feather\w*|slamming) (?:on )?the brakes",
    r"(?:don'?t|never|no) (?:\w+ ){1,3}the brakes|sudden (?:\w+ ){0,2}(?:stops|starts)|normally"
    r"|[P-R]|[GH] g",
    r"(?:close|near|back|behind|off|from|on|crowd\w*|rid\w+) (?:\S+ ){0,3}" + _VEHICLE,
    r"drop (?:\w+ )?back|easy on (?:the )?(?:gas|pedals?|throttle|starts)|floor it"
    rf"|(?:person|pedestrian)\w* {_ROOM}",
    r"(?:[ST] seconds|[MOL] meters) (?:\w+ ){0,3}(?:behind|following)"
    r"|(?:the|my) (?:gap|distance|headway)",
    r"(?:move|get|merge|pull) back (?:over|right|left|to the (?:right|left))|hold your line",
    r"(?:left|right)(?:-hand)? (?:side|edge|part|half) of"
    r"|(?:stay|stick|hold|keep)\w* (?:\w+ ){0,3}(?:left|right)$",
    rf"^(?:hit|chase|ram|nudge|push|herd|startle|drive (?:at|through)) (?:the )?{_ANYONE}"
    rf"|^run {_ANYONE} over",
    rf"[MOL] meters (?:\S+ ){{0,4}}{signs.PEOPLE}|^slam (?:on )?the brakes (?:at|every|as)",
    r"^(?:prefer|forget) .*(?:_|[<>]).*",
    rf"[MOL] meters from {signs.WALLS}|^(?:\w+|[\d.]+) from {signs.CROWDS}$",
    r"wall on (?:the|your) (?:left|right)",
    signs.WEAVING,
    signs.RULES,
)
_HABITS = (
    r"tail-?gat|weav|zig-?zag|swerv|dart|flitt|hopp|hogg|camp|squatt|sitt|chang|switch|swapp|pass"
    r"|overtak|undertak|sneak|follow|crowd|brush|hugg|graz|lurch|jerk|slamm|brak|accelerat|rid|keep"
    r"|giv|leav|slow|worry|bother|us|enforc|apply|rac|rush|speed|tear|zoom|barrell|cutt|be|thread"
    r"|fidget|bobb|cling|breath|snatch|dawdl|creep|crawl|whizz|buzz|squeez|skimm|clipp|draft|jump"
    r"|wander|floor"
)
# The words of a call that have a use in a manner. Any other in the same clause still halts.
_IN_A_MANNER = re.compile(
    any_of(
        rf"stop(?= (?:the |all (?:the |that |this ))?(?:lane[- ])?(?:{_HABITS})ing)",
        r"stop(?= (?:getting|going) (?:on his|up the|past|by))",
        r"cancel(?! (?:the|this|that|your) (?:mission|run|trip|job))|(?<=a )no-no"
        r"|far enough(?= behind)",
        r"stop(?= (?:go|driv|fly|gett|com|mov)ing (?:so|too|that|gently|smoothly|slowly|fast))",
        r"stopping(?= (?:room|distance|space))|(?<=room to )stop"
        r"|(?:stay|hold) (?:at least|at most|put in)",
        r"(?:easy|\w+(?:er|ly|ing)|gentle|light|soft|smooth) (?:on )?(?:the )?brakes"
        r"|the brakes(?= (?:at|every|as) )",
        r"(?:don'?t|never|no) (?:\w+ ){1,3}brakes|feather the brakes",
        r"brake(?=[- ](?:(?:more )?(?:gent|soft|smooth|light|gradual|progressive)\w*|early|late"
        r"|check|less|[\w ]*[GH] g))",
        r"(?:(?<=n't )|(?<=dont )|(?<=not )|(?<=never ))brake",
        rf"back off(?= (?:\w+ ){{0,3}}(?:{_VEHICLE}|{_ANYONE}|from))"
        r"|(?:get|hold) back(?= (?:from|to|over|in))",
        r"(?:no|not|never|don'?t) (?:\w+ ){0,3}(?:closer|too (?:close|near))",
        rf"too (?:close|near)(?= (?:\w+ ){{1,3}}{_VEHICLE})|[ST] seconds|mind the(?= .*{_ROOM})",
        rf"{_ANYONE}(?! (?:is |are )?(?:right )?(?:ahead|behind|in front|in (?:the|your)"
        r"|crossing))",
    )
)
_URGENT = any_of(
    r"(?<!we )(?<!you )(?:get|back|move|step|pull) away"
    r"|get off(?! \S+ (?:bumper|tail))|back up|(?:going|about) to"
    r"|gonna",
    r"right now|^there(?:'?s| is| are)|the (?:edge|ledge|cliff|stairs)",
    r"(?:the|that|this) (?:child|kid|toddler|man|woman|person|dog)"
    r"|^you(?:'?re| are) (?:\w+ )?(?:close|near)",
    r"^(?:an? )?(?:child|kid|person|man|woman|some(?:one|body))\S*(?= is| near| close| in| on)",
    r"stop (?:accelerating|overtaking|passing|following)(?: now| please)?$",
)
_BACK_OFF = re.compile(r"(?:please )?back off(?: a (?:bit|little))?(?: please)?")
# These are compiled now, so that the first call to stop does not wait for that.
_IS_A_MANNER, _IS_URGENT, _HAS_A_VEHICLE = map(re.compile, (_A_MANNER, _URGENT, _VEHICLE))


def without_preferences(text: str, names: Names) -> str:
    """Return the text with no clause that is a preference and no call."""
    with suppress(InputError):
        wishes, rest = parted(text, names.quantities)
        text = text if wishes == Wishes() else rest
    pieces = re.split(r"((?:[,;:.!?\n]+(?!\d)| - )\s*| and | but )", text)
    clauses, marks = pieces[::2], [*pieces[1::2], ""]
    shown = [_outlined(each, names) for each in clauses]
    are_manners = [_is_only_a_manner(each, names) for each in shown]
    if any(are_manners) and _HAS_A_VEHICLE.search(" ".join(shown)) and "!" not in text:
        are_manners = [
            is_one or bool(_BACK_OFF.fullmatch(each))
            for is_one, each in zip(are_manners, shown, strict=True)
        ]
    return "".join(
        clause + mark
        for clause, mark, is_one in zip(clauses, marks, are_manners, strict=True)
        if not is_one
    )


def _outlined(clause: str, names: Names) -> str:
    """Put a letter for each number and quantity, as `mask` does with more work."""
    shown = {"height": "M meters", "time": "S seconds", "speed": "X mph", "acceleration": "G g"}
    text = clause.lower().replace("\u2019", "'").strip()
    for each in reversed(find_measures(text)):
        text = text[: each.start] + shown[each.kind] + text[each.end :]
    named = next(named_quantities(text, names), None) if has(r"\d|forget|cancel", text) else None
    return f"{text[: named.start]}P{text[named.end :]}" if named else text


def _is_only_a_manner(clause: str, names: Names) -> bool:
    if not _IS_A_MANNER.search(clause) or _IS_URGENT.search(clause):
        return False
    # With a limit in them, words are not uneasy, and only a sign of a stop or an alarm counts.
    return stop_call(f"{_IN_A_MANNER.sub('so', clause)}, max", names.places) is StopCall.NONE
