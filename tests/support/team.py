"""Scripts for several agents that call one provider at once."""

from tests.support.provider import call


def delegate(*prompts, **fields):
    """Each task is labelled with its prompt."""
    tasks = [{"label": each, "prompt": each} if isinstance(each, str) else each for each in prompts]
    return call("delegate", tasks=tasks, **fields)


class Cast:
    """Plays the script whose name the conversation's first message begins with, as far as that has come."""

    def __init__(self, provider, **scripts):
        self.scripts, self.requests = scripts, {name: [] for name in scripts}
        provider.always(self._step)

    def _step(self, body):
        first = next(message["content"] for message in body["messages"] if message["role"] == "user")
        name = max((name for name in self.scripts if first.startswith(name)), key=len)
        self.requests[name].append(body)
        step = self.scripts[name][sum(message["role"] == "assistant" for message in body["messages"])]
        return step(body) if callable(step) else step

    def results(self, name):
        return [message["content"] for message in self.requests[name][-1]["messages"] if message["role"] == "tool"]

    def tools(self, name):
        return [tool["function"]["name"] for tool in self.requests[name][-1]["tools"]]
