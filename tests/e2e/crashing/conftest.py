import pytest

from tests.support.stack import Stack, lab_config


@pytest.fixture(scope="package")
def stack(shared_provider, tmp_path_factory):
    """Of their own, since these tests kill and freeze its processes."""
    with Stack(tmp_path_factory.mktemp("crashing") / "home", lab_config(shared_provider)) as stack:
        yield stack
