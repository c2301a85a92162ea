"""Keeps tokens, keys and passwords out of all that is printed or stored.

A secret is known by its name or by its shape. One that an argument or a variable has held is remembered, and is then
hidden in any text, such as the output of a worker that failed.
"""

import functools
import os
import re
import shlex
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

HIDDEN = "***"
_ALWAYS_SECRET = re.compile(
    r"(^|_)(password|passwd|passphrase|pwd|secret|secrets|apikey|authtoken|credentials?|authorization)$|pgpassword"
    r"|(^|_)(db|smtp|mysql|redis|admin|user|proxy)_pass$"
    r"|(^|_)(api|access|secret|private|auth|licen[cs]e|wandb|hub|hf|github|gh|bearer|session)_(key|token)$"
)
_SECRET_IF_LONG = re.compile(r"(^|_)(token|auth|pat|sig|signature|webhook)$")
_OF_A_TOKENIZER = re.compile(r"(^|_)(bos|eos|pad|unk|sep|cls|mask|start|stop|end|special|placeholder|image)_token$")
_NO_SECRET = re.compile(r"(?is).{0,3}|true|false|none|null|\*\*\*|<secret:\w+>|\.{0,2}/[\w./-]*[._-][\w./-]*|~/.*")
_SHAPES = re.compile(
    r"://[^\s/:@]*:(?P<URL_PASSWORD>[^\s/]+)@"
    r"|://(?P<URL_TOKEN>[\w-]{16,})@"
    r"|(?:hooks\.slack\.com/services|/api/webhooks)/(?P<WEBHOOK>[\w/-]{16,})"
    r"|(?i:\bbearer|authorization\W+basic) +(?P<AUTHORIZATION>[\w.+/=~-]{12,})"
    r"|(?<![A-Za-z0-9])(?P<TOKEN>(?:hf|gh[opsur])_[A-Za-z0-9]{20,}|(?:github_pat_|glpat-|wandb_v1_|xox[a-z]-)[\w-]{16,}"
    r"|sk-(?=[\w-]*\d)[\w-]{24,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"
    r"|(?P<PRIVATE_KEY>-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z))"
)
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?=(?P<name>[\w.-]+)['"]?\]? ?[=:] ?(?:(['"])(?P<quoted>.*?)\2|(?P<bare>[^\s'",;&()\[\]{}]+)))"""
)
_PLACEHOLDER = re.compile(r"<secret:(\w+)>")
_SHORTEST_OF_THE_ENVIRONMENT, _SHORTEST_INSIDE_A_WORD = 8, 12

_remembered: set[str] = set()
_variables: dict[str, str] = {}
"""The name that each secret has been given in a command."""


def is_secret(name: str, value: str) -> bool:
    """`key` and `token` have other meanings too, so under such a name only a value that could be random counts."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower().strip("_")
    if _NO_SECRET.fullmatch(value) or name == "PWD" or words.startswith(("use_", "no_")):
        return False
    if _ALWAYS_SECRET.search(words):
        return True
    if _SECRET_IF_LONG.search(words) and not _OF_A_TOKENIZER.search(words):
        return bool(re.fullmatch(r"(?![\d.]+$)[^\s<>\[\]]{8,}", value))
    return words.rpartition("_")[2] == "key" and bool(re.search(r"(?=[a-zA-Z+/]*\d)[a-zA-Z\d+/]{12,}", value))


def hide(text: str) -> str:
    """Returns any text without the secrets that are remembered, are in the environment, or can be recognised."""
    known = {each for each in (*_remembered, *_of_the_environment()) if not _NO_SECRET.fullmatch(each)}
    forms = {form for each in known for form in (each, repr(each)[1:-1], urllib.parse.quote(each, safe=""))}
    for form in sorted((each for each in forms if each in text), key=len, reverse=True):
        is_short = len(form) < _SHORTEST_INSIDE_A_WORD
        text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])" if is_short else re.escape(form), HIDDEN, text)
    return _replaced(text, _recognised(text), with_names=False)


def hidden(value: Any, name: str = "") -> Any:
    """Returns a value of a suite without its secrets, and remembers them. The result is the same on any machine."""
    if isinstance(value, dict):
        return {key: hidden_arguments(each) if key == "argv" else hidden(each, str(key)) for key, each in value.items()}
    if isinstance(value, list):
        return [hidden(each, name) for each in value]
    return _hidden_text(name, str(value)) if isinstance(value, str) else value


