"""Go modules and Cargo packages. Their images keep downloads where a worker cannot write, so those move to $HOME."""

import re

from kanban_docker.lanes.detect.project import HOME, Choice, Project, Toolchain

_FIRST_EXACT_GO = 21  # Before it, go.mod's version was only advice, and is often years old.


def go(project: Project) -> Toolchain | None:
    if not project.first("go.mod"):
        return None
    minors = re.findall(r"^[ \t]*(?:go[ \t]+|toolchain[ \t]+go)1\.(\d{1,3})", project.text("go.mod"), re.MULTILINE)
    if (minor := max(map(int, minors), default=0)) >= _FIRST_EXACT_GO:
        image = Choice(f"golang:1.{minor}", f"go.mod asks for Go 1.{minor}")
    else:
        image = Choice("golang:1", "any current Go builds this go.mod")
    is_vendored = project.first("vendor/modules.txt")
    setup = None if is_vendored else Choice("go mod download", "go.mod lists its dependencies")
    return Toolchain("Go", image, setup, Choice("go test ./...", "it is a Go module"), {"GOPATH": f"{HOME}/go"})


def cargo(project: Project) -> Toolchain | None:
    if not project.first("Cargo.toml"):
        return None
    env, image = {"CARGO_HOME": f"{HOME}/.cargo"}, Choice("rust:1", "the project names no toolchain")
    setup = Choice("cargo fetch", "Cargo.toml lists its dependencies")
    if pin := project.nearest("rust-toolchain.toml", "rust-toolchain"):
        env["RUSTUP_HOME"] = f"{HOME}/.rustup"
        setup = setup._replace(value=f"rustup toolchain install --no-self-update && {setup.value}")
        image = Choice("rust:1", f"its rustup installs what {pin} names, during setup")
    command = "cargo test --offline" + (" --workspace" if "workspace" in project.table("Cargo.toml") else "")
    files = [pin.rpartition("/")[2]] if pin else []
    return Toolchain("Rust", image, setup, Choice(command, "it is a Cargo package"), env, files=files)
