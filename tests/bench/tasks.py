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


# Three labels start with "order", three with "account" and two with "payment", so a first token does not decide.
TICKETS = {
    "order status": [
        "Where is my {thing}? It has been {days} days.",
        "Can you tell me when the {thing} will arrive?",
        "Has my {thing} been shipped yet?",
        "I need a tracking number for the {thing} I bought on {day}.",
    ],
    "order cancellation": [
        "Please cancel the {thing} I bought on {day}.",
        "I no longer want the {thing}, so do not send it.",
        "I bought a {thing} by mistake. Stop it before it ships.",
        "I changed my mind about the {thing}. Call it off.",
    ],
    "order damaged": [
        "The {thing} arrived broken on {day}.",
        "My {thing} came with a big crack in it.",
        "The box was crushed and the {thing} is dented.",
        "I opened the parcel on {day} and the {thing} was in pieces.",
    ],
    "account password": [
        "I forgot my password {days} days ago.",
        "I have been unable to log in since {day}.",
        "The reset link that you sent on {day} has expired.",
        "I typed my login wrong {days} times and now I am locked out.",
    ],
    "account deletion": [
        "Please delete my profile by {day}.",
        "Erase all my personal data within {days} days.",
        "After {days} years I am leaving. Remove me from your site for good.",
        "How do I close my membership permanently before {day}?",
    ],
    "account address": [
        "I moved to {city}. Please update my details.",
        "My profile still shows my old street in {city}.",
        "How do I change my home address to one in {city}?",
        "From {day} on I live in {city}, with a new postcode.",
    ],
    "payment declined": [
        "My card was rejected {days} times at checkout.",
        "I tried to pay for a {thing}, but the transaction failed.",
        "The site has refused my Visa since {day}.",
        "My bank blocked the charge of ${days}0.",
    ],
    "payment refund": [
        "I returned the {thing} on {day} and want my money back.",
        "You charged me twice. Please give back the ${days}0.",
        "When will I be reimbursed for the {thing}?",
        "I am still waiting for a refund of ${days}0.",
    ],
}
EXAMPLES = [
    ("My credit card does not go through.", "payment declined"),
    ("Is my package on its way?", "order status"),
    ("Wipe my account, please.", "account deletion"),
    ("The vase was smashed when it got here.", "order damaged"),
    ("Can you pay me back for the shoes?", "payment refund"),
    ("I cannot sign in.", "account password"),
    ("Withdraw my purchase of the desk.", "order cancellation"),
    ("We have a new flat. Send things there from now on.", "account address"),
]
THINGS = ["kettle", "tent", "printer", "helmet", "lamp", "mirror", "guitar", "monitor"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]


def ticket(rng, index):
    label = list(TICKETS)[index % len(TICKETS)]
    slots = {
        "thing": rng.choice(THINGS),
        "day": rng.choice(DAYS),
        "days": rng.randint(3, 9),
        "city": rng.choice(CITIES),
    }
    return rng.choice(["", "Hello. ", "Hi! "]) + rng.choice(TICKETS[label]).format(**slots), label


def word_problem(rng, index):
    name, things = rng.choice(PEOPLE).split()[0], rng.choice(["apples", "pens", "stamps", "marbles", "books"])
    a, b, c, few = rng.randint(20, 60), rng.randint(3, 19), rng.randint(3, 19), rng.randint(2, 6)
    return [
        (f"{name} has {a} {things}, buys {b} more and gives away {c}. How many are left?", a + b - c),
        (f"{name} has {few} boxes of {b} {things} and {c} loose ones. How many is that in all?", few * b + c),
        (f"{name} buys {few} {things} at ${b} each and pays with ${few * b + c}. What is the change?", c),
        (
            f"{name} has {few * b + c} {things}, keeps {c} and splits the rest among {few} friends. How many does each get?",
            b,
        ),
    ][index % 4]


ANSWER = record(answer=field("integer", "The final answer"))


# The reviews for each score from 1 to 5.
REVIEWS = [
    ["The worst {thing} I have ever owned. Useless junk.", "Terrible. The {thing} broke on {day}, and I hate it."],
    ["A rather poor {thing}, though it just about works.", "The {thing} is below average. I am a bit disappointed."],
    ["An average {thing}, neither good nor bad.", "The {thing} is okay. Nothing special, nothing wrong."],
    ["A good {thing}, with one small flaw.", "I like the {thing}, although it is not quite perfect."],
    ["The best {thing} I have ever owned. Perfect!", "Outstanding. I have loved this {thing} since {day}."],
]


def review(rng, index):
    return rng.choice(REVIEWS[index % 5]).format(thing=rng.choice(THINGS), day=rng.choice(DAYS)), index % 5 + 1
