"""What `outrider doctor --json` has printed."""

import json


class Findings:
    """`failures` has, by check, the text of each failure with its advice."""

    def __init__(self, result):
        self.all = [json.loads(line) for line in result.stdout.splitlines()]
        self.failures = {}
        for each in self.all:
            if each["result"] == "failed":
                assert each["advice"], each
                text = f"{each['message']}. {each['advice']}.\n"
                self.failures[each["check"]] = self.failures.get(each["check"], "") + text
        assert self.all and result.returncode == (1 if self.failures else 0), result.stderr
        print(self.failures)  # pytest shows it if the test fails.

    def having(self, result):
        return {each["check"] for each in self.all if each["result"] == result}

    def match(self, **faults):
        """Whether just those checks failed, each with those words."""
        return self.failures.keys() == faults.keys() and all(
            words in self.failures[check] for check, words in faults.items()
        )

    def expect(self, **faults):
        assert self.match(**faults), self.all
