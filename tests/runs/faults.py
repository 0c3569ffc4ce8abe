"""Faults for child processes to suffer. They are functions of a module so that they pickle."""

import os
import signal

from pymongo import monitoring

WRITES = {"insert", "update", "delete", "findAndModify", "createIndexes", "dropIndexes"}


class KillAfterWrites(monitoring.CommandListener):
    """Kills this process outright when the database has answered so many of its writes."""

    def __init__(self):
        self.left, self.counted = float("inf"), set()

    def started(self, event):
        if event.command_name in WRITES and event.command[event.command_name] != "fixy_claims":
            self.counted.add(event.request_id)

    def succeeded(self, event):
        self.left -= event.request_id in self.counted
        if self.left <= 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def failed(self, event):
        pass


def act_until_killed(name, writes, action, options):
    monitoring.register(killer := KillAfterWrites())
    import fiftyone as fo

    dataset = fo.load_dataset(name)
    killer.left = writes
    action(dataset, **options)
