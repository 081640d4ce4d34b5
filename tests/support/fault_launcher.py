"""Runs the CLI, and pauses it at a chosen audit event (a spawn or file operation) until the test resumes it.

fault_launcher.py SETTINGS ARGUMENTS...
"""

import itertools
import json
import os
import resource
import runpy
import signal
import sys
from pathlib import Path

import sizetool  # before the audit hook and the limits: an editable install runs ninja on the first import

PAUSE_EVENTS = {"subprocess.Popen", "os.fork", "os.rename", "os.chmod", "mmap.__new__", "sqlite3.connect"}
SHORT_TIMEOUT_SECONDS = 5.0


def main(settings):
    point_counter = itertools.count()

    def should_pause():
        if not isinstance(point := settings["pause_point"], str):
            return next(point_counter) == point
        return point in Path(settings["stderr"]).read_text() and next(point_counter) == 0

    def handle_audit_event(event, arguments):
        is_pause_point = event in PAUSE_EVENTS or (event == "open" and arguments[1] == "x")
        if is_pause_point and "__pycache__" not in str(arguments[:1]):
            os.write(settings["socket_fd"], b"T" if event == "subprocess.Popen" else b".")
            if should_pause():
                os.write(settings["socket_fd"], b"!")
                os.read(settings["socket_fd"], 1)

    if settings["has_short_timeouts"]:
        from sizetool.process import process_group, runner

        process_group.DEFAULT_TIMEOUT = runner.MIN_TIMEOUT = runner.GRACE_PERIOD = SHORT_TIMEOUT_SECONDS
    if settings["max_file_size"] is not None:
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (settings["max_file_size"],) * 2)
    os.set_inheritable(settings["socket_fd"], False)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    sys.addaudithook(handle_audit_event)
    runpy.run_module(sizetool.__name__, run_name="__main__")


if __name__ == "__main__":
    main(json.loads(sys.argv.pop(1)))
