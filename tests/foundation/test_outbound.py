"""Judged as values: nothing here connects to anything."""

from ipaddress import ip_address

import pytest

from terret.agent_runtime.managed import names
from terret.foundation.errors import TerretError
from terret.foundation.outbound import check_addresses, is_public

INTERNAL = """
127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.100 198.18.0.1 224.0.0.1
255.255.255.255
:: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1
"""


def test_only_addresses_of_the_public_internet_pass():
    assert [text for text in INTERNAL.split() if is_public(ip_address(text))] == []
    assert all(is_public(ip_address(text)) for text in ("140.82.112.3", "2606:4700::1", "64:ff9b::140.82.112.3"))


def test_one_internal_address_refuses_a_host_unless_that_host_and_port_are_allowed():
    addresses = [ip_address("140.82.112.3"), ip_address("10.0.0.5")]
    check_addresses("git.corp", 443, addresses, ["Git.Corp"], "the.setting")
    check_addresses("git.corp", 8443, addresses, ["git.corp:8443"], "the.setting")
    for host, port in ("git.corp", 5432), ("other.git.corp", 443):
        with pytest.raises(TerretError, match=r"the\.setting"):
            check_addresses(host, port, addresses, ["git.corp"], "the.setting")


@pytest.mark.parametrize(
    "url",
    [
        *("file:///srv/a", "ext::sh -c true", "/srv/a", "../a", "--upload-pack=true", "http://example.com/a"),
        *("git://example.com/a", "https://ann:hunter2@example.com/a", "https://example.com/a?token=hunter2"),
        *("https://0x7f.1/a", "https://2130706433/a", "https://017.0.0.1/a", "https://[fe80::1%25eth0]/a"),
        *("https://example.com\\.corp/a", "https://example.com/a\nb", "https://-example.com/a", "https://example.com"),
        *("https://example.com:0/a", "https://example.com/../a", "https://exämple.com/a"),
    ],
)
def test_a_url_is_plain_https_or_refused_without_being_repeated(url):
    with pytest.raises(TerretError) as refusal:
        names.remote_at(url)
    assert "hunter2" not in refusal.value.message


def test_urls_as_people_paste_them():
    remote = names.remote_at(" HTTPS://GitHub.com.:443/pallets/click.git/\r\n")
    assert (str(remote), names.workspace_name("", remote)) == ("https://github.com/pallets/click.git", "click")
    with pytest.raises(TerretError, match=r"Try https://github\.com/pallets/click\.git"):
        names.remote_at("git@github.com:pallets/click.git")


@pytest.mark.parametrize("branch", ["--force", "+main", "a:b", "a..b", "a b", "HEAD", "refs/tags/v1", "a.lock", "a/"])
def test_a_branch_cannot_be_an_option_or_a_refspec(branch):
    with pytest.raises(TerretError):
        names.branch_named(branch)
