"""The session engine, over HTTP, inside the running site of shop.py."""

import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import urlencode

import pytest

import tabledex
from proxy import Proxy, lose_reply, overloaded


class Browser:
    """Keeps a cookie however old it is, so that only the server can end a session."""

    def __init__(self, port, cookie=""):
        self.port = port
        self.cookie = cookie
        self.status = None

    def get(self, path):
        return self._request("GET", path, None)

    def post(self, path, **form):
        return self._request("POST", path, urlencode(form))

    def _request(self, method, path, body):
        headers = {"Cookie": f"sessionid={self.cookie}", "Content-Type": "application/x-www-form-urlencoded"}
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            if cookie := SimpleCookie(response.getheader("Set-Cookie", "")).get("sessionid"):
                self.cookie = cookie.value
            self.status = response.status
            return response.read().decode()


@pytest.fixture(scope="module")
def proxy(endpoint):
    with closing(Proxy(endpoint)) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def port(proxy, tmp_path_factory):
    command = [
        sys.executable,
        Path(__file__).with_name("shop.py"),
        proxy.endpoint,
        tmp_path_factory.mktemp("shop") / "db",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as site:
        try:
            yield int(site.stdout.readline())
        finally:
            site.kill()


@pytest.fixture
def member(port):
    browser = Browser(port)
    browser.post("/login", password="right")
    return browser


@pytest.fixture
def expiry_of(endpoint):
    with tabledex.Client(endpoint, tenant="shop") as client:
        yield lambda browser: client.sessions.load(browser.cookie, peek=True).expires


def test_login_keeps_the_basket_under_a_new_key(port):
    browser = Browser(port)
    browser.post("/basket", item="anvil 😀")
    as_guest = Browser(port, browser.cookie)
    browser.post("/login", password="wrong")
    assert browser.get("/whoami") == "AnonymousUser"

    browser.post("/login", password="right")
    assert (browser.get("/whoami"), browser.get("/basket")) == ("member", "anvil 😀")
    assert (as_guest.get("/whoami"), as_guest.get("/basket")) == ("AnonymousUser", "")


def test_logout_ends_the_session_for_every_copy_of_the_cookie(port, member):
    copy = Browser(port, member.cookie)
    assert copy.get("/whoami") == "member"
    member.post("/logout")
    assert (member.cookie, copy.get("/whoami")) == ("", "AnonymousUser")


def test_a_request_that_outlives_a_logout_does_not_revive_the_session(member):
    member.post("/outlive_logout")
    assert member.status == 400
    assert member.get("/whoami") == "AnonymousUser"


def test_a_session_expires(member):
    assert member.get("/whoami") == "member"
    member.post("/login", password="right", seconds=1)
    time.sleep(1.1)
    assert member.cookie
    assert member.get("/whoami") == "AnonymousUser"


def test_an_expiry_in_the_past_ends_the_session_at_once(member):
    member.post("/expire_in_the_past")
    assert member.status == 200
    assert member.get("/whoami") == "AnonymousUser"


def test_only_a_change_extends_the_cookie_age(member, expiry_of):
    first = expiry_of(member)
    assert round((first - datetime.now(UTC)) / timedelta(days=1)) == 14
    member.get("/whoami")
    assert expiry_of(member) == first
    member.post("/basket", item="anvil")
    assert expiry_of(member) > first


@pytest.mark.parametrize("chosen", ["short-key", "a" * 32, "b" * 3000], ids=len)
def test_a_key_that_the_visitor_chose_is_not_adopted(port, chosen):
    browser = Browser(port, chosen)
    browser.post("/basket", item="anvil")
    assert browser.cookie != chosen
    assert browser.get("/basket") == "anvil"


def test_login_survives_lost_replies(port, proxy):
    proxy.plan("CreateSession", lose_reply)
    proxy.plan("SaveSession", lose_reply)
    browser = Browser(port)
    browser.post("/login", password="right")
    assert browser.get("/whoami") == "member"


def test_an_outage_signs_nobody_out(member, proxy):
    proxy.plan("LoadSession", overloaded(retry_after=timedelta(hours=1)))
    member.get("/whoami")
    assert member.status == 500
    assert member.get("/whoami") == "member"
