"""Find out whether an agent calls the right tools, with the right arguments.

    python examples/agent.py

It runs offline: a few rules stand in for the model that picks a tool. Put in your own agent.
"""

import re

from opengrade import Opengrade, trace

ORDERS = [f"A-{number}" for number in range(101, 109)]
QUESTIONS = [
    {
        "input": f"Where is my order {order}? I'd like it, not a refund.",
        "expected_tools": [{"name": "order_status", "arguments": {"order_id": order}}],
    }
    for order in ORDERS
] + [
    {"input": "Please refund A-200.", "expected_tools": ["refund_order"]},
    {"input": "Thank you!", "expected_tools": []},
]


@trace("order_status", kind="TOOL")
def order_status(order_id):
    return f"Order {order_id} left the warehouse yesterday."


@trace("refund_order", kind="TOOL")
def refund_order(order_id):
    return f"Order {order_id} was refunded."


def agent(wants_refund):
    def ask(question):
        if not (order := re.search(r"A-\d+", question)):
            return "You're welcome."
        tool = refund_order if re.search(wants_refund, question) else order_status
        return tool(order[0])

    return ask


og = Opengrade()
before = og.evaluate(dataset=QUESTIONS, task=agent("refund"), name="any mention of a refund")
print(before.summary())
print(before.items[0].results["tool_match"].explanation, end="\n\n")
after = og.evaluate(dataset=QUESTIONS, task=agent(r"refund A-"), baseline=before)
print(after.summary())
