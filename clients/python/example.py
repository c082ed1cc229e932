"""Stores a company in the server at $TABLEDEX_ENDPOINT, finds it, and meets a conflict."""

import os
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from tabledex import Client, ConflictError, Field, Filter, Model


@dataclass
class Company(Model):
    name: Annotated[str, Field(index=True)]
    number: Annotated[str, Field(index=True)]
    notes: Annotated[str, Field(search=True)] = ""
    category: Annotated[str, Field(stored=True)] = "general"
    turnover: Decimal | None = None


with Client(os.environ.get("TABLEDEX_ENDPOINT", "127.0.0.1:50051")) as client:
    companies = client.collection(Company, "python_companies")
    companies.apply()

    acme = companies.save(Company("Acme", "00123", notes="Makes anvils", turnover=Decimal("1250000.50")))
    stale = companies.get(acme.id)
    print("got", stale.name, "in category", stale.category)

    for company in companies.find({"name": "Acme"}, where=Filter("turnover ge @least", least=1_000_000)):
        print("found", company.number, "with turnover", company.turnover)
    for hit in companies.search("anvil"):
        print("searched and found", hit.item.name)

    acme.category = "hardware"
    companies.save(acme)
    try:
        companies.save(stale)
    except ConflictError:
        print("a stale save was refused")
    else:
        raise SystemExit("a stale save should have been refused")
    companies.delete(acme)
