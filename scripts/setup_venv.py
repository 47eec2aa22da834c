"""Brings .venv up to date with the lock file, and terret.v1 with proto/. It uses only the standard library."""

import fcntl
import hashlib
import re
import shlex
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
LOCK = ROOT / "requirements.lock"
GENERATED = ROOT / "services" / "terret" / "v1"
NEVER_IMPORTED = (
    *("anthropic", "google/genai", "openai", "mypyc?", "pip", "pkg_resources", "setuptools", "_pytest", "hypothesis"),
    *("docker", "graphql", "playwright", "schemathesis", "testcontainers"),
    *("numpy/(.*/)?tests", "onnxruntime/(quantization|tools|transformers)"),
)


def run(*argv: str | Path, cwd: str | Path = ROOT) -> None:
    subprocess.run(argv, cwd=cwd, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def works(*argv: str | Path, cwd: str | Path = ROOT) -> bool:
    try:
        return subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    except OSError:
        return False


def when_changed(stamp: Path, inputs: Iterable[Path], step: Callable[[], None]) -> None:
    """Compares contents, since git does not keep file times."""
    digest = hashlib.sha256(repr([(path, path.read_bytes()) for path in sorted(inputs)]).encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        stamp.unlink(missing_ok=True)
        step()
        stamp.write_text(digest)


def venv_is_usable() -> bool:
    """It is not after its Python was removed or upgraded, or the checkout was moved."""
    activate = VENV / "bin" / "activate"
    made_here = activate.exists() and any(path in activate.read_text() for path in (str(VENV), shlex.quote(str(VENV))))
    return made_here and works(PYTHON, "-c", "import pip, sys; sys.exit(sys.version_info < (3, 11))")


def create_venv() -> None:
    print(f"Creating {VENV}", file=sys.stderr)
    venv.create(VENV, clear=True, symlinks=True)
    if works(PYTHON, "-m", "ensurepip", "--default-pip"):
        return
    with tempfile.TemporaryDirectory() as work:
        wheel = system_pip_wheel(Path(work))
        if not (wheel and works(PYTHON, wheel / "pip", "install", "--no-index", wheel)):
            sys.exit(f"This Python has no pip. Install it, as with: apt install python3.{sys.version_info.minor}-venv")


def system_pip_wheel(work: Path) -> Path | None:
    """Debian and Ubuntu leave pip out of Python. Their package of it can be unpacked without root."""
    if wheels := sorted(Path("/usr/share/python-wheels").glob("pip-*.whl")):
        return wheels[-1]
    apt = ["apt-get", "-oDebug::NoLocking=1"]
    if not works(*apt, "download", "python3-pip-whl", cwd=work):
        (work / "lists" / "partial").mkdir(parents=True)
        apt += [f"-oDir::State::Lists={work / 'lists'}", f"-oDir::Cache={work}"]
        if not (works(*apt, "update") and works(*apt, "download", "python3-pip-whl", cwd=work)):
            return None
    run("dpkg-deb", "--extract", *work.glob("*.deb"), work)
    return next(work.glob("usr/share/python-wheels/pip-*.whl"), None)


def install() -> None:
    print("Installing Python packages", file=sys.stderr)
    pip = [str(PYTHON), "-m", "pip", "--disable-pip-version-check"]
    # uv is several times faster, but only pip knows the user's mirror and certificates.
    settings = subprocess.run([*pip, "config", "list"], capture_output=True, text=True).stdout
    if ".index-url=" not in settings:
        with tempfile.NamedTemporaryFile("w") as pin:
            pin.writelines(re.findall(r"^uv==.*\n(?: +--hash.*\n)+", LOCK.read_text(), re.MULTILINE))
            pin.flush()
            has_uv = works(*pip, "install", "--require-hashes", "-r", pin.name)
        if has_uv:
            with suppress(subprocess.CalledProcessError):
                return install_with(VENV / "bin" / "uv", "pip", "install", "--python", PYTHON)
    return install_with(*pip, "install", "--no-compile")


def install_with(*command: str | Path) -> None:
    run(*command, "--no-deps", "--require-hashes", "-r", LOCK)
    run(*command, "--no-deps", "--quiet", "--no-build-isolation", "--editable", ROOT)
    # For quick starts even where Python writes no bytecode. Large packages that Terret never imports are left out.
    print("Compiling them, which can take a minute", file=sys.stderr)
    unused = f"site-packages/({'|'.join(NEVER_IMPORTED)})/"
    works(PYTHON, "-m", "compileall", "-j0", "-x", unused, VENV / "lib", ROOT / "services" / "terret")


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Terret needs Python 3.11 or later.")
    with LOCK.open() as lock:
        # Two makes at once take turns.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not venv_is_usable():
            create_venv()
        when_changed(VENV / "installed", [LOCK, ROOT / "pyproject.toml"], install)
        if not GENERATED.exists():
            (VENV / "generated").unlink(missing_ok=True)
        protos = [*ROOT.glob("proto/**/*.proto"), ROOT / "proto" / "generate.py", LOCK]
        when_changed(VENV / "generated", protos, lambda: run(PYTHON, "proto/generate.py"))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"Setting up failed at: {' '.join(map(str, error.cmd))}")
    except KeyboardInterrupt:
        sys.exit(130)
