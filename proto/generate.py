"""Compiles proto/ into the `terret.v1` package."""

from importlib.resources import files
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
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
    _name_replies(package)


def _name_replies(package: Path) -> None:
    """Tells type checkers what each request is answered with, so that the client's callers need not."""
    protos = FileDescriptorSet.FromString((package / "commented.binpb").read_bytes()).file
    modules = {
        f".{file.package}.{message.name}": f"{Path(file.name).stem}_pb2"
        for file in protos
        for message in file.message_type
    }
    stubs = {module: (package / f"{module}.pyi").read_text("utf-8") for module in set(modules.values())}
    for method in (method for file in protos for service in file.service for method in service.method):
        module, other = modules[method.input_type], modules[method.output_type]
        request, reply = (name.rpartition(".")[2] for name in (method.input_type, method.output_type))
        if other != module:
            reply, line = f"_{other}.{reply}", f"from terret.v1 import {other} as _{other}\n"
            stubs[module] = stubs[module] if line in stubs[module] else line + stubs[module]
        opening = f"class {request}(_message.Message):\n"
        name = "_replies" if method.server_streaming else "_reply"
        stubs[module] = stubs[module].replace(f"\n{opening}", f"\n{opening}    {name}: {reply}\n")
    for module, text in stubs.items():
        (package / f"{module}.pyi").write_text(text, "utf-8")


if __name__ == "__main__":
    generate()
