"""The commands in the README and in Getting started, and the manual's links."""

import re
import shutil
import socket
import subprocess

from distribution_user import ROOT

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_getting_started(user, packages):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    page = (ROOT / "docs/getting-started.md").read_text().replace(":7878", f":{port}")
    folder = shutil.copytree(packages, user.home / "empty")
    script = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"
    for language, text in BLOCK.findall(page):
        if language == "sh":
            # The environment has it already, and other tests are using it.
            script += text.replace("pip install", "pip install --dry-run --no-index")
        else:
            (folder / re.match(r"# (\S+)\n", text)[1]).write_text(text)
    user.install_bazel(7)
    log = user.run("bash", "-ec", script, cwd=folder)
    assert "1 test passes" in log
    assert "2 kernels, 0 compiled" in log
    assert log.endswith("torch.Size([3, 128])\n")


def test_the_readme(user, exported, packages):
    readme = (ROOT / "README.md").read_text()
    lines = [
        line for kind, text in BLOCK.findall(readme) if kind == "sh" for line in text.split("\n")
    ]
    commands = [line.partition("#")[0].strip() for line in lines if line]
    # The first is running now, and the second made `packages`.
    for covered in ("./dev test", "./dev package dist"):
        commands.remove(covered)
    assert "./dev demo" in commands
    (user.home / "dist").symlink_to(packages)
    for command in commands:
        if command.startswith("./dev"):
            subprocess.run(command.split(), cwd=ROOT, check=True, capture_output=True)
        else:
            user.run(
                "bash", "-ec", command.replace("pip install", "pip install --dry-run --no-index")
            )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    reached = set()
    for page in [ROOT / "README.md", ROOT / "examples/README.md", *(ROOT / "docs").glob("*.md")]:
        text = BLOCK.sub("", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
            reached |= {target} - {page}
    assert set((ROOT / "docs").glob("*.md")) <= reached
