"""The real server, started for a test."""

import os
import subprocess
from contextlib import contextmanager

# A developer's own settings could point the server at real storage.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("TABLEDEX_")}


def run(*arguments):
    return subprocess.check_output([os.environ["TABLEDEX_BIN"], *arguments], text=True, env=ENVIRONMENT)


@contextmanager
def serve(folder, *flags):
    command = [os.environ["TABLEDEX_BIN"], "serve", "--listen", "127.0.0.1:0", "--data-dir", folder / "data", *flags]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=ENVIRONMENT) as process,
    ):
        try:
            announcement = process.stdout.readline()
            assert announcement.startswith("listening on "), (folder / "log").read_text()
            yield announcement.split()[-1]
        finally:
            process.kill()
