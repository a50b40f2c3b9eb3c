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
_HARMLESS = "".join(
    f"(?<!{word}[_-])" for word in ("eos", "bos", "pad", "unk", "sep", "cls", "mask", "sort", "label", "text", "per")
)
_SECRET = (
    r"(?:(?:passw(?:or)?d|passphrase|secret|credential)[\w.-]{0,40}|(?:api|access|auth|bearer)[_-]?(?:keys|tokens)"
    rf"|(?:{_HARMLESS}(?:token|(?<!mon)key)|auth|authorization|cookie|(?<!by)pass|(?<![a-z])(?:pwd?|pat|sig|signature))"
    r"(?:[_-]?(?:id|\d+))?)"
)
_VALUE = r"""(?:\\?"[^"]*"?|'[^']*'?|(?:\\.|[^\s"'&;])+)"""
_SECRET_FLAG = re.compile(rf"--?[\w.-]*?{_SECRET}|[\w.-]+[_.]{_SECRET}", re.I)
_SECRET_SETTING = re.compile(rf"^([+\w.-]*?{_SECRET}=).+", re.I | re.S)
# Short options that take a password only in these programs.
_BY_PROGRAM = (
    r"(?:login|sshpass)\s(?:[^;&|]{0,200}?\s)?-p\s*|(?:mysql\w*|mariadb)\s(?:[^;&|]{0,200}?\s)?(?-i:-p)"
    r"|redis-cli\s(?:[^;&|]{0,200}?\s)?-a\s+|wandb\s+login\s+(?:--\w+\s+)*"
)
_ENDS_BY_PROGRAM = re.compile(rf"(?:{_BY_PROGRAM})$")
_MORE_KEYS = re.compile(r"--api[_-]keys? \S+(?: \w[\w-]{5,})+$")
_WITHIN = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(://[^/\s:@]*:)(?!\d+(?:[/?]|$))\S+(?=@)",
        r"(://)[\w-]{20,}(?=@)",
        r"(\b(?:bearer|authorization: *(?:basic|token)) +)[\w.~+/=-]{4,}",
        r"""(\bcookie: *)[^"']+""",
        r"((?<![\w-])--api[_-]keys?\s+\S+\s+)(?:\w[\w-]{5,}(?:\s+|$))+",
        rf"""({_SECRET}\\?["']?(?: *= *| *: *(?!//)))(?!(?:bearer|basic|token) ){_VALUE}""",
        rf"((?<![\w-])--?[\w.-]{{0,60}}?{_SECRET}\s+)(?!--){_VALUE}",
        r"((?<![\w-])(?:-u ?|--user[ =])[^\s:]+:)(?!\d+(?:\s|$))\S+",
        rf"({_BY_PROGRAM})[^\s-]\S*",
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
        if before and len(before[-1]) < 100 and _SECRET_FLAG.fullmatch(before[-1]) and not text.startswith("--"):
            text = MASK
        elif before[-1:] in (["-u"], ["--user"]):
            text = re.sub(r"(?<=:)(?!\d+$).+", MASK, text)
        elif _continues_secret(" ".join(word[:100] for word in before) + " ", text):
            text = text[:2] * text.startswith("-") + MASK
        text = _SECRET_SETTING.sub(rf"\g<1>{MASK}", text)
        for pattern in _WITHIN:
            text = pattern.sub(rf"\g<1>{MASK}", text)
        result.append(text + "..." * (len(argument) > ARGUMENT_LIMIT))
    return result + ["..."] * (len(command) > ARGUMENTS_LIMIT)


def _continues_secret(before: str, text: str) -> bool:
    if text.startswith("-"):  # as in `mysql -pSECRET`
        return len(text) > 2 and text[1] != "-" and bool(_ENDS_BY_PROGRAM.search(before + text[:2]))
    return bool(_ENDS_BY_PROGRAM.search(before) or _MORE_KEYS.search(before + text))


def workload_name(command: Sequence[str]) -> str:
    """`train` for `python -u src/train.py`, the module for `python -m`, else the program."""
    words = masked(command)
    program = os.path.basename(words[0]) or "job"
    in_python = False
    for before, word in zip(["", *words], words, strict=False):
        in_python |= os.path.basename(before).startswith(("python", "torchrun", "accelerate"))
        if script := _SCRIPT.fullmatch(os.path.basename(word)):
            return script[1]
        if before == "-m" and in_python and not word.startswith("torch.distributed"):
            return word[:NAME_LIMIT]
        if _PROGRAM_TEXT.fullmatch(word) and (in_python or before.endswith("sh")):
            break
    return program[:NAME_LIMIT]


def checked_name(name: str, what: str) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > NAME_LIMIT:
        raise LoadprintError(f"a {what} name must be text of 1 to {NAME_LIMIT} characters")
    return name
