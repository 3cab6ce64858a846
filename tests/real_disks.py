"""Cuts the power under several writers, and fills a disk, on real file systems. It needs root.

Usage: real_disks.py SHEAF [CUTS]
"""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

CHATS = ["shared", "shared", "left", "right"]


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def mounted(at, *how):
    run("mount", *how, at)
    try:
        yield at / "data"
    finally:
        run("umount", at)


def make_image(path, size):
    run("truncate", "-s", size, path)
    run("mkfs.ext4", "-q", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=0", path)


class Writer:
    """A `sheaf append` that is fed commits of one to three messages until it ends."""

    def __init__(self, sheaf, data, chat, name):
        command = [sheaf, "--data", data, "--json", "append", chat]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen(command, bufsize=0, **pipes)
        self.chat, self.name, self.sent, self.printed = chat, name, [], b""
        self.threads = [threading.Thread(target=work) for work in (self.feed, self.listen)]
        for thread in self.threads:
            thread.start()

    def feed(self):
        choices = random.Random(self.name)
        with contextlib.suppress(BrokenPipeError):
            for number in itertools.count():
                size, text = choices.randint(1, 3), "x" * choices.randint(0, 1000)
                bodies = [{"commit": f"{self.name} {number}", "of": size, "text": text}] * size
                self.sent += bodies
                self.process.stdin.write(json.dumps(bodies).encode() + b"\n")
                time.sleep(0.002)

    def listen(self):
        self.printed = self.process.stdout.readall()

    def acknowledged(self):
        self.process.wait()
        for thread in self.threads:
            thread.join()
        seqs = [json.loads(line)["seq"] for line in self.printed.split(b"\n")[:-1]]
        return {(self.chat, seq): body for seq, body in zip(seqs, self.sent, strict=False)}


def create_chats(sheaf, data):
    for chat in set(CHATS):
        run(sheaf, "--data", data, "new", "--id", chat)


def verify(sheaf, data, acknowledged):
    stored = {}
    for chat in set(CHATS):
        messages = [
            json.loads(line) for line in run(sheaf, "--data", data, "--json", "show", chat).splitlines()
        ]
        assert [message["seq"] for message in messages] == list(range(1, len(messages) + 1)), "a gap"
        sizes = Counter((message["body"]["commit"], message["body"]["of"]) for message in messages)
        assert all(found == size for (_, size), found in sizes.items()), "half a commit"
        stored |= {(chat, message["seq"]): message["body"] for message in messages}
    assert all(stored.get(place) == body for place, body in acknowledged.items()), "a lost commit"
    run(sheaf, "--data", data, "check")


def cut_power(sheaf, scratch, cuts):
    """The copy of a mounted image holds what the disk had, and nothing of the page cache."""
    image, after, acknowledged, recoveries = scratch / "disk", scratch / "after", {}, 0
    loop = ["-o", "loop,commit=300", image]
    make_image(image, "256M")
    with mounted(scratch / "mount", *loop) as data:
        create_chats(sheaf, data)
    for cut in range(cuts):
        with mounted(scratch / "mount", *loop) as data:
            writers = [Writer(sheaf, data, chat, f"{cut}.{index}") for index, chat in enumerate(CHATS)]
            time.sleep(random.Random(cut).uniform(0.1, 1.5))
            for writer in writers:
                writer.process.send_signal(signal.SIGSTOP)
            for writer in writers:
                os.waitid(os.P_PID, writer.process.pid, os.WSTOPPED)
            run("cp", "--sparse=always", image, after)
            for writer in writers:
                writer.process.kill()
                acknowledged |= writer.acknowledged()
        after.replace(image)
        with mounted(scratch / "mount", *loop) as data:
            in_files = sum(log.read_bytes().count(b"\n") for log in data.rglob("messages.jsonl"))
            recoveries += in_files < len(acknowledged)
            verify(sheaf, data, acknowledged)
    assert recoveries, "no cut lost anything, so nothing was shown"
    print(
        f"{cuts} power cuts ({recoveries} left the plain files short): all {len(acknowledged)} messages kept"
    )


def cut_power_behind_a_link(sheaf, scratch):
    """A checkpoint of many files must flush the file system that they lie on, and not only the store's."""
    image, after, data, chats = (
        scratch / "linked",
        scratch / "after",
        scratch / "data",
        scratch / "chats.jsonl",
    )
    chats.write_text('{"messages": [{"role": "user", "content": "Hi"}]}\n' * 200)
    make_image(image, "64M")
    with mounted(scratch / "mount", "-o", "loop,commit=300", image) as elsewhere:
        elsewhere.mkdir()
        data.mkdir()
        (data / "default").symlink_to(elsewhere)
        run(sheaf, "--data", data, "import", chats)
        run("cp", "--sparse=always", image, after)
    with mounted(scratch / "mount", "-o", "loop", after):
        listed = run(sheaf, "--data", data, "--json", "ls", "--all").splitlines()
        assert [json.loads(line)["message_count"] for line in listed] == [1] * 200, "a lost commit"
    print("a power cut behind a link: all 200 chats kept")


def fill_disk(sheaf, scratch, name, *how):
    with mounted(scratch / "mount", *how) as data:
        ballast, acknowledged = data.with_name("ballast"), {}
        ballast.write_bytes(bytes(1 << 20))
        create_chats(sheaf, data)
        for attempt in ("first", "second"):
            before = len(acknowledged)
            for writer in [
                Writer(sheaf, data, chat, f"{attempt} {index}") for index, chat in enumerate(CHATS)
            ]:
                acknowledged |= writer.acknowledged()
                assert b"No space left" in writer.process.stderr.readall()
            assert len(acknowledged) > before, "nothing was written"
            verify(sheaf, data, acknowledged)
            ballast.unlink(missing_ok=True)
    print(f"a full {name}, twice: all {len(acknowledged)} messages kept")


def main(sheaf, cuts="50"):
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        (scratch / "mount").mkdir()
        fill_disk(sheaf, scratch, "tmpfs", "-t", "tmpfs", "-o", "size=6m", "tmpfs")
        make_image(scratch / "small", "12M")
        fill_disk(sheaf, scratch, "ext4", "-o", "loop", scratch / "small")
        cut_power_behind_a_link(sheaf, scratch)
        cut_power(sheaf, scratch, int(cuts))


if __name__ == "__main__":
    main(*sys.argv[1:])
