"""Reading Dockerfiles, telling when an image is out of date, and the progress of pulls and builds."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.runtimes.docker import images, progress
from kanban_docker.runtimes.docker.build_folder import BuildFolder
from kanban_docker.runtimes.docker.dockerfile import Dockerfile
from kanban_docker.runtimes.docker.engine import Refused
from kanban_docker.runtimes.docker.logins import Logins

SAVED_AS = [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")]


@pytest.mark.parametrize("saved", SAVED_AS, ids=["plain", "windows"])
@pytest.mark.parametrize(
    ("text", "sources", "feature"),
    [
        ("FROM a\nRUN make", [], None),
        ("FROM a\ncopy --chown=1:1 ./a /b/ \\\n# a comment\n\n  ../c/*.txt /d/", ["a", "b", "c/*.txt"], None),
        ('FROM a\nCOPY ["é f", "/"]\nADD https://example.com/x y /z/', ["y", "é f"], None),
        ("FROM a\nCOPY --from=b /x /x\nCOPY . .", ["."], None),
        ("FROM a\nCOPY locks/${NAME}.txt /\nONBUILD COPY late /", ["late", "locks"], None),
        ("# escape=`\nFROM a\nCOPY a `\n b /", ["a", "b"], None),
        ("FROM a\nCOPY a / \\", ["a"], None),
        ("FROM a\nRUN echo $((1 << 2)) 'a <<END b' && cat <<<word\nCOPY a /", ["a"], None),
        ("# syntax=docker/dockerfile:1\nFROM a\nCOPY a /", ["a"], None),
        ("FROM a\nARG TARGETARCH=amd64\nRUN get $TARGETARCH", [], None),
        ("FROM a\nARG TARGETARCH\nRUN get ${TARGETARCH}", [], "`$TARGETARCH` on line 3"),
        ("FROM --platform=$BUILDPLATFORM a", [], "`$BUILDPLATFORM` on line 1"),
        ("# syntax=example.com/other\nanything", ["."], "`# syntax`"),
        ("FROM a\nRUN <<END\nCOPY no /\nEND\nCOPY yes /", ["yes"], "a heredoc on line 2"),
        ("FROM a\nCOPY <<-'END' /file\n\tCOPY no /\n\tEND\nCOPY yes /", ["yes"], "a heredoc on line 2"),
        ("FROM a\nCOPY --chmod=755 a /", ["a"], "`COPY --chmod` on line 2"),
        ("FROM a\nRUN --mount=type=cache,target=/c \\\n --mount=src=a,target=/a x", ["a"], "`RUN --mount` on line 2"),
        ("FROM a\nRUN --mount=from=b,target=/b --mount=type=bind,target=/a x", ["."], "`RUN --mount` on line 2"),
    ],
)
def test_what_a_dockerfile_takes_and_needs(saved, text, sources, feature):
    dockerfile = Dockerfile(saved(text).encode())

    assert (dockerfile.sources(), dockerfile.buildkit_feature()) == (sources, feature)


@given(st.lists(st.sampled_from([*"\n\\ \"'[]/*$#=,a", "COPY ", "RUN ", "--mount=", "src=", "<<", "..", "**"])))
def test_no_text_names_a_source_outside_the_folder(parts):
    for source in Dockerfile("".join(["COPY ", *parts]).encode()).sources():
        assert not source.startswith("/")
        assert ".." not in source.split("/")


@pytest.mark.parametrize(
    ("edited", "is_stale"),
    [
        ("README.md", False),
        ("docs/new.md", False),
        ("src/build/out", False),
        ("src/new.log", False),
        ("src/kept.log", True),
        ("src/deep/new.py", True),
        ("requirements-dev.txt", True),
        ("real/settings", True),
        ("Dockerfile", True),
    ],
)
def test_only_a_file_that_reaches_the_image_makes_it_stale(tmp_path, edited, is_stale):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    write("Dockerfile", "FROM a\nCOPY requirements*.txt link /\nCOPY src /src\n")
    write(".dockerignore", "\ufeffsrc/build\r\n**/*.log\r\n!src/kept.log\r\n")
    for name in ("README.md", "requirements.txt", "src/app.py", "real/settings"):
        write(name, "old")
    (tmp_path / "link").symlink_to("real/settings")
    before = BuildFolder(tmp_path).fingerprint()
    write(edited, "new")

    assert (BuildFolder(tmp_path).fingerprint() != before) == is_stale


def test_the_built_in_images_need_no_buildkit():
    folders = images.shipped("worker").folder.parent.iterdir()

    assert {BuildFolder(folder).dockerfile.buildkit_feature() for folder in folders} == {None}


def test_a_pull_is_told_as_bytes_of_all_its_layers(monkeypatch):
    monkeypatch.setattr(progress, "_BYTES_EVERY", 0)
    updates = [
        {"status": "Pulling fs layer", "id": "a"},
        {"status": "Downloading", "id": "a", "progressDetail": {"current": 1024, "total": 4096}},
        {"status": "Downloading", "id": "b", "progressDetail": {"current": 1024, "total": 2048}},
        {"status": "Download complete", "id": "a"},
        {"errorDetail": {"message": "cut off"}},
    ]
    told = []
    with pytest.raises(Refused, match="cut off"):
        progress.Tracker("pulling x", told.append).follow(updates)

    assert told == ["pulling x", *(f"pulling x: {done} KiB of {total} KiB" for done, total in ((1, 4), (2, 6), (5, 6)))]


def test_a_broken_credential_helper_spoils_no_other_login(tmp_path, monkeypatch):
    scripts = {"good": """echo '{"Username": "me", "Secret": "made-up"}'""", "bad": "exit 1", "odd": "echo what"}
    for name, script in scripts.items():
        (tmp_path / f"docker-credential-{name}").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / f"docker-credential-{name}").chmod(0o755)
    helpers = {f"{name}.example.com": name for name in (*scripts, "gone")}
    (tmp_path / "config.json").write_text(json.dumps({"credHelpers": helpers}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    logins = Logins()

    assert list(logins.get_all_credentials()) == ["good.example.com"]
    assert [name for name in helpers.values() if f"credential-{name}" in logins.advice()] == ["bad", "odd", "gone"]
