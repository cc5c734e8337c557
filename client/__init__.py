"""What a program imports to send events and ask for shelves. The network libraries load with the first client."""

from ..schemas.answers import Receipt, Shelf, ShelfItem
from ..schemas.errors import InvalidInput
from ..schemas.events import Alias, Impression, Interaction, Item, User, Value
from .asynchronous import AsyncClient
from .blocking import Client
from .errors import Refused, ServiceError, Unreachable

__all__ = [
    "Alias",
    "AsyncClient",
    "Client",
    "Impression",
    "Interaction",
    "InvalidInput",
    "Item",
    "Receipt",
    "Refused",
    "ServiceError",
    "Shelf",
    "ShelfItem",
    "Unreachable",
    "User",
    "Value",
]
