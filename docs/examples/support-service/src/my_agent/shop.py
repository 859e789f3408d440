"""The shop as it was before it had an agent: its database, and who is calling."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from hmac import compare_digest
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

SAMPLE_DATA = """
CREATE TABLE IF NOT EXISTS logins (token PRIMARY KEY, customer);
CREATE TABLE IF NOT EXISTS orders (number PRIMARY KEY, customer, item, price);
CREATE TABLE IF NOT EXISTS refunds (number, amount);
INSERT OR IGNORE INTO logins VALUES ('ada-demo', 'ada'), ('bob-demo', 'bob');
INSERT OR IGNORE INTO orders VALUES (17, 'ada', 'kettle', 40), (18, 'bob', 'lamp', 25);
"""


@dataclass
class Account:
    """What one request may work on."""

    customer: str
    db: sqlite3.Connection


def database() -> Iterator[sqlite3.Connection]:
    # Tools run on threads of their own.
    path = os.environ.get("SHOP_DB", "shop.db")
    with closing(sqlite3.connect(path, check_same_thread=False, isolation_level=None)) as db:
        db.executescript(SAMPLE_DATA)
        yield db


Database = Annotated[sqlite3.Connection, Depends(database)]
Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


def own_account(bearer: Bearer, db: Database) -> Account:
    login = db.execute("SELECT customer FROM logins WHERE token = ?", [bearer.credentials])
    if not (found := login.fetchone()):
        raise HTTPException(401, "Log in first.")
    return Account(found[0], db)


def account_for_staff(customer: str, bearer: Bearer, db: Database) -> Account:
    if not compare_digest(bearer.credentials.encode(), os.environ.get("STAFF_TOKEN", "").encode()):
        raise HTTPException(403, "This is for staff.")
    if not db.execute("SELECT 1 FROM logins WHERE customer = ?", [customer]).fetchone():
        raise HTTPException(404, "There is no such customer.")
    return Account(customer, db)


AsCustomer = Annotated[Account, Depends(own_account)]
AsStaff = Annotated[Account, Depends(account_for_staff)]
