"""Gives each peer an environment of its own, in Terret's cache."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from terret.foundation import paths

LANGGRAPH = ["langgraph==1.3.6", "langgraph-checkpoint-postgres==3.3.0", "langchain-openai==1.8.11"]
LANGGRAPH += ["psycopg[binary]==3.3.11", "uvloop==0.24.0"]
LITELLM = ["litellm[proxy]==1.108.22"]
# No telemetry, no download of prices, and none of the user's keys.
QUIET = {
    "PATH": os.environ["PATH"],
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
}


def programs(packages):
    """The `bin` folder of an environment that has these packages."""
    folder = paths.cache() / "peers" / hashlib.sha256(repr((packages, sys.version)).encode()).hexdigest()[:12]
    if not (folder / "installed").exists():
        uv = Path(sys.executable).with_name("uv")
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run(
            [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder, *packages], check=True
        )
        (folder / "installed").touch()
    return folder / "bin"
