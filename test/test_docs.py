import re
from pathlib import Path

import pytest

from pi_control.settings.controller import JOINT_PARAMETERS
from pi_control.settings.parsing import PARAMETERS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def reference_tables() -> str:
    """The tables of docs/parameters.md."""
    lines = []
    for prefix, parameters in (("", PARAMETERS), ("joint.NAME.", JOINT_PARAMETERS)):
        lines += ["", "| Name | Default | Range | Live | Meaning |", "|---|---|---|---|---|"]
        for name, p in parameters.items():
            default = "" if p.default in (None, "", ()) else str(p.default).lower()
            allowed = "{:g} to {:g}".format(*p.bounds) if p.bounds else ", ".join(p.choices)
            cells = f"`{prefix}{name}`", default, allowed, "yes" * p.live, p.description
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def test_the_parameter_page_follows_the_schema():
    page = (ROOT / "docs" / "parameters.md").read_text(encoding="utf-8")
    assert page.endswith(reference_tables()), "Paste in the output of reference_tables()."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_python_blocks_run(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})


def test_the_example_reaches_its_goal():
    results = {"__name__": "example"}
    exec((ROOT / "examples" / "reach.py").read_text(encoding="utf-8"), results)
    assert results["error_mm"] < 2
