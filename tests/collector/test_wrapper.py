"""The job must not be able to tell that it is wrapped, and nothing that befalls us may touch it."""

import os
import shlex
import signal
import subprocess
import time
from subprocess import PIPE

import pexpect
import psutil
import pytest

from tests.support import LOADPRINT, eventually, loadprint, profiles, program, python, unavailable

RUN = [*LOADPRINT, "run", "--"]
# Reports each signal as it comes. Two that arrive close together are still seen as two.
LISTENER = """
import os, signal, sys
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", os.getpid(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
    print("got", int(number), flush=True)
"""


def recorder_of(wrapper):
    def find():
        return [p for p in psutil.Process(wrapper.pid).children() if "recorder import" in " ".join(p.cmdline())]

    return eventually(find)[0]


def test_arguments_and_streams_pass_through():
    words = ["a b", "", "--name", "--", "--store", "é\n", os.fsdecode(b"\xff"), "$HOME"]
    code = "import sys; print(ascii(sys.argv[1:]), flush=True); sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.exit('bad')"
    done = subprocess.run([*RUN, *python(code), *words], input=b"\x00\xff", capture_output=True)
    assert (done.returncode, done.stdout) == (1, ascii(words).encode() + b"\n\x00\xff")
    assert done.stderr.startswith(b"bad\n") and b"failed (exit 1)" in done.stderr


@pytest.mark.parametrize("before", ["", "trap '' HUP INT CHLD;", "exec <&- 7>/dev/null;"])
def test_the_job_inherits_what_it_would_have(before):
    probe = "grep -E '^(Sig(Blk|Ign)|Umask)' /proc/self/status; ls /proc/self/fd; env | grep -v LOADPRINT_MARKS | sort"
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LOADPRINT_STORE")}

    def seen(prefix):
        script = f"{before} exec {shlex.join([*prefix, 'bash', '-c', probe])}"
        return subprocess.run([program("bash"), "-c", script], capture_output=True, env=environment).stdout

    assert seen(RUN) == seen([]) != b""
    assert profiles()[0]["status"] == "ok"


@pytest.mark.parametrize(
    ("script", "returncode", "status", "exit_code"),
    [("exit 0", 0, "ok", 0), ("exit 3", 3, "failed", 3), ("kill -SEGV $$", -11, "failed", 139),
     ("kill -KILL $$", -9, "failed", 137), ("kill -TERM $$", -15, "interrupted", 143)],
)  # fmt: skip
def test_it_ends_as_the_job_did(script, returncode, status, exit_code):
    assert loadprint("run", "sh", "-c", "ulimit -c 0; " + script).returncode == returncode
    assert [(p["status"], p["exit_code"]) for p in profiles()] == [(status, exit_code)]


def test_a_command_that_cannot_start_fails_as_in_a_shell(tmp_path):
    script = tmp_path / "plain"
    script.write_text('echo "no #! line: $1"')
    for command, code in ((["no-such-program"], 127), ([script], 126), ([""], 127)):
        done = loadprint("run", "--", *command)
        assert (done.returncode, done.stderr.count("\n")) == (code, 1)
    assert profiles() == []
    script.chmod(0o755)
    assert loadprint("run", "--", script, "a b").stdout == "no #! line: a b\n"


@pytest.mark.parametrize("target", ["wrapper", "group", "every process", "job"])
def test_each_signal_arrives_once(start, target):
    wrapper = start([*RUN, *python(LISTENER)], stdout=PIPE, text=True, start_new_session=True)
    job = int(wrapper.stdout.readline().split()[1])
    eventually(profiles)
    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGUSR1, signal.SIGINT, signal.SIGHUP):
        everybody = [wrapper.pid, *(child.pid for child in psutil.Process(wrapper.pid).children())]
        for pid in {"wrapper": [wrapper.pid], "group": [-wrapper.pid], "job": [job]}.get(target, everybody):
            os.kill(pid, number)
        assert wrapper.stdout.readline() == f"got {number}\n"
        time.sleep(0.2)  # time for a second copy to arrive
    wrapper.send_signal(signal.SIGUSR2)
    assert (wrapper.stdout.read(), wrapper.wait()) == ("", 0)
    assert profiles()[0]["status"] == "ok"


@pytest.fixture
def terminal():
    shell = pexpect.spawn(program("bash"), ["--norc"], env=os.environ | {"PS1": "prompt> "}, encoding="utf-8")
    shell.expect("prompt> ")
    yield shell
    shell.close(force=True)


