"""Serve requests: decode, wrap in objects, index, format and encode. Short-lived small objects."""
import collections
import dataclasses
import json


@dataclasses.dataclass
class Order:
    customer: str
    items: list
    total: float


def decode(text):
    fields = json.loads(text)
    items = [(item["name"], item["count"] * item["price"]) for item in fields["items"]]
    return Order(fields["customer"].title(), items, sum(price for _, price in items))


def request(number):
    items = [{"name": f"part-{(number + i) % 977}", "count": i + 1, "price": number % 89 / 4}
             for i in range(number % 7 + 1)]
    return json.dumps({"customer": f"customer {number % 5003}", "items": items})


def serve(count):
    recent = collections.defaultdict(lambda: collections.deque(maxlen=4))
    written = 0
    for number in range(count):
        order = decode(request(number))
        recent[order.customer].append(order)
        lines = sorted(f"{name:>12} {price:8.2f}" for name, price in order.items)
        written += len("\n".join(lines))
    return written


print(serve(100000))
