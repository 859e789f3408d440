"""Made-up, model-labelled tasks for the bicycle rental, from templates. Each is a whole chat."""

import calendar
import json
import random

STATIONS = {
    "harbour": ["the harbour", "Harbour", "the port"],
    "museum": ["the museum", "Museum"],
    "university": ["the university", "campus", "the uni"],
    "station": ["the train station", "the railway station", "Station"],
}
KINDS = {
    "city": ["city bike", "normal bike", "regular bicycle"],
    "electric": ["electric bike", "e-bike", "bike with a motor"],
    "cargo": ["cargo bike", "freight bike"],
}
SPANS = {
    **{f"{n} minutes": n for n in (10, 20, 25, 40, 45, 50, 75)},
    **{"half an hour": 30, "an hour": 60, "2 hours": 120, "three hours": 180, "4 hours": 240},
    **{"an hour and a half": 90, "a quarter of an hour": 15, "2.5 hours": 150},
}
FAULTS = {
    "brakes": ["the brakes squeal", "it will not stop properly", "a brake lever is loose"],
    "tyre": ["the tyre is flat", "it has a puncture", "the rear wheel has no air"],
    "chain": ["the chain came off", "the chain is rusty", "the chain keeps slipping"],
    "lights": ["the lamp is dead", "the lights do not work", "the rear light flickers"],
    "saddle": ["the seat is torn", "the saddle wobbles", "the seat keeps sinking"],
}
AMOUNTS = {"five": 5, "ten": 10, "twenty": 20, "fifty": 50, **{str(n): n for n in range(6, 90, 7)}}
WORDINGS = {
    "count_bikes": [
        "how many {kind}s are at {station}?",
        "is there a free {kind} at {station}?",
        "check {station} for {kind}s.",
        "any {kind}s left near {station}?",
        "don't book anything, just tell me if {station} has a {kind}.",
    ],
    "reserve_bike": [
        "reserve a {kind} at {station} for {span}.",
        "I need a {kind} for {span}, from {station}.",
        "can you hold a {kind} at {station}? I'll ride for {span}.",
        "book me {span} on a {kind}, pick-up at {station}.",
    ],
    "cancel_reservation": [
        "cancel {reservation}.",
        "I no longer need booking {reservation}.",
        "drop my reservation, the code is {reservation}.",
        "{reservation} was a mistake, call it off.",
    ],
    "report_damage": [
        "on bike {bike} {fault}.",
        "{fault}, it's number {bike}.",
        "I just returned #{bike} and {fault}.",
        "someone should look at bike {bike}: {fault}.",
    ],
    "send_invoice": [
        "send my invoice for {month} {year}.",
        "I need the bill from {month} {year}.",
        "could I get the {year} receipt for {month}?",
        "my employer wants the statement of {month} {year}.",
    ],
    "add_credit": [
        "add {amount} euros.",
        "top up my account by {amount} euros.",
        "put {amount} EUR on my balance.",
        "I'm low on credit, load {amount} euros.",
    ],
}
RESULTS = {
    "count_bikes": "3 free",
    "reserve_bike": "reserved",
    "cancel_reservation": "cancelled",
    "report_damage": "reported",
    "send_invoice": "sent",
    "add_credit": "added",
}
NO_CALL = {
    "Which reservation? Please give its code.": ["cancel my reservation.", "drop my booking."],
    "What is the bike's number?": ["{fault} on my bike.", "{fault}."],
    "How many euros?": ["top up my account.", "I want more credit."],
    "For which month and year?": ["send me an invoice.", "I need a bill."],
    "At which station?": ["reserve a {kind} for {span}.", "is a {kind} free?"],
    "For how long?": ["reserve a {kind} at {station}."],
    "You are welcome.": ["thanks, the {kind} was great.", "got the {month} invoice, thank you."],
    "I cannot help with that.": [
        "when does {station} open?",
        "will it rain in {month}?",
        "do you sell helmets?",
        "change my password.",
        "how do I get to {station} by bus?",
    ],
}
OPENINGS = ["", "", "", "Hi, ", "Hello! ", "Quick one: ", "Hey, ", "Good morning, "]


def draw(chance):
    """The words for a task's blanks, and the arguments of each tool for them."""
    station, kind, part = (chance.choice([*each]) for each in (STATIONS, KINDS, FAULTS))
    span, amount = chance.choice([*SPANS]), chance.choice([*AMOUNTS])
    month, year = chance.randint(1, 12), chance.randint(2023, 2027)
    bike, reservation = chance.randint(10, 9999), f"R{chance.randint(1000, 9999)}"
    words = {
        "station": chance.choice(STATIONS[station]),
        "kind": chance.choice(KINDS[kind]),
        "fault": chance.choice(FAULTS[part]),
        "month": chance.choice([calendar.month_name, calendar.month_abbr])[month],
        **{"span": span, "amount": amount, "year": year, "bike": bike, "reservation": reservation},
    }
    return words, {
        "count_bikes": {"station": station, "kind": kind},
        "reserve_bike": {"station": station, "kind": kind, "minutes": SPANS[span]},
        "cancel_reservation": {"reservation": reservation},
        "report_damage": {"bike": bike, "part": part},
        "send_invoice": {"month": month, "year": year},
        "add_credit": {"euros": AMOUNTS[amount]},
    }


def task(chance):
    names = chance.choices([*WORDINGS], k=chance.choice([0, 1, 1, 1, 2]))
    asks, calls = [], []
    for name in names:
        words, arguments = draw(chance)
        asks.append(chance.choice(WORDINGS[name]).format(**words))
        calls.append({"function": {"name": name, "arguments": json.dumps(arguments[name])}})
    if calls:
        results = [RESULTS[name] for name in names]
        replies = [
            {"role": "assistant", "content": "", "tool_calls": calls},
            *({"role": "tool", "content": result} for result in results),
            {"role": "assistant", "content": f"Done: {', '.join(results)}."},
        ]
    else:
        answer = chance.choice([*NO_CALL])
        asks = [chance.choice(NO_CALL[answer]).format(**draw(chance)[0])]
        replies = [{"role": "assistant", "content": answer}]
    text = chance.choice(OPENINGS) + chance.choice([" Also, ", " And ", " Then "]).join(asks)
    return {"messages": [{"role": "user", "content": text[0].upper() + text[1:]}, *replies]}


def tasks(count):
    chance = random.Random(0)
    return [task(chance) for _ in range(count)]
