"""Writes the made-up files that the tutorials use."""

import csv
import datetime
import math
import random
from pathlib import Path

HERE = Path(__file__).parent
CONTRACTS = {"monthly": 0.9, "one year": -0.6, "two years": -1.6}  # what each adds to the log odds of leaving
PHRASES = {
    ("billing", "invoice"): ["I need a copy of my invoice", "the invoice shows a wrong address", "where is my receipt"],
    ("billing", "refund"): ["I was charged twice", "please refund last month", "I want my money back"],
    ("account", "password"): ["I forgot my password", "the reset link has expired", "I cannot sign in"],
    ("account", "cancel"): ["please close my account", "how do I end my contract", "I am moving abroad"],
    ("network", "outage"): ["there is no signal here", "the line has been dead all day", "calls keep dropping"],
    ("network", "slow"): ["pages take ages to load", "the speed is very low", "videos stall every evening"],
}
OPENINGS = ["Hello,", "Hi team,", "Good morning,", "Once again:", "Urgent:"]
ENDINGS = ["Thanks.", "Can you help?", "Please call me.", "This is my second message."]


def customer(number: int, draw: random.Random) -> dict[str, object]:
    contract, months = draw.choices(list(CONTRACTS), [5, 2, 2])[0], int(draw.triangular(1, 72, 1))
    charge, calls = draw.uniform(20, 110), int(draw.expovariate(0.7))
    log_odds = CONTRACTS[contract] - 0.6 * math.log(months) + 0.02 * (charge - 60) + 0.4 * calls - 0.4
    return {
        "customer_id": f"{number:06}",
        "last_login": datetime.date(2025, 10, 31) - datetime.timedelta(draw.randrange(28)),
        "contract": contract,
        "months": months,
        "monthly_charge": f"${charge:.2f}" if draw.random() > 0.02 else "",
        "support_calls": calls,
        "region": draw.choice(["north", "south", "east", "west"]),
        "churned": "yes" if draw.random() < 1 / (1 + math.exp(-log_odds)) else "no",
    }


def ticket(draw: random.Random) -> dict[str, object]:
    topics = draw.sample(list(PHRASES), draw.choices([1, 2, 3], [7, 2, 1])[0])
    body = ". Also, ".join(draw.choice(PHRASES[topic]) for topic in topics)
    text = f"{draw.choice(OPENINGS)} {body}. {draw.choice(ENDINGS)}"
    return {"text": text, "team": topics[0][0], "tags": ";".join(tag for _, tag in topics)}


def write(name: str, rows: list[dict[str, object]], without: str = "") -> None:
    with (HERE / name).open("w", newline="") as file:
        names = [name for name in rows[0] if name != without]
        writer = csv.DictWriter(file, names, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    draw = random.Random(0)
    customers = [customer(number, draw) for number in draw.sample(range(100_000), 2000)]
    write("churn/history.csv", customers[:1500])
    write("churn/next-month.csv", customers[1500:1800])
    write("churn/current.csv", customers[1800:], without="churned")
    write("tickets.csv", [ticket(draw) for _ in range(600)])
