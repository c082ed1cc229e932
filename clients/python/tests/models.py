from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated

from tabledex import Field, Model


@dataclass
class Company(Model):
    name: Annotated[str, Field(index=True, stored=True)]
    number: Annotated[str | None, Field(unique=True)] = None
    notes: Annotated[str, Field(search=True)] = ""
    category: Annotated[str, Field(stored=True)] = "general"
    turnover: Decimal | None = None
    staff: int = 0
    tags: Annotated[list[str], Field(index=True)] = field(default_factory=list)
    draft: Annotated[object, Field(ignore=True)] = None
