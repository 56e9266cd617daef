"""Run the manual's examples, and follow its links."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n+)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    found = BLOCK.findall(page.read_text())
    return [block for block in found if block[0] or block[1] in ("sh", "python")]


def named(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=named)
def test_examples_run(page, cli):
    namespace = {"__name__": "__main__"}
    for file, language, text in examples(page):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(compile(text, named(page), "exec"), namespace)
        else:
            for line in text.replace("\\\n", " ").splitlines():
                words = shlex.split(line, comments=True)
                if words[:1] == ["mimo"]:
                    result = cli(*words[1:])
                    assert result.exit_code == 0, f"{line}\n{result.stderr}"
                else:
                    subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
