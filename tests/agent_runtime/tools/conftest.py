from tests.agent_runtime.tools.support import agent, home, no_sandbox, sandboxed, tool_programs

__all__ = ["agent", "home", "no_sandbox", "sandboxed", "tool_programs"]
