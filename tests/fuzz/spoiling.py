"""Small, nasty changes to good input, which get further into a reader than noise does."""

import copy
import math

from hypothesis import strategies as st

NUMBERS = [
    0, -1, 1, 2, 3, 255, 10**4, 10**6, 10**9, 2**31, 2**63, -(2**63), 2**64, 10**400,
    0.0, 0.5, -0.5, 1e-320, 1e-12, 1e-6, 1e9, 1e18, 1e308, -1e308, math.nan, math.inf, -math.inf,
]  # fmt: skip
TEXTS = [
    "", " ", ".", "..", "/", "~", "~nobody-at-all/x", "a\0b", "a\0.yaml", "\ud800", "\ud800.onnx",
    "x" * 300, "x" * 300 + ".yaml", "x" * 5000, "\n", "1", "nan", "٣", "{0}", "%s", "</script>",
    "no_such_module:name", ":",
]  # fmt: skip
TOKENS = [
    b"\0", b"\xff", b"\xff" * 4, b"\0" * 8, b"\xff\xff\xff\x7f", b"\n", b"\r", b"\t", b'"', b"'",
    b"-", b": ", b"? ", b"#", b",", b"---\n", b"[" * 3000, b'{"a":' * 3000, b"9" * 5000, b"1e999",
    b"NaN", b"\\ud800", b'"\\U99999999"', b"&a ", b"*a", b"<<: ", b"<<: *a\n", b"= ", b"0x_", b"._",
    b"1:" * 2000, b" " * 30000, b"%YAML 9\n", b"!!int ", b"!!float ", b"!!bool ", b"!!binary ",
    b"!!set ", b"!!map ", b"!!seq ", b"!!omap ", b"!!timestamp ", b"!!python/none ", b"!<%ff> ",
    b"!!int '' #", b"0x" + b"f" * 5000 + b" #", b"1:" * 2000 + b"1.5 #",
    b"[&a0 {k: 1}%s] #" % b"".join(b", &a%d {<<: [*a%d, *a%d]}" % (i + 1, i, i) for i in range(40)),
]  # fmt: skip

# With no colon, so that no text names a real module to import.
_texts = st.sampled_from(TEXTS) | st.text(st.characters(exclude_characters=":"), max_size=8)
_numbers = st.sampled_from(NUMBERS) | st.integers(-3, 300) | st.floats()
_scalars = st.one_of(_numbers, _texts, st.booleans(), st.none())
_values = _scalars | st.recursive(
    _scalars, lambda each: st.lists(each, max_size=4) | st.dictionaries(_texts, each, max_size=2)
)


def choice(draw, items):
    """Evenly, where Hypothesis would favour the first."""
    return draw(st.randoms(use_true_random=True)).choice(items)


def spoiled_tree(draw, tree):
    """A copy with up to three values changed, left out or added."""
    root = [copy.deepcopy(tree)]
    for _ in range(choice(draw, [1, 1, 1, 2, 3])):
        places = [(root, 0), *_places(root[0])]
        leaves = [(each, key) for each, key in places if not isinstance(each[key], dict | list)]
        parent, key = choice(draw, choice(draw, [places, leaves, leaves]) or places)
        old, how = parent[key], choice(draw, range(16))
        if how == 0 and parent is not root:
            del parent[key]
        elif how == 1:
            other, its_key = choice(draw, places)
            parent[key] = copy.deepcopy(other[its_key])
        elif how < 4 or old is None:
            parent[key] = draw(_values)
        else:
            parent[key] = _alike(draw, old)
    return root[0]


def _places(tree):
    """Of a long list, only its first few and its last."""
    if isinstance(tree, dict):
        keys = list(tree)
    else:
        keys = sorted({*range(len(tree))[:4], len(tree) - 1} - {-1}) if type(tree) is list else []
    for key in keys:
        yield tree, key
        yield from _places(tree[key])


def _alike(draw, old):
    """Of the same type, so as to pass the first checks."""
    if isinstance(old, bool):
        return not old
    if isinstance(old, int | float):
        return choice(draw, [*NUMBERS, -old, old + 1, old * 1000, draw(_numbers)])
    if isinstance(old, str):
        return choice(draw, [*TEXTS, old[:-1], old + "\0", draw(_texts)])
    if isinstance(old, dict):
        return {**old, draw(_texts): draw(_values)}
    many = old[:1] * 300 if len(str(old[:1])) < 1000 else old
    return choice(draw, [[], old[:1], old[:-1], old[::-1], old * 2, many, [old], [*old, []]])


def spoiled_bytes(draw, data):
    """With up to three stretches replaced, as often as not just where a value begins."""
    rng = draw(st.randoms(use_true_random=True))
    for _ in range(rng.choice([1, 1, 2, 3])):
        at = rng.randrange(min(len(data), rng.choice([40, 400, 10**9])) + 1)
        if rng.random() < 0.5 and (value := data.find(b": ", at)) >= 0:
            at = value + 2
        new = rng.choice([rng.choice(TOKENS), rng.choice(TOKENS), rng.randbytes(1), b""])
        gone = rng.choice([0, 0, 1, len(new), len(new), rng.randrange(40), len(data)])
        data = data[:at] + new + data[at + gone :]
    return data


def spoiled(draw, tree, dump):
    """As a tree, or now and then as the text that `dump` makes of it."""
    if choice(draw, range(6)):
        return as_bytes(dump(spoiled_tree(draw, tree)))
    return spoiled_bytes(draw, as_bytes(dump(tree)))


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data
