"""Generates the protobuf modules and the dashboard whenever the package is built, so that neither is committed."""

import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Generate(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        runpy.run_path(str(Path(self.root, "proto", "generate.py")), run_name="__main__")
        # In a checkout, `make` builds the dashboard.
        if self.target_name == "wheel" and version != "editable":
            subprocess.run([sys.executable, Path(self.root, "scripts", "build_dashboard.py")], check=True)
            build_data["force_include"][str(Path(self.root, "contracts"))] = "terret/contracts"
