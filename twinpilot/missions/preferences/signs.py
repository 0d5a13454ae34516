"""Knows the words that are signs of each topic of a preference.

The patterns match masked text, and also any text in lower case.
"""

from __future__ import annotations

import re


def any_of(*phrases: str) -> str:
    """Join patterns into one that matches whole words."""
    return rf"(?<!\w)(?:{'|'.join(phrases)})(?!\w)"


NOT = any_of(
    r"\w+n'?t(?<=n't)|(?:do|does|did|ca|wo|is|are|must|should|need|would|could)nt|cannot|not|no",
    r"never|nor|neither|none|nothing|nobody|without|avoid\w*|stop|quit|cease|refrain|abstain",
)
CROWDS = any_of(
    r"people|peopel|poeple|ppl|persons|pedestrians|peds|humans|folks?|any ?(?:one|body)'?s?",
    r"every ?(?:one|body)|staff|personnel|crews?|crowds|public|children|kids|passers-?by|men|women",
    r"(?:work|co-?work|walk|jogg|runn|shopp|custom|pick|pack|port|clean|din|bystand|onlook|hik"
    r"|commut|labou?r|cashi|volunte|engine|strang|teach|toddl|pension|garden|keep|us|memb)ers",
    r"(?:visit|operat|doct|contract|spectat|inspect|pedest)ors|(?:pati|stud|resid|cli|par)ents",
    r"(?:employee|attendee|colleague|guest|nurse|pupil|tourist|occupant|technician|tech|individual"
    r"|apprentice|surgeon|receptionist|operative|farmhand|field hand"
    r"|groundskeeper)s|families|elderly|foot traffic",
)
PEOPLE = any_of(
    CROWDS,
    r"person(?:al)?|pedestrian|human|some ?(?:one|body)'?s?|crowd|worker|child|kid|employee"
    r"|visitor",
    r"customer|patient|guest|colleague|shopper|student|member|bystander|walker|wheelchairs?"
    r"|audience",
    r"social|people'?s|group|resident|nurse|operator|soul",
)
WALLS = any_of(
    r"walls?|obst\w+|shel[fv]\w*|rack\w*|furnitures?|pillars?|columns?|posts?|fenc\w+|structures?",
    r"objects?|fixed|static|stationary|parked|pallets?|cabinets?|cupboards?|crates?|boxes"
    r"|barriers?",
    r"bollards?|partitions?|door\w*|frames?|machine\w*|equipment|buildings?|trees?|hedges?|tables?",
    r"\w*rail(?:ing)?s?|benches|desks?|lockers?|book\w+|fixtures?|stacks?|beams?|pipes?|masonry",
    r"(?:brick|paint|plaster)(?:work)?|skirting|edges?|corners?|sides|things|poles?|pylons?|kerbs?",
    r"curbs?|stalls?|planters?|statues?|displays?|counters?|chairs?|bins?|scaffold\w*|glass"
    r"|facades?",
    r"(?:that|which) stands? still|(?:not|\w+n'?t) mov\w+|solid|immobile|clutter|conveyors?"
    r"|gateposts?|rocks"
    r"|stuff|trunks|sheds?|bales",
)
TRUCKS = any_of(
    r"truc?k\w*|lorr\w+|(?:auto)?bus(?:es|ses|'?s)?|coach\w*|semis?|semi's|[hl]gv\w*|rigs?"
    r"|artic\w*",
    r"tankers?|\w*-?wheelers?|trailers?|juggernauts?|heavies|deckers?|mixers?|tippers?|wagons?"
    r"|rvs?",
    r"(?:large|big|heavy|long|oversize|bulky|commercial|goods|tall|huge)\w*[ -](?:\w+ )?"
    r"(?:vehicles?|traffic|stuff|ones|loads?)|motorhomes?|freight|haul\w+|transporters?"
    r"|\w+thing (?:big|large|heavy)",
)
AHEAD = any_of(
    r"tail-?gai?t\w*|headways?|bumpers?|gaps?|follow\w*|trail\w*|behind|ahead|in ?front|up front",
    r"lead\w*|tail|preceding|spacing|separation|rear|draft\w*|slipstream\w*|rule|cushion|boot",
    r"neck|back|distances?|dist\w+ce|close\w*|room|space|front|next (?:car|vehicle)|cars?"
    r"|vehicles?",
)
ROOM = any_of(
    r"room|space\w*|spacing|dist\w+|clear\w*|berth|margins?|buffers?|gaps?|away|off|clos\w+"
    r"|near\w*",
    r"[MOL] meters|wide\w*|bubble|cushion|leeway|separation|stand-?off|radius|length|avoid\w*|back",
    r"crowd\w*|brush\w*|hug\w*|scrap(?:e|es|ed|ing)|graz\w+|skim\w*|clip\w*|squeez\w+|bump\w*|fine",
    r"shav\w+|buzz\w*|scuff\w*|touch\w*|rub\w*|jostl\w+|cramp\w*|tight\w*|f[au]r(?:ther)?|a?round",
    r"apart|toes|heels|ankles|nudg\w+|knock\w*|ignor\w+|disregard\w*|mind|behind|glued?|proximity",
)
PASSING = any_of(
    r"(?:sur)?pass\w*|(?:went|whip\w*) a?round|(?:over|under)[- ]?t[ao]\w+|past"
    r"|(?:go|get|com|slip|sneak|zip|whizz?|nip)\w* "
    r"(?:by|a?round)|inside|by (?:\w+ )?on",
)
SIDE = any_of(r"(?:left|right|rigth|rihgt|lefft)(?:most|ward|hand)?|inside|near-?side|off-?side")
HOGGING = any_of(
    r"hog\w*|camp\w*|squat\w*|(?:fast|middle|slow|passing|overtaking|outside|inside"
    r"|cent\w+)[- ]lane",
    r"discipline|(?:mov|pull|get|merg|tuck|go)\w* (?:back|over|in)|return\w*",
)
WEAVING = any_of(
    r"weav\w+|zig-?zag\w*|swerv\w+|slalom\w*|dart\w*|in and out|thread\w*|flit\w*|hopp\w+|bobbing"
)
SMOOTH = any_of(
    r"gent+l\w*|smoo?th\w*|soft\w*|comf\w+|calm\w*|silk\w*|jerk\w*|jolt\w*|lurch\w*|harsh\w*",
    r"abrupt\w*|sudden\w*|acc+el\w*|decel\w*|braking|brakes?|pedals?|throttle|gradual\w*"
    r"|progressive\w*",
    r"agg?r?ess?ive\w*|rough\w*|violen\w+|glid\w+|[GH] g|floor(?:ing)? it|jackrabbit|whiplash",
    r"(?:car|travel)?-?sick\w*|queasy|nause\w+|chauffeur|limo\w*|delicate\w*|sedate\w*|mellow"
    r"|relaxed",
    r"serene|graceful\w*|feather\w*|spill\w*|slosh\w*|(?:easy|light\w*) on|sporty|jumpy|twitchy"
    r"|lung\w+",
    r"(?:hard|sharp|quick|fast|rapid|slow|easy) (?:starts?|stops?|launch\w*)|starts and stops|ride",
)
SLOW = any_of(
    r"slo+w\w*|speed\w*|pace|[XYZ] mph|crawl\w*|creep\w*|fast\w*|quick\w*|rush\w*|rac(?:e|ing)",
    r"hurr\w+|haste|zoom\w*|whizz?\w*|tear\w*|barrel\w*|hurtl\w+|sprint\w*|dash\w*|blast\w*|zip\w*",
    r"dawdl\w+|tiptoe\w*|inch|amble|eas[ey]|decelerat\w+|velocity|trundle|potter|plod|leisurely"
    r"|mosey",
    r"your time|snail\w*'?s?|unhurried|sedate\w*|tempo|flying|charg(?:e|ing)|throttle|bomb\w*",
)
LIFTING = any_of(
    r"forget|cancel\w*|scrap(?:ped)?|scratch"
    r"|drop\w*(?! (?:\w+ )?(?:back|to|below|under|your|speed))|dropped|lift(?:ed|ing)?|remov\w+"
    r"|withdraw\w*|undo|delet\w+",
    r"never ?mind|nvm|ditch|disregard|revok\w+|rescind\w*|retract\w*|repeal\w*|annul\w*|void",
    r"abolish\w*|erase|wipe|purge|discard|abandon|retire|waiv\w+|disable|unset|reset|revert"
    r"|restor\w+",
    r"ignore (?:my|what|that)|take back|skip|bin|strike|history|set aside|expired|afresh|slate"
    r"|release\w*|discontinu\w+",
    r"(?:not|\w+n'?t|no longer) (?:appl\w+|mind you|care|bother\w*|worry|matters?)"
    r"|stop\w* (?:caring|worrying|bothering)",
)
PERMITTING = any_of(
    r"no longer|any ?(?:more|longer)|again|once more|needn'?t|no need|no more|enough|stop|cease"
    r"|resume",
    r"(?:not|\w+n'?t) (?:have|need|needed|necessary|required|obligatory)|unnecessary|ignore"
    r"|free(?:ly)?",
    r"(?:is|are|\w+'s|be|been) (?:\w+ )?(?:fine|ok|okay|off|over|done|finished|ended|gone)"
    r"|done with",
    r"allowed|permitted|may|can(?! you)|normal\w*|usual|defaults?|standard|as before|own way"
    r"|square one",
    r"(?:however|wh\w+ever|as|way|all) (?:\w+ )?(?:you|u|suits)|unrestricted|either"
    r"|no \w+ preference",
    r"(?:switch|turn) (?:\w+ ){0,4}off|^clear|lose the|dump|kill|relax|end the|off(?=[,.!]|$)"
    r"|ended|off the hook",
)
WITHDRAWAL = any_of(LIFTING, PERMITTING)
RULES = any_of(
    r"pref\w*s|preference|rules?|restrictions?|settings?|instructions?|requests?|requirements?",
    r"constraints?|manners|polic(?:y|ies)",
)
_EVERYTHING = any_of(
    r"(?:forget|scrap|undo|disregard|reset|wipe|erase|ignore) (?:about )?(?:all|everything|the lot"
    r"|what)",
    r"(?:driv|fly|behav|mov|operat|back to|revert|return to|restore|resume)\w* (?:\w+ ){0,4}"
    r"(?:normal\w*|usual|defaults?|(?:however|as) you (?:like|want|wish|please))|clean slate"
    r"|afresh",
)
_RECKLESS = any_of(
    r"reckless\w*|aggression|dangerous(?:ly)|maniac|barg\w+|plough\w*|plow\w*|ram|shove"
    r"|cut (?:\w+ )?(?:off|up)"
)
# An area in which to go slowly is not one that the words send the vehicle to.
_IN_AN_AREA = any_of(
    r"(?:in|inside(?: of)?|within|throughout|near|a?round|beside|(?:close|next) to"
    r"|vicinity of) [A-D]",
    r"slow\w* (?:\w+ ){0,2}(?:through|past|at|by) [A-D]",
)
_AN_ERRAND = any_of(
    r"(?<!close )(?<!next )(?:to|towards?) [A-H]|visit\w*|check|inspect|patrol|survey|land|park"
    r"|home",
    r"then|avoid|circle|orbit|laps?|loop|(?:stay|remain|keep|be) (?:in|inside|within|out of) [A-H]",
    r"(?:not|never|\w+n't) (?:go|fly|drive) (?:in|near) [A-H]",
)
_MEASURE = r"(?:[ST] seconds|[MOL] meters)"
# What marks words as a preference. A topic's looser signs serve only to check a reading.
_MARKS = any_of(
    r"tail-?gai?t\w*|headways?|bumpers?|gaps?|following dist\w+|stopping (?:room|dist\w+)|draft\w*",
    r"(?:your|safe|more|good) (?:dist\w+|room|space)|(?:hang|drop|fall|well|further|stay) back"
    r"|back off",
    rf"{_MEASURE} (?:\w+ )?(?:behind|back|rule|ahead|in front)"
    rf"|follow\w* (?:\w+ ){{0,3}}(?:clos|tight|{_MEASURE})\w*",
    r"(?:cars?|vehicles?|one|guy|driver|traffic|whatever'?s?|whoever'?s?) (?:\w+ )?(?:ahead"
    r"|in ?front)",
    r"(?:lead\w*|front|preceding|next) (?:car|vehicle)"
    r"|(?:his|her|their|\w+'s) (?:tail|neck|boot|rear)",
    r"under-?t[ao]\w+|overt[ao]\w+|hog\w*|discipline|lanes? (?:chang|hop|swap|switch|surf)\w*",
    r"(?:chang|hop|swap|switch|jump|between|across|pick|one|your|ur|same"
    r"|single)\w* (?:\w+ )?lanes?",
    WEAVING,
    SMOOTH,
    _EVERYTHING,
    _RECKLESS,
    r"pref\w*s|preference|[P-R]|(?:unless|except|bar) (?:\S+ ){0,3}pass\w*",
)
_HINTS = any_of(
    PEOPLE, WALLS, TRUCKS, PASSING, SIDE, RULES,
    r"lanes?|room|space|distance|closer?|tail|follow\w*|behind|thr[oe]w\w*|driving|normal\w*"
    r"|default\w*",
    r"sedans?|pull away|starts|take it easy|(?:lead|your) foot|however you|forget|everything"
    r"|as you were|traffic|cars?|slow zone|(?:from|off|within|than) [MOL] meters",
    r"[MOL] meters (?:from|off|clear|between|away)|[ST] seconds rule",
)  # fmt: skip
_PAIRS = (
    (
        any_of(PEOPLE, WALLS, TRUCKS),
        any_of(ROOM, SLOW, AHEAD, RULES, r"[ST] seconds|hit|run|push|through"),
    ),
    (PASSING, any_of(SIDE, r"sides?|lanes?", HOGGING, RULES)),
    (
        any_of(r"lanes?"),
        any_of(RULES, WITHDRAWAL, HOGGING, r"less|few\w*|seldom|rare\w*|often|hold"),
    ),
    (
        any_of(SIDE, "sides?", "width"),
        any_of(
            r"corridors?|a?isles?|hall\w*|\w*paths?|\w+ways?|passages?|sidewalks?|pavements?",
            WITHDRAWAL,
        ),
    ),
    (RULES, WITHDRAWAL),
    (any_of(r"cars?|vehicles?|vans?|traffic|ahead|front|behind|follow\w*"), any_of(ROOM, _MEASURE)),
)


def has(sign: str, text: str) -> bool:
    return re.search(sign, text) is not None


def is_marked(text: str) -> bool:
    """Say whether masked words have a sign that only a preference has."""
    return has(_MARKS, text) or any(_has_both(*pair, text) for pair in _PAIRS)


def is_hinted(text: str) -> bool:
    """Say whether masked words have a sign that a mission or a remark may have too."""
    is_slow_somewhere = has(SLOW, text) and has("[A-D]", text) and not has(_AN_ERRAND, text)
    return is_slow_somewhere or has(_HINTS, text)


def is_of_an_area(text: str) -> bool:
    """Say whether masked words are of the speed in an area, and send the vehicle nowhere."""
    return has(SLOW, text) and has(_IN_AN_AREA, text) and not has(_AN_ERRAND, text)


def _has_both(first: str, second: str, text: str) -> bool:
    return has(first, text) and has(second, re.sub(first, "", text, count=1))
