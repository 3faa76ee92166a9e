"""The night's plan for the project `inflection`. Each card's body is the script that does its work, in any round."""

from typing import NamedTuple

_WORDS = """
apple basket candle door engine farm garden hammer island jacket kettle ladder market needle orange pencil river table
violin
""".split()  # noqa: SIM905
CHANGELOG = "CHANGES.md"


class Part(NamedTuple):
    kind: str  # independent, commented, chain, conflict, question or hopeless
    title: str
    script: str
    path: str  # The one file that its commit may change
    after: str | None = None


def _add_test(path, word, plural):
    code = f'import inflection\\n\\n\\ndef test_it():\\n    assert inflection.pluralize("{word}") == "{plural}"\\n'
    return f"printf '{code}' > {path}"


def _independent(word):
    path = f"test_{word}.py"
    return Part("independent", f"Test the plural of {word}", _add_test(path, word, f"{word}s"), path)


def _commented(word):
    """It renames its test only if it is given a comment on that line."""
    part = _independent(word)
    rename = f"""if grep -q '{part.path}:[4]' "$KANBAN_CONTEXT"; then sed -i s/test_it/test_{word}/ {part.path}; fi"""
    return part._replace(kind="commented", script=f"{part.script}\n{rename}")


def _chain():
    """Each step uses the one before, so it passes only on top of that."""
    path = "test_chain.py"
    for step in range(1, 6):
        before = f"step_{step - 1}()" if step > 1 else "0"
        code = f"def step_{step}(): return {before} + 1\\ndef test_{step}(): assert step_{step}() == {step}\\n"
        script = f"grep -qs 'def step_{step}' {path} || printf '{code}' >> {path}"
        yield Part(
            "chain", f"Add step {step} of the chain", script, path, f"Add step {step - 1} of the chain" * (step > 1)
        )


def _conflict(topic):
    line = f"- Say more about {topic}."
    script = f"""if git merge --quiet main; then grep -q '{line[2:]}' {CHANGELOG} || sed -i '1i {line}' {CHANGELOG}
else sed -i -E '/^(<{{7}} |={{7}}$|>{{7}} )/d' {CHANGELOG}; git commit --quiet --all --message Resolve; fi"""
    return Part("conflict", f"Note {topic} in the changelog", script, CHANGELOG)


_QUESTION = Part(
    "question",
    "Settle the plural of cow",
    f"""if grep -q 'Keep [k]ine' "$KANBAN_CONTEXT"; then {_add_test("test_cow.py", "cow", "kine")}
else kanban block 'Is it cows or kine?'; fi""",
    "test_cow.py",
)
_HOPELESS = Part("hopeless", "Make sheep countable", _add_test("test_sheep.py", "sheep", "sheeps"), "test_sheep.py")


def parts(count):
    """That many parts. All but eleven are independent, and one of those will be sent back with a line comment."""
    first, *words = _WORDS[: count - 11]
    special = [*_chain(), *map(_conflict, ("dashes", "ordinals", "titles", "tables")), _QUESTION, _HOPELESS]
    return [_commented(first), *map(_independent, words[::2]), *special, *map(_independent, words[1::2])]


def as_markdown(plan):
    sections = (
        f"## {part.title}\n\n{f'after: {part.after}' if part.after else ''}\n\n{part.script}\n\n" for part in plan
    )
    return "# Tonight\n\n" + "".join(sections)
