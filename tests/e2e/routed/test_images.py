"""Images, from an upload or a file to the provider's request."""

import base64
import io
import json
import threading

from PIL import Image

from tests.e2e.routed.support import HARD, notices, sent
from tests.support.provider import Reply, call


def picture(colour="red", size=(40, 20), kind="png", **options):
    Image.new("RGB", size, colour).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def upload(data, name="shot.png"):
    return {"name": name, "data": base64.b64encode(data).decode()}


def received(server, request=-1):
    """The images in one request."""
    contents = [m["content"] for m in server.requests[request]["messages"] if isinstance(m.get("content"), list)]
    urls = [part["image_url"]["url"] for content in contents for part in content if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def colours(images):
    return [image.getpixel((0, 0)) for image in images]


async def test_uploads_attachments_reads_and_steering_all_reach_the_model(user, site, workspace):
    (workspace / "mock-up.png").write_bytes(picture((0, 255, 0)))
    (workspace / "wrongly named.txt").write_bytes(picture((0, 0, 255), kind="bmp"))
    gate = threading.Event()
    site.top.script(call("read_file", path="wrongly named.txt"), Reply(["So", gate]), "Done.")
    run = await user.start(workspace, f"{HARD} @mock-up.png", images=[upload(picture((255, 0, 0)))])
    await user.until(run, "text_delta")
    await user.start(workspace, "And this.", session_id=run["session_id"], images=[upload(picture((9, 9, 9)))])
    gate.set()
    events = await user.finish(run)

    assert colours(received(site.top)) == [(255, 0, 0), (0, 255, 0), (0, 0, 255), (9, 9, 9)]
    assert events.one("tool_finished")["images"][0]["name"] == "wrongly named.txt"


async def test_a_photo_is_turned_scaled_and_stripped_and_stays_out_of_the_log(user, site, workspace):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "Taken at home"
    photo = picture(size=(4000, 3000), kind="jpeg", exif=exif, comment="Taken at home") + bytes(5 << 20)
    site.top.script("Seen.")
    events = await user.run(workspace, HARD, images=[upload(photo, "photo.jpg")])

    (image,) = received(site.top)
    assert (image.format, image.size) == ("JPEG", (928, 1238))
    stored = await user.get(f"/v1/images/{events[0]['images'][0]['image_id']}")
    assert stored["data"] in sent(site.top)
    assert b"Taken" not in base64.b64decode(stored["data"])
    assert len(json.dumps(events[0])) < 1000
    parts = (await user.get(f"/v1/sessions/{events[0]['session_id']}"))["context_parts"]
    tokens = {part["name"]: part["tokens"] for part in parts}
    assert tokens["your messages and files"] > 50 * tokens["replies"]


async def test_what_is_not_a_usable_image_is_refused_by_name(user, site, workspace):
    Image.new("1", (9000, 9000)).save(bomb := io.BytesIO(), "png")
    for data, status, fault in [
        (b"<svg/>", 400, "x.png is not a PNG"),
        (picture(size=(400, 400))[:200], 400, "x.png is a damaged"),
        (bomb.getvalue(), 413, "x.png has over 64 megapixels"),
    ]:
        refused = await user.start(workspace, images=[upload(data, "x.png")], expect=status)
        assert fault in refused["error"]["message"]
    assert "20 images" in (await user.start(workspace, images=[upload(picture())] * 21, expect=413))["error"]["message"]

    (workspace / "x.png").write_bytes(bomb.getvalue())
    site.top.script(call("read_file", path="x.png"), "Done.")
    events = await user.run(workspace, f"{HARD} @x.png")
    assert "megapixels" in notices(events)
    assert "megapixels" in site.top.results()[0]


async def test_an_image_is_stored_once_for_its_owner_and_goes_with_its_last_session(
    user, add_user, site, database, workspace
):
    site.top.always("Seen.")
    images = [upload(picture((1, 2, 3)))]
    first = (await user.run(workspace, HARD, images=images))[0]
    await user.run(workspace, "again", session_id=first["session_id"], images=images)
    image_id = first["images"][0]["image_id"]
    fork = await user.post(f"/v1/sessions/{first['session_id']}/fork")
    assert await database.fetchval("SELECT count(*) FROM agent_runtime.images WHERE id = $1", image_id) == 1
    await (await add_user("admin")).get(f"/v1/images/{image_id}", 404)

    await user.request("DELETE", f"/v1/sessions/{first['session_id']}")
    site.home.script("Seen.")
    await user.run(workspace, "go on", session_id=fork["session_id"], local_only=True)
    assert colours(received(site.home)) == [(1, 2, 3)] * 2
    assert (await user.get(f"/v1/images/{image_id}"))["local_only"]
    await user.request("DELETE", f"/v1/sessions/{fork['session_id']}")
    await user.get(f"/v1/images/{image_id}", 404)


async def test_old_images_are_dropped_with_a_line_and_the_requests_own_stay(user, site, workspace):
    for number in range(24):
        (workspace / f"{number}.png").write_bytes(picture((number, 0, 0)))
    reads = [call("read_file", path=f"{number}.png") for number in range(24)]
    site.top.script(reads[:18], reads[18:], "Done.")
    events = await user.run(workspace, HARD, images=[upload(picture((0, 0, 99)))])

    assert "at most 20 images" in events.one("compacted")["reason"]
    assert colours(received(site.top)) == [(0, 0, 99), *((number, 0, 0) for number in range(15, 24))]
    assert "Images dropped to save room: 0.png (40x20)" in site.top.results()[0]


async def test_a_routed_turn_moves_to_a_model_that_sees_if_there_is_one(user, site, workspace):
    (workspace / "a.png").write_bytes(picture())
    site.change("top", images=False)
    site.spare.script("Seen.")
    assert site.route(await user.run(workspace, f"{HARD} @a.png")) == ["spare"]

    site.top.script(call("read_file", path="a.png"))
    site.spare.script("Seen.")
    events = await user.run(workspace, HARD)
    assert (site.route(events), len(received(site.spare))) == (["top", "spare"], 1)
    assert "cannot see images" in notices(events)

    site.change("spare", images=False)
    site.change("home", images=False)
    site.top.script(call("read_file", path="a.png"), call("list_files"), "Blind.")
    events = await user.run(workspace, HARD)
    assert (site.route(events), events.answer, received(site.top)) == (["top", "top"], "Blind.", [])
    assert "image" in notices(events)
