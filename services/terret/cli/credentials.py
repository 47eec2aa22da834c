"""Stores, lists and deletes the user's tokens for git hosts."""

import getpass
import sys

from terret.cli.connection import connect, start_and_connect
from terret.cli.listing import local_time, print_list, remark
from terret.v1 import managed_workspaces_pb2 as pb


def read_token(host: str) -> str:
    """Never an argument, which the shell's history and other users would see."""
    if sys.stdin.isatty():
        return getpass.getpass(f"Token for {host}: ")
    return sys.stdin.buffer.read(1 << 16).decode("utf-8-sig", "replace")


async def add(host: str, username: str, token: str) -> None:
    async with await start_and_connect() as client:
        stored = await client.call(
            pb.SetGitCredentialRequest(host=host, username=username, token=token), pb.GitCredential
        )
    remark(f"Stored your token for {stored.host}.")


async def show_all(as_json: bool) -> None:
    async with connect() as client:
        listed = client.pages(pb.ListGitCredentialsRequest())
        found = [each async for page in listed for each in page.credentials]
    rows = [[each.host, each.username, local_time(each.stored_at)] for each in found]
    none = "You have stored no token. Add one with `terret credentials add HOST`."
    print_list(found, ["HOST", "USER NAME", "STORED"], rows, none, "", as_json)


async def remove(host: str) -> None:
    host = host.removeprefix("https://").partition("/")[0]
    async with connect() as client:
        await client.call(pb.RemoveGitCredentialRequest(host=host), pb.RemoveGitCredentialResponse)
    remark(f"Deleted your token for {host}.")
