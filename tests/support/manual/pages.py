"""The README and the pages under docs/, as blocks, commands, links and anchors."""

import re
import shlex
import textwrap
from dataclasses import dataclass

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(
    r"(?:^ *<!-- (?P<mark>not run|slow): (?P<reason>.+) -->\n)?"
    r"^ *```(?P<language>.*)\n(?P<text>(?s:.*?))^ *```$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    """`mark` and `reason` are from the comment on the line before it, if there is one."""

    where: str
    language: str
    text: str
    mark: str | None
    reason: str | None

    @property
    def file_name(self):
        named = re.match(r"# ([\w-]+\.(?:yaml|py))\n", self.text)
        return named and named[1]

    def commands(self):
        """The words of each, without any variables that are set before it."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        for line in lines:
            for command in line.split(" && "):
                words = shlex.split(command.lstrip("("), comments=True)
                while words and re.match(r"[A-Z_]+=", words[0]):
                    del words[0]
                if words:
                    yield words

    def output(self):
        """What a console block says that its commands print."""
        lines = self.text.splitlines() if self.language == "console" else []
        return " ".join(line for line in lines if not line.startswith("$ "))


def blocks(page):
    text = page.read_text()
    for found in _FENCED.finditer(text):
        line = text.count("\n", 0, found.start("text"))
        content = textwrap.dedent(found["text"])
        yield Block(f"{page.name}:{line}", found["language"], content, *found.group(1, 2))


def prose(page):
    return _FENCED.sub("", page.read_text())


def spans(page):
    return [" ".join(each.split()) for each in re.findall(r"`([^`]+)`", prose(page))]


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    return [target for target in targets if not target.startswith("https://")]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
