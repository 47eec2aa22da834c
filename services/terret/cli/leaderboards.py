"""`terret atlas leaderboards`."""

from terret.cli.connection import start_and_connect
from terret.cli.listing import print_json, print_list, remark
from terret.cli.text import count, well_formed
from terret.cli.text_files import read_text
from terret.v1 import leaderboards_pb2 as pb

# Of UTF-8, for as many characters as the server takes.
_MAX_BYTES = 12 << 20


async def import_file(path: str, about: dict[str, str], as_json: bool) -> None:
    request = pb.ImportLeaderboardRequest(
        text=read_text(path, _MAX_BYTES), **{name: well_formed(text) for name, text in about.items()}
    )
    async with await start_and_connect() as client:
        board = await client.call(request, pb.Leaderboard)
    if as_json:
        print_json(board)
        return
    held = (
        f"{count(board.results, 'result')} of {count(board.models, 'model')} on {count(board.benchmarks, 'benchmark')}"
    )
    print(f"{board.leaderboard_id} has {held}.")
    for line in board.left_out:
        remark(f"Left out. {line}")


async def list_all(cursor: str, as_json: bool) -> None:
    async with await start_and_connect() as client:
        listed = await client.call(pb.ListLeaderboardsRequest(cursor=cursor), pb.ListLeaderboardsResponse)
    rows = [
        [each.leaderboard_id, each.date, str(each.results), each.license, each.source] for each in listed.leaderboards
    ]
    none = "There is no leaderboard. `terret atlas leaderboards import FILE` adds one."
    print_list(
        listed.leaderboards, ["ID", "DATE", "RESULTS", "LICENCE", "SOURCE"], rows, none, listed.next_cursor, as_json
    )


async def show(leaderboard_id: str, search: str, cursor: str, as_json: bool) -> None:
    request = pb.ListLeaderboardResultsRequest(leaderboard_id=leaderboard_id, search=well_formed(search), cursor=cursor)
    async with await start_and_connect() as client:
        listed = await client.call(request, pb.ListLeaderboardResultsResponse)
    rows = [
        [each.result_id, each.model, each.benchmark, each.version, f"{each.score:.10g} {each.unit}"]
        for each in listed.results
    ]
    header = ["ID", "MODEL", "BENCHMARK", "VERSION", "SCORE"]
    print_list(listed.results, header, rows, "No result matches.", listed.next_cursor, as_json)


async def delete(leaderboard_id: str) -> None:
    async with await start_and_connect() as client:
        await client.call(pb.DeleteLeaderboardRequest(leaderboard_id=leaderboard_id), pb.DeleteLeaderboardResponse)
    print("Deleted.")
