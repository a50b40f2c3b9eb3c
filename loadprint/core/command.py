"""Command lines: masking their secrets, and naming a workload after one."""

import os
import re
from collections.abc import Sequence

from loadprint.core.errors import LoadprintError

MASK = "***"
NAME_LIMIT = 200
ARGUMENT_LIMIT = 4096
ARGUMENTS_LIMIT = 1000

# `--max-tokens` and `--tokenizer` are no secrets; `--hf-token`, `PGPASSWORD` and `secret_key_2` are.
_SECRET = (
    r"(?:(?:passw(?:or)?d|passphrase|secret|credential)[\w.-]{0,40}"
    r"|(?:token|key|auth|authorization|cookie|(?<![a-z])(?:pass|pwd?|pat|sig|signature))(?:[_-]?(?:id|\d+))?)"
)
_VALUE = r"""(?:\\?"[^"]*"?|'[^']*'?|(?:\\.|[^\s"'&;])+)"""
_SECRET_FLAG = re.compile(rf"--?[\w.-]*?{_SECRET}|[\w.-]+[_.]{_SECRET}", re.I)
_SECRET_SETTING = re.compile(rf"^([+\w.-]*?{_SECRET}=).+", re.I | re.S)
_WITHIN = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(://[^/\s:@]*:)[^\s/]+(?=@)",
        r"(://)[\w-]{20,}(?=@)",
        r"(\b(?:bearer|basic|authorization: *token) +)[\w.~+/=-]{4,}",
        rf"""({_SECRET}\\?["']?(?: *= *| *: *(?!//)))(?!(?:bearer|basic|token) ){_VALUE}""",
        rf"((?<![\w-])--?[\w.-]{{0,60}}?{_SECRET}\s+)(?!--){_VALUE}",
        r"((?<![\w-])(?:-u|--user)[ =][^\s:]+:)(?!\d+(?:\s|$))\S+",
        r"((?:login|sshpass)\s(?:[^;&|]{0,200}?\s)?-p\s+|wandb\s+login\s+)[^\s-]\S*",
        r"()\b(?:hf_[a-z0-9]{30,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|(?:sk|glpat|xox[abp])-[\w-]{20,})",
    )
]
_SCRIPT = re.compile(r"([\w.+-]+)\.(?:py|sh|ipynb|jl|R|js|pl|lua)")
_PROGRAM_TEXT = re.compile(r"-\w*c")


def masked(command: Sequence[str]) -> list[str]:
    """The command as it may be stored: secrets masked, and cut at the limits above."""
    result = []
    for position, argument in enumerate(command[:ARGUMENTS_LIMIT]):
        before = list(command[max(0, position - 8) : position])
        text = argument[:ARGUMENT_LIMIT]
        if before and _introduces_secret(before) and not text.startswith("--"):
            text = MASK
        elif before[-1:] in (["-u"], ["--user"]):
            text = re.sub(r"(?<=:)(?!\d+$).+", MASK, text)
        text = _SECRET_SETTING.sub(rf"\g<1>{MASK}", text)
        for pattern in _WITHIN:
            text = pattern.sub(rf"\g<1>{MASK}", text)
        result.append(text + "..." * (len(argument) > ARGUMENT_LIMIT))
    return result + ["..."] * (len(command) > ARGUMENTS_LIMIT)


def _introduces_secret(before: list[str]) -> bool:
    if before[-1] == "-p":
        return "login" in before or "sshpass" in before
    return before[-2:] == ["wandb", "login"] or (len(before[-1]) < 100 and bool(_SECRET_FLAG.fullmatch(before[-1])))


def workload_name(command: Sequence[str]) -> str:
    """`train` for `python -u src/train.py`, the module for `python -m`, else the program."""
    words = masked(command)
    program = os.path.basename(words[0]) or "job"
    for before, word in zip(["", *words], words, strict=False):
        if script := _SCRIPT.fullmatch(os.path.basename(word)):
            return script[1]
        if before == "-m" and program.startswith("python") and not word.startswith("torch.distributed"):
            return word[:NAME_LIMIT]
        if _PROGRAM_TEXT.fullmatch(word):
            break
    return program[:NAME_LIMIT]


def checked_name(name: str, what: str) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > NAME_LIMIT:
        raise LoadprintError(f"a {what} name must be text of 1 to {NAME_LIMIT} characters")
    return name
