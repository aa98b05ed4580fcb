import subprocess
import sys
from xml.etree import ElementTree

from harness.flamegraph import render

SVG = "{http://www.w3.org/2000/svg}"


def frames(folded, title="Growth"):
    root = ElementTree.fromstring(render(folded, title))
    return {group.find(f"{SVG}title").text: group.find(f"{SVG}rect").attrib for group in root.iter(f"{SVG}g")}


def test_a_frame_is_as_wide_as_its_share_and_lies_under_its_caller():
    found = frames("main;load model 1000000\nmain;serve 2000000\r\nmain;serve 1000000\n")
    main, serve, load = (found[key] for key in ("main: 4 MB, 100.0%", "serve: 3 MB, 75.0%", "load model: 1 MB, 25.0%"))
    assert [(float(box["x"]), float(box["width"]) + 1) for box in (serve, load)] == [(0, 750), (750, 250)]
    assert float(serve["y"]) == float(load["y"]) > float(main["y"])


def test_names_stay_text():
    assert any("<script>&" in name for name in frames("<script>&\x1b\udc80;f 10", title="</svg>\x00"))


def test_lines_without_a_positive_size_are_left_out():
    assert list(frames("a\nb x\nc -5\nd nan\ne inf\nf 7")) == ["all: 7 B, 100.0%", "f: 7 B, 100.0%"]


def test_no_stacks_is_said_in_words():
    assert "No allocations" in render("", "Growth")


def test_very_deep_and_very_wide_stacks_stay_small():
    deep = ";".join(["recurse"] * 20_000) + " 100000\n"
    wide = "".join(f"main;f{number} 1\n" for number in range(50_000))
    assert len(render(deep + wide, "Growth")) < 600_000


def test_it_imports_nothing_heavy():
    code = "import sys, harness.flamegraph; sys.exit(bool({'numpy', 'PIL', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_it_opens_where_the_stacks_part():
    trunk = ";".join(f"outer{number}" for number in range(50))
    names = [name.partition(":")[0] for name in frames(f"{trunk};keep 30\n{trunk};log 10\n")]
    assert names == ["all, under 42 outer frames", *(f"outer{number}" for number in range(42, 50)), "keep", "log"]
