import json

HARD = "Design a lock-free queue for many producers and consumers, and prove it correct."


def notices(events):
    return " ".join(event["text"] for event in events.of("notice"))


def error(events):
    assert events.status == "failed"
    return events.one("run_finished")["error"]


def sent(server):
    return json.dumps(server.requests)
