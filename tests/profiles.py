"""Reads what --profile and --trace write."""

import json
import re
from collections import Counter

FRAGMENT = re.compile(r'^<script type="application/json">(.*)</script>$', re.M)
WORKLOAD = "profile/workload.c"


class Profile:
    """The files of one job, in a folder."""

    def __init__(self, folder):
        self.page, self.trace = folder / "report.html", folder / "trace.json"
        self.options = ("--profile", self.page, "--trace", self.trace)

    def fragments(self, kind):
        return [each for each in map(json.loads, FRAGMENT.findall(self.page.read_text())) if each["kind"] == kind]

    def ranks(self):
        order = [launch["id"] for launch in self.fragments("launch")]
        return sorted(self.fragments("rank"), key=lambda fragment: (order.index(fragment["launch"]), fragment["rank"]))

    def names(self):
        """The call and the place of each site."""
        return {key: tuple(parts[:2]) for rank in self.ranks() for key, parts in rank["names"]}

    def calls(self, rank):
        counts, names = Counter(), self.names()
        for key, calls, *_ in rank["sites"]:
            counts[names[key][0]] += calls
        return counts

    def events(self, name=None, phase="X"):
        events = json.loads(self.trace.read_text())
        return [event for event in events if event["ph"] == phase and name in (None, event["name"])]


def sent(rank):
    """Messages and bytes, by receiver."""
    return {to: (messages, volume) for to, messages, volume, *_ in rank["partners"] if messages}
