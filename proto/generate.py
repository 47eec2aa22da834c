"""Compiles proto/ into the `terret.v1` package."""

from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

PROTO = Path(__file__).resolve().parent
SOURCE = PROTO.parent / "services"


def generate() -> None:
    package = SOURCE / "terret" / "v1"
    package.mkdir(exist_ok=True)
    sources = sorted(PROTO.glob("terret/v1/*.proto"))
    failed = protoc.main(
        [
            "protoc",
            f"-I{PROTO}",
            f"-I{files('grpc_tools') / '_proto'}",
            f"--python_out={SOURCE}",
            f"--pyi_out={SOURCE}",
            # Generated modules drop the comments, which the OpenAPI document needs.
            f"--descriptor_set_out={package / 'commented.binpb'}",
            "--include_source_info",
            *map(str, sources),
        ]
    )
    if failed:
        raise SystemExit("protoc failed")
    for module in package.glob("*_pb2.py*"):
        if module.stem.removesuffix("_pb2") not in {source.stem for source in sources}:
            module.unlink()
    (package / "__init__.py").touch()


if __name__ == "__main__":
    generate()
