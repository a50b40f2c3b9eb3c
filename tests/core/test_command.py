import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadprint.core.command import ARGUMENT_LIMIT, masked, workload_name

LEAKS = [
    "--api-key {}", "--api-key={}", "--hf_token {}", "--apiKey {}", "-password {}", "--auth-token={}", "TOKEN={}",
    "env AWS_SECRET_ACCESS_KEY={} PGPASSWORD={} python", "wandb.api_key={}", "+db.pass={}",
    "postgres://me:{}@db/x", "--url=https://me:p@{}@host/x", "'https://host/x?a=1&access_token={}&b=2'",
    "'https://blob/x?sv=1&sig={}'", "-H 'Authorization: Bearer {}'", "-H 'X-Api-Key: {}'", "curl -u me:{} host",
    "--config '{{\"api_key\": \"{}\", \"lr\": 1}}'", "--password 'two {}'", "--password='two {}'",
    "docker login -u me -p {}", "wandb login {}", "hf_{}abcdefghijklmnopqrstuvwxyzabcd", "--secret -{}",
    "wandb login --relogin {}", "mysql -u me -p{}", "redis-cli -h db -a {}", "curl -ume:{}", "--dbpass {}", "PGPASS={}",
    "--api-keys {}", "--access-tokens {}", "--api-key first {}", "-H 'Cookie: a=x; b={}'", "postgresql://u:a/{}@h",
    "-H 'Authorization: Basic {}'",
]  # fmt: skip


@pytest.mark.parametrize("template", LEAKS)
@given(secret=st.text("ABCxyz0189", min_size=8, max_size=20).map("Zq".__add__))
def test_secrets_are_masked_as_arguments_and_inside_shell_text(template, secret):
    line = "tool " + template.format(secret, secret)
    for command in (shlex.split(line), ["sh", "-c", line]):
        assert secret not in " ".join(masked(command)) + workload_name(command)


def test_ordinary_arguments_stay():
    line = "python -u a.py --max-tokens 512 --tokenizer gpt2 --bypass 1 --no-auth --lr 3 http://host:80/a@b -p 22 key 5"
    line += " --eos_token x --sort-key loss --monkey 3 explain basic algebra"
    assert masked(["sh", "-c", line])[2] == line
    assert masked(line.split()) == line.split()


def test_huge_command_lines_are_cut():
    result = masked(["key" * 50_000] * 3 + ["x"] * 50_000)
    assert len(result) == 1001 and len(result[0]) == ARGUMENT_LIMIT + 3


@pytest.mark.parametrize(
    ("line", "name"),
    [("python -u src/train.py --config a.py", "train"), ("python3 -m pkg.serve", "pkg.serve"), ("./lmp -in x", "lmp"),
     ("python -m torch.distributed.run --nproc 8 fit.py", "fit"), ("sh -c 'python a.py'", "sh"),
     ("srun -c 4 python train.py", "train"), ("torchrun -m pkg.train", "pkg.train"), ("uv run python -m a.b", "a.b")],
)  # fmt: skip
def test_workload_names(line, name):
    assert workload_name(shlex.split(line)) == name