def hidden_arguments(words: Any, *, with_names: bool = False) -> Any:
    """Returns arguments without their secrets, and remembers those. `with_names` leaves what `for_a_shell` needs."""
    if not isinstance(words, list | tuple):
        typed = str(words).split()
        return words if (found := hidden_arguments(typed)) == typed else " ".join(found)
    found, flag = [], ""
    for word in words:
        lead = "--arg=" * str(word).startswith("--arg=")
        own = str(word).removeprefix(lead)
        spans = _in_an_argument("" if own.startswith("--") else flag, own)
        found.append(lead + _replaced(own, spans, with_names=with_names) if spans else word)
        flag = own if own.startswith("-") and "=" not in own else ""
    return tuple(found) if isinstance(words, tuple) else found


def for_a_shell(words: Iterable[str]) -> str:
    """Returns a command in which each secret is read from a variable."""
    parts = [_PLACEHOLDER.split(word) for word in words]
    return " ".join(
        "".join(f'"${{{part}}}"' if index % 2 else part and shlex.quote(part) for index, part in enumerate(word))
        or "''"
        for word in parts
    )


@functools.cache
def _hidden_text(name: str, text: str) -> str:
    spans = [(0, len(text), name)] if is_secret(name, text) else list(_recognised(text))
    _remembered.update(text[start:end] for start, end, _ in spans)
    return _replaced(text, spans, with_names=False)


def _in_an_argument(flag: str, word: str) -> list[tuple[int, int, str]]:
    """The value follows its flag, or an equals sign, as in `--set logger.token=...`."""
    named = [(0, flag), *((each.end(), each[1]) for each in re.finditer(r"(?:^|(?<==))([+\w.-]+)=", word))]
    spans = [(start, len(word), name) for start, name in named if is_secret(name, word[start:])]
    spans += [
        (word.index(value), word.index(value) + len(value), "") for value in _of_the_environment() if value in word
    ]
    spans += _recognised(word)
    _remembered.update(word[start:end] for start, end, _ in spans)
    return spans


def _recognised(text: str) -> Iterator[tuple[int, int, str]]:
    """Yields the start, the end and the name of each secret. In code, a bare value without a digit is a variable."""
    for found in _SHAPES.finditer(text):
        if not _NO_SECRET.fullmatch(found[name := str(found.lastgroup)]) or name == "URL_PASSWORD":
            yield *found.span(name), name
    for found in _ASSIGNMENT.finditer(text):
        part = "bare" if found["bare"] else "quoted"
        is_a_value = part == "quoted" or re.search(r"\d", found[part]) or text.endswith(("?", "&"), 0, found.start())
        if is_a_value and is_secret(found["name"], found[part]):
            yield *found.span(part), found["name"]


def _replaced(text: str, spans: Iterable[tuple[int, int, str]], *, with_names: bool) -> str:
    result, done = "", 0
    for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done and not _PLACEHOLDER.fullmatch(text[start:end]):
            result += text[done:start] + (f"<secret:{_variable(text[start:end], name)}>" if with_names else HIDDEN)
            done = end
        elif start < done:
            done = max(done, end)
    return result + text[done:]


def _variable(value: str, name: str) -> str:
    """Names the variable that holds the secret now. Otherwise the name comes from its flag, and is its own."""
    if holders := sorted(each for each, held in os.environ.items() if held == value and each.isidentifier()):
        return holders[0]
    if value not in _variables:
        stem = re.sub(r"^\d+|\W+", "_", name, flags=re.ASCII).strip("_").upper() or "SECRET"
        free = (each for each in (stem, f"{stem}_{len(_variables) + 1}") if each not in _variables.values())
        _variables[value] = next(free)
    return _variables[value]


def _of_the_environment() -> Sequence[str]:
    return _secrets_in(tuple(os.environ.items()))


@functools.lru_cache(maxsize=1)
def _secrets_in(environment: tuple[tuple[str, str], ...]) -> Sequence[str]:
    found = [value for name, value in environment if is_secret(name, value)]
    found += (value[start:end] for _, value in environment for start, end, _ in _recognised(value))
    return [each for each in found if len(each) >= _SHORTEST_OF_THE_ENVIRONMENT]
