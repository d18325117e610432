"""The page about the command is complete, and its examples print what it shows."""

import re
import shlex
import subprocess

import pytest
from cli.command import COMMAND, Terminal, run
from support.pages import ROOT, run_page

from lexkey.cli.program import lexkey

PAGE = ROOT / "docs" / "commands.md"
TEXT = PAGE.read_text(encoding="utf-8")
WITH_EXAMPLES = [p for p in sorted(PAGE.parent.glob("*.md")) if b"```console" in p.read_bytes()]
DEFINITION = f'lexkey() {{ {shlex.join(COMMAND)} "$@"; }}'


def options_of(command):
    names = {name for option in command.params for name in [*option.opts, *option.secondary_opts]}
    return {name for name in names if name.startswith("-")}


def options_in(text):
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    return set(re.findall(r"`(--[a-z-]+)", prose))


def section_of(heading):
    return TEXT.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_print_what_the_page_shows(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    # The code that comes after a page's last example may change the store.
    (setup := tmp_path / "setup.md").write_text(text.rpartition("```console")[0], encoding="utf-8")
    run_page(setup)
    sessions = "".join(re.findall(r"^```console\n(.*?)^```$", text, re.DOTALL | re.MULTILINE))
    examples = re.findall(r"^\$ (.*(?:\n> .*)*)\n((?:(?!\$ ).*\n)*)", sessions, re.MULTILINE)
    assert page != PAGE or {line.split()[1] for line, _ in examples} >= set(lexkey.commands)
    for typed, shown in examples:
        line = typed.replace("\n> ", "\n")
        with Terminal(f"{DEFINITION}; {line}", command=["sh", "-c"]) as terminal:
            if answer := re.search(r"\[y/N\] (.*\n)", shown):
                terminal.wait_for(r"\[y/N\]")
                terminal.type(answer[1])
            terminal.finish()
            assert terminal.screen == shown.rstrip("\n"), line


@pytest.mark.parametrize("name", sorted(lexkey.commands))
def test_a_command_has_a_section_with_exactly_its_options(name):
    section = re.search(rf"^### {name}\n(.*?)^##", TEXT, re.DOTALL | re.MULTILINE)
    assert section, f"{PAGE.name} has no section for {name}"
    assert f"[`{name}`](#{name})" in TEXT
    shared = options_in(section_of("Another program's store"))
    listed = options_in(section[1])
    if "[selection](#selecting-rows)" in section[1]:
        listed |= options_in(section_of("Selecting rows"))
    assert listed - shared == options_of(lexkey.commands[name]) - shared
    usage = run(name, "--help").out.splitlines()[0]
    usage = usage.removeprefix("Usage: ").replace(" [OPTIONS]", "").replace("]...", "...]")
    assert f"`{usage}`" in section[1]


def test_the_readmes_commands_go_from_a_file_to_an_answer(tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    lines = re.search(r"^printf .*?(?=^```)", readme, re.DOTALL | re.MULTILINE)[0]
    script = lines.replace(".venv/bin/lexkey", shlex.join(COMMAND))
    printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == '{"city":"Oslo","mean_temp":16.0}'


def test_the_page_opens_with_the_options_of_the_program_itself():
    assert options_in(TEXT.partition("\n## ")[0]) == {"--help", *options_of(lexkey)}
