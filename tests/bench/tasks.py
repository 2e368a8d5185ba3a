"""Generated tasks whose right answers are known by construction. Each gives a schema, and texts with their records."""

import random

PEOPLE = ["Maria Keller", "Tom Okafor", "Li Wen", "Sara Haddad", "Jon Berg", "Priya Nair", "Omar Diaz", "Eva Novak"]
CITIES = ["Lisbon", "Oslo", "Denver", "Osaka", "Nairobi", "Lima", "Vienna", "Perth"]


def field(kind, description, **more):
    return {"type": kind, "description": description, **more}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def purchase(rng, index):
    name, count = rng.choice(PEOPLE), rng.randint(2, 30)
    product = rng.choice(["notebooks", "lamps", "mugs", "cables", "chairs", "towels"])
    code = f"{rng.choice(['SAVE', 'SPRING', 'VIP'])}{rng.randint(10, 50)}" if index % 2 else None
    fast = rng.random() < 0.5
    opening = rng.choice([f"Hi, this is {name}. I would like {count} {product}.", f"{name} ordered {count} {product}."])
    shipping = "Please use express shipping." if fast else "Standard shipping is fine."
    text = " ".join([opening, shipping] + ([f"Apply the code {code}."] if code else []))
    return text, {"customer": name, "product": product, "quantity": count, "express": fast, "voucher": code}


PURCHASE = record(
    customer=field("string", "Full name of the buyer"),
    product=field("string", "What is bought, in the plural, without the number"),
    quantity=field("integer", "How many are bought"),
    express=field("boolean", "True if express shipping is asked for"),
    voucher=field(["string", "null"], "The discount code, or null if none is mentioned"),
)


def booking(rng, index):
    name, city, nights = rng.choice(PEOPLE), rng.choice(CITIES), rng.randint(2, 14)
    room = rng.choice(["single", "double", "suite"])
    phone = f"555-0{rng.randint(100, 199)}" if index % 2 else None
    wish = "a suite" if room == "suite" else f"a {room} room"
    text = f"{name} needs {wish} in {city} for {nights} nights." + (f" Call {phone} to confirm." if phone else "")
    return text, {"guest": name, "where": city, "room": room, "length": nights, "contact": phone}


BOOKING = record(
    guest=field("string", "Full name of the guest"),
    where=field("string", "The city"),
    room=field("string", "Kind of room", enum=["single", "double", "suite"]),
    length=field("integer", "Number of nights"),
    contact={"anyOf": [{"type": "string"}, {"type": "null"}], "description": "Phone number"},
)


def employee(rng, index):
    name, city, age = rng.choice(PEOPLE), rng.choice(CITIES), rng.randint(22, 64)
    languages = rng.sample(["French", "German", "Spanish", "Korean", "Polish"], 2)
    employer = rng.choice(["Acme", "Globex", "Initech"]) if index % 2 else None
    text = f"{name}, {age}, lives in {city} and speaks {' and '.join(languages)}."
    text += f" {name.split()[0]} works at {employer}." if employer else ""
    first, last = name.split()
    person = {"first": first, "last": last, "age": age}
    return text, {"person": person, "home": city, "speaks": languages, "employer": employer}


EMPLOYEE = record(
    person=record(first=field("string", "Given name"), last=field("string", "Surname"), age={"type": "integer"}),
    home=field("string", "City of residence"),
    speaks=field("array", "Languages spoken", items={"type": "string"}),
    employer=field(["string", "null"], "Company name, if the text gives one"),
)


def delivery(rng, index):
    name, city, number = rng.choice(PEOPLE), rng.choice(CITIES), rng.randint(1000, 9999)
    count, thing = rng.randint(2, 9), rng.choice(["kettle", "tent", "printer", "helmet"])
    code = rng.choice(["WELCOME5", "FALL20", "HALFOFF"]) if index % 2 else None
    text = f"Order {number}: {name} bought {count} x {thing}, to be sent to {city}."
    text += f" They used coupon {code}." if code else ""
    return text, {"number": number, "name": name, "item": thing, "count": count, "city": city, "coupon": code}


DELIVERY = record(
    number=field("integer", "The order number"),
    name=field("string", "The customer's full name"),
    item=field("string", "The product, in the singular"),
    count=field("integer", "How many units"),
    city=field("string", "Where it is sent"),
    coupon=field(["string", "null"], "The coupon code if the text has one, otherwise null"),
)

TASKS = {
    "purchases": (PURCHASE, purchase),
    "bookings": (BOOKING, booking),
    "employees": (EMPLOYEE, employee),
    "deliveries": (DELIVERY, delivery),
}


def rows(task, count, seed):
    """The text and the right record of each row. Every second text leaves out the field that may be null."""
    rng = random.Random(seed)
    return [TASKS[task][1](rng, index) for index in range(count)]
