"""Writes the shared edge values, or checks what other clients wrote."""

import base64
import json
import os
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from tabledex import Client, Int32, Model, Timestamp


@dataclass
class Edge(Model):
    text: str | None = None
    flag: bool | None = None
    small: Int32 | None = None
    big: int | None = None
    real: float | None = None
    price: Decimal | None = None
    moment: Timestamp | None = None
    token: UUID | None = None
    data: bytes | None = None
    tags: list[str] | None = None
    extra: Any = None


PARSERS = {
    "big": int,
    "real": float,
    "price": Decimal,
    "moment": Timestamp.parse,
    "token": UUID,
    "data": base64.b64decode,
    "extra": lambda text: json.loads(text, parse_float=Decimal),
}


def cases():
    for case in json.loads((Path(__file__).parents[2] / "edge-values.json").read_bytes())["cases"]:
        fields = {name: PARSERS[name](value) if name in PARSERS else value for name, value in case["fields"].items()}
        yield Edge(id=case["id"], **fields)


def write(client):
    edges = client.collection(Edge, "edge_values")
    edges.apply()
    return len([edges.partition("python").put(case) for case in cases()])


def read(client, writer):
    edges = client.collection(Edge, "edge_values").partition(writer)
    # Unlike ==, repr tells -0.0 from 0.0 and 0.50 from 0.5, and finds NaN the same as itself.
    pairs = [(repr(edges.get(case.id)), repr(case)) for case in cases()]
    if wrong := [f"{writer} wrote {got}, not {wanted}" for got, wanted in pairs if got != wanted]:
        raise AssertionError("\n".join(wrong))
    return len(pairs)


if __name__ == "__main__":
    with Client(os.environ["TABLEDEX_ENDPOINT"]) as client:
        match sys.argv[1:]:
            case ["write"]:
                print(f"python wrote {write(client)} cases")
            case ["read", *writers] if writers:
                for writer in writers:
                    print(f"python read {writer}'s {read(client, writer)} cases exactly")
            case _:
                sys.exit("usage: interop write | interop read WRITER...")
