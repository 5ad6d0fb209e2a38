"""The manual's snippets, run as they are written, and its links."""

import re
import subprocess
import sys
from pathlib import Path

import hotshape
import pytest

ROOT = Path(__file__).parents[2]


def snippets(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert found
    return "\n".join(found)


@pytest.fixture
def folder(tmp_path, examples):
    (tmp_path / "examples").symlink_to(examples)
    return tmp_path


@pytest.mark.parametrize("page", ["commands", "gemm", "tuning"])
def test_commands(folder, page):
    subprocess.run(["bash", "-ec", snippets(f"docs/{page}.md", "sh")], cwd=folder, check=True)


def test_python(folder):
    program = snippets("docs/python-api.md", "python")
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True)


def test_cpp(folder):
    body = "".join(f"{{{snippets(f'docs/{page}.md', 'cpp')}}}" for page in ("cpp-api", "gemm"))
    source = f"#include <hotshape/hotshape.h>\nusing namespace hotshape;\nint main() {{{body}}}"
    (folder / "main.cpp").write_text(source)
    library = Path(hotshape._native.__file__).parents[2] / "lib"
    flags = [f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lhotshape"]
    subprocess.run(["g++", "-std=c++20", "main.cpp", *flags], cwd=folder, check=True)
    subprocess.run(["./a.out"], cwd=folder, check=True)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
