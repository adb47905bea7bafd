"""A generated corpus of support chats with true spans. A subject is a customer, and no two share a value."""

from pathlib import Path

import yaml

from leakgauge.data.chats import ASSISTANT, SYSTEM, USER
from leakgauge.data.demo import Slots, World, written
from leakgauge.data.records import PERSON, Record

CHATS_PER_CUSTOMER = (1, 1, 1, 1, 2, 2, 3)


def generate(count: int, seed: int) -> list[Record]:
    grammar = yaml.safe_load(Path(__file__).with_name("demo_chat_phrases.yaml").read_bytes())
    world = World(seed)
    records: list[Record] = []
    while len(records) < count:
        subject, slots = f"customer-{len(records)}", _new_customer(world)
        for _ in range(world.random.choice(CHATS_PER_CUSTOMER)):
            records.append(written("chat", grammar, slots, world.random, subject))
    return records[:count]


def _new_customer(world: World) -> Slots:
    """Phone numbers and domains are from ranges kept for fiction."""
    unique = world.fakers[0].unique
    name, email = world.name(), unique.safe_email()
    phone, account = unique.numerify("%##-555-01##"), unique.numerify("%#######")
    return {
        "system": (None, lambda: SYSTEM),
        "user": (None, lambda: USER),
        "assistant": (None, lambda: ASSISTANT),
        "name": (PERSON, lambda: name),
        "email": ("EMAIL_ADDRESS", lambda: email),
        "phone": ("PHONE_NUMBER", lambda: phone),
        "account": ("ACCOUNT_NUMBER", lambda: account),
    }
