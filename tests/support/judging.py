"""A stand-in for the grounding gate's judge."""

import json


def items(body):
    """What one request asks the judge about, by number."""
    return json.loads(body["messages"][-1]["content"])["items"]


def judge(**verdicts):
    """A step of a script. A claim with one of these words gets that verdict, and any other is supported."""

    def verdict(claim):
        return next((said for word, said in verdicts.items() if word in claim), "supported")

    return lambda body: json.dumps({number: verdict(item["claim"]) for number, item in items(body).items()})