def test_the_terminal_and_job_control_are_the_jobs(terminal, tmp_path):
    (script := tmp_path / "ask.py").write_text("import os\nwhile True: print('said', input(f'tty={os.isatty(1)}? '))")
    terminal.sendline(shlex.join([*RUN, *python("")[:1], str(script)]))
    terminal.expect("tty=True")
    terminal.sendcontrol("z")
    terminal.expect("Stopped")
    terminal.sendline("fg")
    terminal.expect("ask.py")
    terminal.sendline("hello")
    terminal.expect("said hello")
    terminal.sendintr()
    terminal.expect("KeyboardInterrupt")
    terminal.expect("interrupted")
    terminal.sendline("echo status=$?")
    terminal.expect("status=130")


def test_a_job_that_stops_itself_gives_the_terminal_back(terminal):
    terminal.sendline(shlex.join([*RUN, "sh", "-c", "kill -STOP $$; echo re''sumed"]))
    terminal.expect("Stopped", timeout=10)
    terminal.sendline("fg")
    terminal.expect("resumed")
    terminal.expect("Bottleneck")


def test_ctrl_c_reaches_a_job_that_left_the_process_group(terminal):
    terminal.sendline(shlex.join([*RUN, program("timeout"), "100", "sh", "-c", "echo be''gun; sleep 100"]))
    terminal.expect("begun")
    terminal.sendintr()
    terminal.expect("interrupted", timeout=10)


def test_closing_a_pipe_is_seen_at_its_other_end(start):
    wrapper = start([*RUN, "sh", "-c", "exec >&-; read line"], stdin=PIPE, stdout=PIPE)
    assert wrapper.stdout.read() == b"" and wrapper.poll() is None


def test_a_closed_standard_error_does_not_change_the_status(start):
    wrapper = start([*RUN, "sh", "-c", "sleep 0.3; exit 5"], stderr=PIPE)
    wrapper.stderr.close()
    assert wrapper.wait() == 5


def test_a_daemon_left_behind_is_not_waited_for():
    done = loadprint("run", "--", "sh", "-c", "sleep 60 >/dev/null 2>&1 & echo $!", timeout=30)
    os.kill(int(done.stdout), signal.SIGKILL)
    assert profiles()[0]["status"] == "ok"


def test_the_users_modules_do_not_shadow_the_recorders(tmp_path):
    (tmp_path / "psutil.py").write_text("raise SystemExit")
    loadprint("run", "true", cwd=tmp_path)
    assert profiles()[0]["status"] == "ok"


@pytest.mark.parametrize("victim", ["wrapper", "recorder", "both"])
def test_killing_us_leaves_the_job_and_a_readable_run(start, victim):
    wrapper = start([*RUN, "sh", "-c", "read line; echo survived"], stdin=PIPE, stdout=PIPE)
    recorder = recorder_of(wrapper)
    eventually(lambda: [p for p in profiles() if p["runtime_seconds"] > 0.5 and p["status"] == "running"])
    for process in {"wrapper": [wrapper], "recorder": [recorder], "both": [recorder, wrapper]}[victim]:
        process.kill()
    [profile] = eventually(lambda: [p for p in profiles() if p["status"] == "interrupted"])
    assert profile["runtime_seconds"] > 0.5 and profile["peak_memory_bytes"] > 0 and profile["exit_code"] is None
    assert wrapper.communicate(b"\n")[0] == b"survived\n"
    assert wrapper.returncode == (0 if victim == "recorder" else -9)


def test_a_frozen_recorder_does_not_hold_up_the_exit(start):
    wrapper = start([*RUN, "sh", "-c", "read line; exit 6"], stdin=PIPE, stderr=PIPE)
    recorder = recorder_of(wrapper)
    eventually(profiles)
    recorder.suspend()
    try:
        assert b"has not finished" in wrapper.communicate(b"\n", timeout=30)[1]
    finally:
        recorder.resume()
    assert wrapper.returncode == 6
    eventually(lambda: profiles()[0]["exit_code"] == 6)


def test_an_unusable_store_does_not_stop_the_job(store):
    store.write_text("a file")
    done = loadprint("run", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "unrecorded" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("full_from_the_start", [False, True])
def test_a_full_disk_does_not_stop_the_job(store, full_from_the_start):
    store.mkdir()
    namespace = [program("unshare"), "--user", "--map-root-user", "--mount"]
    mount = f"mount -t tmpfs -o size=256k none {store}"
    if subprocess.run([*namespace, "sh", "-c", mount], capture_output=True).returncode:
        unavailable("needs mount namespaces")
    fill = f"cat /dev/zero > {store}/filler 2>/dev/null"
    job = shlex.join([*LOADPRINT, "run", "--interval=0.1", "sh", "-c", f"sleep 1; {fill}; sleep 6; exit 7"])
    script = f"{mount}; {fill if full_from_the_start else ':'}; {job}; echo $?; {shlex.join(LOADPRINT)} list"
    done = subprocess.run([*namespace, "sh", "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("7\n") and "No space left" in done.stderr
    assert ("failed" in done.stdout) != full_from_the_start
