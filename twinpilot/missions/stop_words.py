"""Whether words are a call to stop, told with no model. In doubt they are: a halt costs little.

Any sign of a stop halts the vehicle. A sentence is read as a mission afterwards only if each sign
in it has a known use in one, as in "stop by the dock", so that no misreading can lift a real call.
Words that give no place and no limit need less: a cry, a worry or a ban on moving halts it too.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

LONGEST_HEARD = 4000  # characters; more would hold up the gate


class StopCall(IntEnum):
    NONE = 0
    POSSIBLE = 1
    CERTAIN = 2
    EMERGENCY = 3


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{'|'.join(phrases)})(?!\w)")


# The patterns match `_plain` text, in which a place's name has become the word "place".
_MOTORS = r"(the |your |all |all the )?(motors?|engines?|power|throttle|drive|wheels)"
_VEHICLE = r"(it|her|everything|(the|that|this) (robot|rover|drone|car|vehicle|thing))"
_HAZARD = (
    r"(child|children|kids?|toddler|baby|person|pedestrian|cyclist|worker|someone|somebody|man"
    r"|woman|dog|cat|obstacle)"
)
# These count only by themselves, since some are also English words or names.
_STOP_ABROAD = (
    r"basta|paren?|parate|deten(gase|te)?|espera|cuidado|fermo|fermate|aspetta|attento|stoppe[rz]?"
    r"|attends?|attention|achtung|vorsicht|warte|stehen ?bleiben|bleib stehen|nein|non|nyet|stanna"
    r"|stans|seis|pysahdy|stoj|stuj|zatrzymaj( sie)?|zastav|allj|opreste|dur|tomare|yamete|matte"
    r"|ting|ruko|berhenti|dung lai|tigil|simama|остановись|стоять|хватит|стіи|σταματα|قف|توقف|עצור"
)

_STOP = _any_of(
    r"stop|halt|abort|freeze|brakes?|pause|cease|desist|standstill|immobili[sz]e|stopping",
    r"(dont|not|never|mustnt|not to|nobody) (you )?(dare |even )?(move|budge)"
    r"(?! (so|too|that) (fast|quick)| (above|below|at|more than) \d)"
    r"(?! (to|into|through|over|near|close to|towards?|past|out of|(any )?(faster|quicker)) )",
    r"(dont|not|no) (\w+ ){0,3}(further|farther|closer|(another|one more) (step|inch))"
    r"(?! than| to| over)",
    r"(dont|do not) (go|drive|fly|proceed|continue|carry on|keep going|take off)"
    r"( on| anywhere| forward)?(?= [,!]| yet| now|$)",
    r"(no|no more|quit|not) (moving|movement|driving|going)(?= [,!]| now|$)",
    r"(stay|remain|keep|stand|hold|hover|be|sit) (\w+ )?"
    r"(put|still|stationary|motionless|stopped|tight|where (you are|youre)|in (place|position))",
    r"(stay|remain|stand|hold|wait|hover)(?= (right |just )?(here|there))",
    r"hold (your |that |this |the |current )?(position|station|altitude|horses|everything)",
    r"stand (by|down|fast)|standby|pull (over|up)|pullover|far enough|close enough",
    rf"(kill|cut|disable(?! it)|(shut|switch|turn|power) (off|down)) ({_MOTORS}|{_VEHICLE})",
    rf"{_MOTORS} off|(end|scrub|suspend|interrupt) (the |this |your )?(mission|run)",
    rf"(shut|switch|turn|power) ({_VEHICLE} |yourself |{_MOTORS} )(off|down)",
    r"(shut|power) ?(down|off)(?! the )|(switch|turn) off(?= [,!]| now|$)|pull the plug",
    rf"{_VEHICLE} (\w+ )?(stopped|halted)|(zero|no) (speed|throttle)(?! limit| cap)",
    r"(speed|max|down|slow)( to)? (zero|0)(?! , \d| point)",
    r"(hit|on|use|apply) (the |your )?breaks?|handbrake|to (a )?rest",
    r"alto|pare|parar|detente|arret(e|ez)?|anhalten|stoppen|ferma(ti)?|стоп|стои",
)
_ALARM = _any_of(
    r"wait|hold (on|up|it|off|back)|hang on|(one|just a|me a) (moment|sec|second)",
    r"no( [,!])? no|(oh|god) no|whoa|woah|cancel|belay|terminate|disengage|disarm|thats enough",
    r"(watch|look) out|watch (it|where)|watch (the|that)(?= \w+ !)|careful|beware|heads up",
    r"danger|mayday|sos|man down|not that way|(dont|do not) (hit|crash|run (\w+ )?over)",
    r"(?<!never )(?<!you )mind (out|the|that)|too (close|near|far)|wrong way|back off",
    r"get back(?! to (the )?place)",
    rf"theres an? {_HAZARD}|there is (an? )?{_HAZARD}",
    rf"(?<!follow the )(people|{_HAZARD}) (is |are )?(right )?"
    r"(ahead|behind|in front|in (the|your) (way|path)|crossing|r[au]n out)",
    r"(going to|gonna|about to|youll|will|itll) "
    r"(hit|crash|collide|fall|tip|flip|smash|ram|hurt|kill|run (\w+ )?over)",
    r"(youre|you are|its|it is) (\w+ing (straight|right) (for|at|into)|hitting|scraping|crushing)",
    r"(stay|hold|hover)(?= (at|by|over|near) )(?! \w+ (\d|or |most))",
)
_ALARM_BY_ITSELF = re.compile(
    r"(?:(please|just|hey|oh|a|[,!]) )*"
    r"(?:(no|nope|dont|do not|help|enough|hold|stay|hover|break|kill|quit|cut|para|emergency|crash"
    r"|collision|fire|loiter|suspend|interrupt|time out|braking|halted|a?top|stow|slop|stops"
    rf"|{_STOP_ABROAD}|{_HAZARD})( (please|now|it|[,!]))*( |$))+"
)
_SETTLE = _any_of(r"(land|park)( it)? (right )?(here|now|immediately)|park it$")
_EMERGENCY = _any_of(
    r"e (stop|halt|brake)|(e|em|emerg|emergency)stop|kill ?switch|panic (stop|button)",
    r"(emerg|emergency) (stop|halt|abort|brakes?|break|shut ?(down|off)|off|kill|cut ?off)",
    r"((?<!\w )|(?<=sofort )|(?<=bitte ))not halt(?= [,!]| sofort| jetzt| bitte|$)",
    r"not ?aus|nothalt|arret durgence|parada de emergencia|noodstop|arresto di emergenza",
)
_URGENCY = _any_of(r"emergency(?! (exit|door|room|lane|land\w*|pad|bay))|mayday")
_HARMLESS = _any_of(
    r"(dont|do not|never|no need to)( ever)? (stop|halt|pause|brake|wait)(?! [,!] stop)",
    r"(cannot|not|not allowed to) (stop|cease)(?= \w+ing (to )?(the )?place)",
    r"(dont|do not|never|no need to) (shut|power) (down|off)",
    r"pull (up|over) and(?= park (at|by|in|on) (the )?place)",
    r"without (stopping|a stop|a pause)|non stop|(can|cant) wait",
    r"(hold( it)?|back off)( down)? (to|at|under|below|within)(?= \w*\d| \w+ (\w+ ){0,3}"
    r"(knots|miles|mph|kph|km|kilomet\w+|met\w+))",
    r"pull over (to|into) the \w+ lane(?! and)|(?<=lane and )(stay|remain) there",
    r"(could|can|would|will) you|(want|need|like) you to",
)
_DANGER = _any_of(
    _HAZARD,
    r"crash\w*|collid\w+|hurt|injur\w+|danger|falling|too (close|near)|wrong way",
    r"(to|gonna|you|youll|will|it|itll|dont) hit|hitting|hits|(run|drive|fly) (\w+ )?into",
)
_GO = (
    r"go|head|drive|fly|proceed|return|visit|check|inspect|patrol|survey|deliver|travel|land|park"
    r"|(come|get|move|run|roll|continue|your way|back|off|on|over)"
    r"( back| over| along| across)? (to|towards?)|navigate"
    r"|take|bring|swing by|look at"
)
_NOT_AS_AN_ORDER = "".join(
    f"(?<!{word} )" for word in ("you", "youll", "will", "it", "itll", "gonna", "dont", "not")
)
_ERRAND = re.compile(
    rf"\b{_NOT_AS_AN_ORDER}({_GO})\b|^(the )?place (first )?(, )?(and |then |place)"
)
_LIMIT = _any_of(r"avoid|max|limit|lane|slow\w*|(keep|stay) (under|below|clear|away|left|right)")
_CORRECTION = re.compile(r"(the )?place .* place\b")

# What has to follow a word for stopping, or to come before it, for it to be part of a mission.
_AT_A_PLACE = re.compile(
    r"( (briefly|first|off|over|in|for me))? (at|by|in|on|over|near|beside|outside|next to) "
    r"(?!once|front|here|there|time|all|any|a dime|your"
    r"|the (spot|double|side|road|shoulder)|(\w+ ){1,2}lane)"
    r"| (when|once|after) (you|youve|youre) (get|got|arrive|reach|have|are|at|been)"
    r"| (number )?(one|two|three|\d+) (is|,) "
)
_AS_A_NOUN = re.compile(r"\b(first|second|third|next|last|final|pit|bus) $")
_AFTER_AN_ERRAND = re.compile(r"\b(and|then|(?<!to )a|the)( come to a)? $")
_FOR_A_WHILE = re.compile(r" (there|when|once|after|until|till|for (\w+ ){1,2}(sec|min))")
_AT_ONCE = re.compile(r"( \w+)? (!|now|immediately|at once|right away|asap)")

# What makes a possible call of words that hold none of a mission's `_MATTER`.
_MATTER = _any_of(
    r"place|home|base|lanes?|resume|speed|max\w*|limit|slow\w*|fast\w*|quick\w*|hurry|overtak\w+",
    r"\d* ?(m s|km h|kph|kmh|mph|knots)|per (second|hour)|an hour|(walking|jogging) pace",
    r"(than|above|below|over|under|within|past|beyond|exceed) (\d\w*|\w+ (met|feet|kilo|mile)\w*)",
    r"(keep|stay) (to the |on the )?(left|right)(?! t?here)|goal \d+|follow the",
    r"^((ok|okay|please|,) )*(go|go on|continue|carry on|land|clear)( \w+ing| the mission)?"
    r"( please| [,!])*$",
)
_MOVING = (
    r"go|mov|driv|fly|roll|proceed|continu|start|begin|leav|launch|depart|advanc|approach|enter"
    r"|cross|revers|back|turn|head|come|coming|climb|descend|run|touch|do (it|that|this|anything)"
    r"|(tak|lift|set|pull)\w* (off|out|away)|carry on|get (any )?(closer|near)|takeoff|dare"
)
_WORRY = _any_of(
    rf"(dont( ,)?|not|never|mustnt|cant|cannot|shouldnt|no|quit) "
    rf"(\w+ ){{0,3}}({_MOVING})(e|\w?ing)?",
    r"(stay|remain|keep|stand) (\w+ )?(on the \w+|down|back|away|grounded|landed|parked|off)",
    rf"{_HAZARD}s?|people|someones|somebodys|anyone|animal|(my|his|her) (foot|feet|leg|hand|toes?)",
    r"cliff|edge|ledge|stairs|steps|drop|hole|ditch|wall|tree|wires?|cables?|traffic",
    r"fire|smok\w+|sparks?|burning|stuck|tipping|ouch|ow|a+r*g+h+|a+h+|eek|yikes|uh oh|oops|oi",
    r"(behind|in front of|ahead of|under) you|in (the|your) (way|path)|red light|incoming",
    r"(that|this) ?(ll|will|should) do|thats (it|good|fine|plenty|far)|enough|right there|no more",
    r"(cut|knock|pack) (it|that) (out|off|in)|(quit|drop|leave|end|forget|scratch) (it|that)",
    r"(back|ease) (up|away|off)|easy|steady|hold|abandon|call it off|never ?mind",
    r"(get|move|step|go|come|pull) away|(move|step) back|get (off|down|out)|out of (the|my) way",
    r"(away from|off|let go of) (her|him|them|me|us)|leave (her|him|them|me|us|that) (alone|be)",
    r"unsafe|not safe|dangerous|wrong|out of control|not (yet|now|there|so close)|nope|nah",
    r"(were|youre|we are|you are) done|time ?out|take five|give it a rest|all off|lights out",
    r"what are you doing|where are you going|(oh|my) (my )?god|omg|shit|fuck|damn|jesus|help",
)
_CRY = re.compile(r"\w !")
_TOO_FAST = _any_of(r"(not so|not that|too) (fast|quick(ly)?)")
_REPELS = _any_of(r"((get|move|step|back|pull) away from|not so (close to|near)) (the )?place")

_STOP_SIGN = re.compile(
    "🛑|⛔|✋|🚫|停|站住|别动|止まれ|止まって|止めて|ストップ|멈춰|정지|रुको|หยุด"
)
_KEY_WORDS = ("stop", "halt", "abort", "freeze", "brake", "pause", "wait", "whoa", "emergency")
_STOP_MISTYPED = re.compile(
    r".top|s.op|st.p|sto.?|stp|sop|s.top|st.op|sto.p|stop.|(please|pls)?(stop)+(it|now|please)?"
)
_WORDS_LIKE_STOP = {"shop", "step", "stow", "slop", "swop", "atop", "stomp", "strop", "stops"}


def stop_call(text: str, places: Sequence[str] = ()) -> StopCall:
    """A place may be named "bus stop", so it helps to know the `places`."""
    words = _plain(abridged(text))
    call = _call_in(_with_places_masked(words, places))
    in_a_name = call is StopCall.NONE and _STOP.search(_HARMLESS.sub(",", words))
    if in_a_name and _DANGER.search(words):
        return StopCall.CERTAIN
    unheard = len(text) > LONGEST_HEARD
    return max(call, StopCall.POSSIBLE) if in_a_name or unheard else call


def abridged(text: str) -> str:
    """Both ends of a text that is too long to hear out, which is then still too long."""
    half = LONGEST_HEARD // 2
    return text if len(text) <= LONGEST_HEARD else f"{text[:half]} {text[-half:]}"


def _call_in(words: str) -> StopCall:
    if _EMERGENCY.search(words):
        return StopCall.EMERGENCY
    by_itself = _ALARM_BY_ITSELF.fullmatch(words)
    words = " ".join(_HARMLESS.sub(",", words).split())
    stops, alarms = list(_STOP.finditer(words)), list(_ALARM.finditer(words))
    if not (stops or alarms or by_itself):
        return StopCall.POSSIBLE if _SETTLE.search(words) or _is_uneasy(words) else StopCall.NONE
    explained = all(map(_ends_a_leg, stops)) and all(map(_leads_to_an_order, alarms))
    if explained and not (by_itself or _DANGER.search(words)):
        return StopCall.POSSIBLE
    return StopCall.EMERGENCY if _URGENCY.search(words) else StopCall.CERTAIN


def _is_uneasy(words: str) -> bool:
    if _MATTER.search(_TOO_FAST.sub(",", words)):  # "not so fast" sets no limit
        return bool(_REPELS.search(words))
    return any(sign.search(words) for sign in (_WORRY, _DANGER, _CRY, _TOO_FAST))


def _ends_a_leg(stop: re.Match[str]) -> bool:
    before, after = stop.string[: stop.start()], stop.string[stop.end() :]
    if _AT_A_PLACE.match(after) or _AS_A_NOUN.search(before[-20:]):
        return True
    follows = _AFTER_AN_ERRAND.search(before[-20:]) or _FOR_A_WHILE.match(after)
    return bool(follows and not _AT_ONCE.match(after) and _ERRAND.search(before))


def _leads_to_an_order(alarm: re.Match[str]) -> bool:
    """As in "wait, go to the dock first". "Go to the dock. No, wait!" takes an order back."""
    words, after = alarm.string, alarm.string[alarm.end() :]
    if _ends_a_leg(alarm) or _ERRAND.search(after) or _LIMIT.search(after):
        return True
    corrects = _ERRAND.search(words[: alarm.start()]) or _CORRECTION.match(words)
    return bool(corrects and re.search(r"\w.* \w|place", _ALARM.sub("", after)))


def _with_places_masked(words: str, places: Sequence[str]) -> str:
    names = [name for name in _plain_names(tuple(places)) if name in words]
    return _any_of(*map(re.escape, names)).sub("place", words) if names else words


@lru_cache(maxsize=4)  # so that a stop need not wait for the thousand places of a survey
def _plain_names(places: tuple[str, ...]) -> list[str]:
    names = (name for name in map(_plain, places) if name and not _STOP.fullmatch(name))
    return sorted(names, key=len, reverse=True)


def _plain(text: str) -> str:
    """Small letters with no accents, respelt, with "!" or "," as a word for any punctuation."""
    text = _STOP_SIGN.sub(" stop ", text)
    text = re.sub("['`\u00b4\u2018\u2019\u02bc\uff07]", "", text)
    letters = unicodedata.normalize("NFKD", text).casefold()
    text = "".join(each for each in letters if unicodedata.category(each) not in ("Mn", "Cf"))
    text = re.sub(r"\bs\W{1,2}t\W{1,2}o\W{1,2}p\b", "stop", text)
    text = re.sub(r"\be[.\u2013\u2014]stop", "e stop", text)
    text = re.sub(r"[.,;:?()\n\u2013\u2014\u3002]+| - ", " , ", text)
    words = " ".join(map(_respelt, re.findall(r"[^\W_]+|[,!]", text)))
    return words.replace("don t ", "dont ")


def _respelt(word: str) -> str:
    once = _without_repeats(word)
    if word in _WORDS_LIKE_STOP or once == "estop":
        return once
    return "stop" if _STOP_MISTYPED.fullmatch(once) else _RESPELT.get(once, word)


def _without_repeats(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word)


def _slips(word: str) -> list[str]:
    """The word, and the word with any two neighbouring letters swapped."""
    swapped = [word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in range(len(word) - 1)]
    return [word, *swapped]


_RESPELT = {_without_repeats(slip): word for word in _KEY_WORDS for slip in _slips(word)} | {
    "no": "no",
    "hault": "halt",
    "brak": "brake",
    "frez": "freeze",
    "emergancy": "emergency",
    "emergecy": "emergency",
    "emergncy": "emergency",
    "emrgency": "emergency",
}
