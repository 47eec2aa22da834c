"""`terret atlas publish`, `deliveries`, `settle` and `packages`."""

from pathlib import Path, PurePosixPath

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_fields, print_json, print_list, print_table, remark
from terret.cli.text import plain, well_formed
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.v1 import publishing_pb2 as pb
from terret.v1.editions_pb2 import EditionFile, GetEditionFileRequest


def _status(delivery: pb.AtlasDelivery) -> str:
    return enum_name(pb.DeliveryStatus, delivery.status).replace("_", " ")


async def publish(edition: str, channels: list[str], post: str, send: bool, digest: str, as_json: bool) -> None:
    request = pb.PublishEditionRequest(
        edition_id=edition, channels=channels, post=well_formed(post), send=send, digest=digest
    )
    async with connect() as client:
        result = await client.call(request, pb.AtlasPublication)
    if as_json:
        print_json(result)
        return
    print_fields({"Edition": result.edition_id, "Digest": result.digest})
    for each in result.deliveries:
        print()
        sent = {"Title": each.title, "Fields": each.fields, "Files": " ".join(each.files)}
        print_fields({"To": f"{each.channel}: {each.destination}", "Status": f"{_status(each)} {each.url}", **sent})
        for line in plain(each.text).splitlines() + ["", f"(its address on {each.link_from})"] * bool(each.link_from):
            print(f"  | {line}".rstrip())
    if result.missing:
        print()
        print_fields({"Missing": list(result.missing)})
    if not result.dry_run:
        remark(f"\nIt goes out once two approvers other than you run `terret approvals approve {result.approval_id}`.")
        remark("If there are not two yet, add each with `terret users add NAME --role approver`.")
    elif result.missing:
        remark("\nThis was a dry run.")
    else:
        remark(f"\nThis was a dry run. To ask two approvers, add `--send --digest {result.digest[:12]}`.")


async def deliveries(edition: str, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = pb.ListDeliveriesRequest(edition_id=edition, limit=limit, cursor=cursor)
        page = await client.call(request, pb.ListDeliveriesResponse)
    rows = [
        [
            each.delivery_id,
            each.edition_id,
            each.channel,
            _status(each),
            local_time(each.delivered_at) or local_time(each.next_try_at),
            each.approval_id if each.status == pb.DELIVERY_STATUS_AWAITING_APPROVAL else each.url or each.problem,
        ]
        for each in page.deliveries
    ]
    header = ["DELIVERY", "EDITION", "CHANNEL", "STATUS", "WHEN", "DETAIL"]
    print_list(page.deliveries, header, rows, "Nothing has been published.", page.next_cursor, as_json)
    unsettled = (pb.DELIVERY_STATUS_UNKNOWN, pb.DELIVERY_STATUS_FAILED)
    if not as_json and any(each.status in unsettled for each in page.deliveries):
        remark("Look at the destination, then run `terret atlas settle DELIVERY --arrived` or `--not-arrived`.")


async def settle(delivery_id: str, arrived: bool, url: str, as_json: bool) -> None:
    outcome = pb.DELIVERY_OUTCOME_ARRIVED if arrived else pb.DELIVERY_OUTCOME_NOT_ARRIVED
    async with connect() as client:
        request = pb.SettleDeliveryRequest(delivery_id=delivery_id, outcome=outcome, url=url)
        delivery = await client.call(request, pb.AtlasDelivery)
    if as_json:
        print_json(delivery)
    else:
        print(plain(f"It is now {_status(delivery)}. {delivery.problem}").strip())


async def packages(edition: str, folder: Path, venues: list[str]) -> None:
    files: dict[str, bytes] = {}
    async with connect() as client:
        result = await client.call(pb.GetVenuePackagesRequest(edition_id=edition, venues=venues), pb.VenuePackages)
        for package in result.packages:
            own = {each.name: each.text.encode() for each in package.files}
            own["NOT-READY.txt" if package.missing else "README.txt"] = "".join(
                f"{line}\n" for line in (*package.missing, *package.notes)
            ).encode()
            for path in package.edition_files:
                request = GetEditionFileRequest(edition_id=result.digest, name=PurePosixPath(path).name)
                own[path] = (await client.call(request, EditionFile)).data
            files |= {f"{package.venue}/{name}": data for name, data in own.items()}
    _write(folder, files)
    rows = [
        [str(folder / each.venue), "no" if each.missing else "yes", " ".join(each.missing or each.notes)]
        for each in result.packages
    ]
    print_table(["PACKAGE", "READY", "NEXT"], rows)


def _write(folder: Path, files: dict[str, bytes]) -> None:
    for name in files:
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise TerretError(Kind.INVALID, f"The server named a file outside {folder}. Nothing was written.")
        if (venue := folder / name.partition("/")[0]).exists():
            raise TerretError(Kind.CONFLICT, f"{venue} exists, and may hold your changes. Choose another folder.")
    try:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
    except OSError as error:
        raise TerretError(Kind.INVALID, f"{error.filename} cannot be written: {error.strerror}.") from None
