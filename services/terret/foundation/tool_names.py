"""Which of Terret's tools the names in a skill or a named agent stand for."""

from collections.abc import Iterable, Sequence

EDIT_TOOLS = ("write_file", "edit_file")
# These touch only the conversation, or its team's.
ALWAYS = (
    "hand_off",
    "todo",
    "ask_user",
    "read_output",
    "load_skill",
    "search_skills",
    "search_mcp_tools",
    "scratchpad",
    *("team", "send_message", "ask_agent", "share"),
)
BACKGROUND = ("background_output", "background_list", "background_stop")
GIT = ("git_status", "git_diff", "git_log", "git_blame")
# The names that such files use, in lower case. Any other stands for Terret's tool of that name, if there is one.
MEANS = {
    "read": ("read_file", "list_files"),
    "glob": ("glob", "list_files"),
    "ls": ("list_files",),
    "write": ("write_file",),
    "webfetch": ("fetch_page", "read_source"),
    "websearch": ("search_web", "search_papers", "read_source"),
    **dict.fromkeys(("edit", "multiedit", "notebookedit"), EDIT_TOOLS),
    **dict.fromkeys(("task", "agent"), ("delegate",)),
    **dict.fromkeys(("bash", "shell"), ("shell", *BACKGROUND, *GIT)),
}


def covers(entries: Iterable[str], tool: str) -> bool:
    """Some entry names the tool, with or without a pattern in brackets."""
    names = (entry.partition("(")[0].strip().lower() for entry in entries)
    return any(name == "*" or tool in MEANS.get(name, (name,)) for name in names)


def limiter(names: Sequence[str]) -> str:
    """Whose allowed-tools these are. No skill's name has a slash."""
    return f"the {'command' if any(name.startswith('/') for name in names) else 'skill'} {' with '.join(names)}"
