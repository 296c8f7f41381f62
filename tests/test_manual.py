"""What the manual names exists: pages, headings, commands, scripts and the public API."""

import inspect
import re
import shlex

import api_page
import benchmark
import typer
from examples import NOTEBOOKS, PAGES, ROOT, cells_of, name_of

import jaxnet as jn
from jaxnet.cli.commands import app

TEXTS = {page: page.read_text("utf-8") for page in PAGES} | {
    notebook: "\n".join(cells_of(notebook, "markdown")) for notebook in NOTEBOOKS
}


def prose(path):
    return re.sub(r"```.*?```", "", TEXTS[path], flags=re.DOTALL)


def links(path):
    """The file and the anchor of each relative link."""
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
        yield (path.parent / target).resolve() if target else path, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\(.*?\)", "", prose(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def shell_lines(program):
    """The arguments in each use of a program, in a shell fence or in running text."""
    for path, text in TEXTS.items():
        fenced = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
        for whole, lines in (True, fenced), (False, re.findall(r"`([^`]+)`", prose(path))):
            for line in lines:
                if found := re.search(rf"(?:^|bin/){program} (.*)", line, re.DOTALL):
                    yield shlex.split(found[1], comments=True), whole


def public_names(module):
    own = [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
    ]
    for name in getattr(module, "__all__", own):
        if inspect.ismodule(value := getattr(module, name)):
            yield from (f"{name}.{inner}" for inner in public_names(value))
        else:
            yield name


def test_links_resolve():
    broken = [
        (name_of(path), target.name, anchor)
        for path in TEXTS
        for target, anchor in links(path)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_indexes_list_every_page_and_notebook():
    indexes = ROOT / "README.md", ROOT / "docs/benchmarks/README.md"
    listed = {target for index in indexes for target, _ in links(index)}
    assert not {*TEXTS} - listed - {*indexes}


def test_pages_named_in_the_code_exist():
    sources = [path for part in ("jaxnet", "scripts") for path in (ROOT / part).rglob("*.py")]
    code = "".join(path.read_text("utf-8") for path in sources)
    named = re.findall(r"docs/[\w/-]+\.md", code)
    assert named
    assert not [page for page in named if not (ROOT / page).exists()]


def test_commands_parse():
    lines = list(shell_lines("jaxnet"))
    assert lines
    for words, whole in lines:
        command = typer.main.get_command(app)
        while hasattr(command, "commands") and words != ["--help"]:
            command = command.commands[words.pop(0)]
        if whole:
            command.make_context(command.name, words)
        else:  # running text may leave out what is required
            options = {"--help", *(option for each in command.params for option in each.opts)}
            assert {word for word in words if word.startswith("--")} <= options


def test_benchmark_sections_exist():
    lines = [words for words, _ in shell_lines("python scripts/benchmark.py") if "--only" in words]
    assert lines
    for words in lines:
        sections = " ".join(words).split("--only")[1].split("--")[0].split()
        assert {*sections} <= {*benchmark.SECTIONS}


def test_api_page_is_current():
    assert TEXTS[api_page.PAGE.resolve()] == api_page.page(), "Run python scripts/api_page.py."


def test_api_page_has_every_public_name_once():
    listed = re.findall(r"^\| \*\*`(.*?)`", api_page.page(), re.MULTILINE)
    assert sorted(listed) == sorted(public_names(jn))
