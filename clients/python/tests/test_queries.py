from decimal import Decimal

import pytest

import tabledex
from models import Company
from tabledex import Filter, Save


@pytest.fixture(autouse=True)
def stock(companies):
    companies.transact(
        Save(Company("Acme", id="1", notes="Anvils & rockets", turnover=Decimal("10.50"), tags=["a", "b"])),
        Save(Company("Acme", id="2", notes="Anvils", category="tools", turnover=Decimal("10.49"))),
        Save(Company("O'Neil", id="3", partition="uk", notes="Anvils and boots", tags=["b"])),
    )


def ids(found):
    return [company.id for company in found]


def test_find_by_example_and_filter(companies):
    assert ids(companies.find({"name": "Acme"})) == ["1", "2"]
    large = Filter("turnover ge @least", least=Decimal("10.5"))
    assert ids(companies.find({"name": "Acme"}, where=large)) == ["1"]
    assert companies.count({"name": "Acme"}, where=large) == 1
    assert ids(companies.find({"tags": "b"})) == ["1", "3"]
    assert ids(companies.find({"name": "O'Neil", "turnover": None, "partition": "uk"})) == ["3"]


def test_parameters_stay_text(companies):
    assert ids(companies.find(where=Filter("name eq @text", text="O'Neil"))) == ["3"]
    assert ids(companies.find(where=Filter("name eq @text", text="x' or name ne 'x"))) == []
    assert ids(companies.find(where=Filter("name in @names", names={"O'Neil", "Nobody"}))) == ["3"]
    with pytest.raises(tabledex.InvalidError, match="parameter @odd"):
        list(companies.find(where=Filter("name eq @odd", odd=object())))


def test_order_limit_and_offset(companies):
    assert ids(companies.find(order_by="name", limit=1, offset=2)) == ["3"]
    assert ids(companies.find(limit=0)) == []
    assert list(companies.search("anvil", limit=0)) == []


def test_a_scan_must_be_allowed(companies):
    with pytest.raises(tabledex.IndexRequiredError, match="category"):
        list(companies.find({"category": "tools"}))
    assert ids(companies.find({"category": "tools"}, allow_scan=True)) == ["2"]


def test_a_view_keeps_to_its_partition(companies):
    uk = companies.partition("uk")
    assert (uk.get("3").name, uk.get_or_none("1"), companies.get_or_none("3")) == ("O'Neil", None, None)
    assert ids(uk.find()) == ["3"]
    either = Filter("category eq 'general' or category eq 'tools'")
    assert ids(hit.item for hit in uk.search("anvil", where=either)) == ["3"]
    assert uk.save(Company("New")).partition == "uk"


def test_search_gives_objects_that_can_be_saved(companies):
    [hit] = companies.search("rocket", highlight="notes")
    assert hit.score > 0
    assert hit.highlights == {"notes": "Anvils &amp; <mark>rockets</mark>"}
    assert companies.save(hit.item).turnover == Decimal("10.50")
    assert {hit.item.id for hit in companies.search("rockets boots", any=True)} == {"1", "3"}


def test_search_gives_stored_fields_alone(companies):
    [hit] = companies.search_stored("anvil", where=Filter("category eq @kind", kind="tools"))
    assert hit.item == {"id": "2", "partition": "", "name": "Acme", "category": "tools"}
