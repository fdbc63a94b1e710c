"""What every subcommand has, whenever it was added."""

import re
from pathlib import Path

import harness
import pytest

ROOT = Path(__file__).parents[2]
# These have no result to print, but for `token`, whose result is one word.
WITHOUT_JSON = {
    *("run", "serve", "agent", "pin", "purge", "token"),
    *("release delete", "fleet cancel", "fleet forget"),
}


def subcommands(text):
    return re.findall(r"^  ([a-z-]+) ", text.partition("SUBCOMMANDS:")[2].split("\n\n")[0], re.M)


@pytest.fixture(scope="module")
def helps():
    """By command, such as "release list"."""
    found, pending = {}, [[]]
    for words in pending:
        result = harness.run_stoker(*words, "--help")
        assert result.stderr == ""
        found[" ".join(words)] = result.stdout
        pending += [[*words, name] for name in subcommands(result.stdout)]
    assert {"compile", "explain", "verify", "release list"} < set(found)
    del found[""]
    return found


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))


def test_each_has_an_example_that_uses_its_own_flags(helps):
    for command, text in helps.items():
        example = text.partition("Example:")[2].strip()
        assert example.startswith(f"stoker {command}"), command
        # A group's example is that of one of its commands.
        shown = max((name for name in helps if example.startswith(f"stoker {name}")), key=len)
        own_words = re.sub(r"\$\(.*\)", "", example)
        assert flags_in(own_words) <= flags_in(helps[shown].partition("Example:")[0]), command


def test_each_result_can_be_json(helps):
    lacking = {name for name, text in helps.items() if not re.search(r"^ +--json ", text, re.M)}
    assert {name for name in lacking if not subcommands(helps[name])} == WITHOUT_JSON


def test_each_is_in_the_manual(helps):
    table = (ROOT / "docs/command-line.md").read_text().partition("\n## ")[0]
    for command in helps:
        assert re.search(rf"`(stoker )?{command.split()[0]}[` ]", table), command


def test_wrong_usage_is_status_2_and_prints_no_result(helps):
    groups = [[name] for name, text in helps.items() if subcommands(text)]
    mistakes = [[*name.split(), "--no-such-flag"] for name in helps]
    for words in [[], ["complie"], *groups, *mistakes]:
        result = harness.run_stoker(*words, status=2)
        assert result.stdout == "" and result.stderr != "", words


def test_the_version_is_that_of_the_module_and_the_package():
    (version,) = re.fullmatch(r"stoker (\S+)\n", harness.run_stoker("--version").stdout).groups()
    module = (ROOT / "MODULE.bazel").read_text()
    assert re.search(r'version = "(.*)"', module)[1] == version
    metadata = (ROOT / "client/python/stoker.dist-info/METADATA").read_text()
    assert f"\nVersion: {version}\n" in metadata
