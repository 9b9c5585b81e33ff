"""A made-up handbook, and a scripted model that writes questions about it."""

import json
import random
import re

FACT = re.compile(r"The (\w+) depot in (\w+) stores (\d+) crates")


def name(number):
    """A word that no other number has, even in its first five letters."""
    return "".join(random.Random(number).choices("bcdfgklmnprstvz", k=5)).capitalize() + "on"


def fact(number):
    return (
        f"The {name(number)} depot in {name(-number - 10**6)} stores {number + 100} crates of tea."
    )


def handbook(files=10, facts=10):
    """Files by name, in which each paragraph has two facts."""
    pages = {}
    for file in range(files):
        numbers = range(file * facts, (file + 1) * facts, 2)
        pages[f"page{file}.md"] = "\n\n".join(f"{fact(n)} {fact(n + 1)}" for n in numbers)
    return pages


def write_folder(folder, pages):
    for file, text in pages.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text, "utf-8")
    return folder


def material(request):
    return json.JSONDecoder().raw_decode(request["messages"][-1]["content"])[0]


def fields(request):
    return re.findall(r'"(\w+)": <', request["messages"][-1]["content"])


def good_reply(request):
    shown, wanted = material(request), fields(request)
    if "score" in wanted:
        return {"reason": "They name no manager.", "score": 0}
    if "first" in shown:
        (one, _, size), (other, _, more) = (
            FACT.search(p["quote"]).groups() for p in shown.values()
        )
        return {
            "question": f"How big are {one} and {other}?",
            "answer": f"{size} and {more} crates",
        }
    depot, town, size = FACT.search(shown["quote"]).groups()
    if wanted == ["question"]:
        return {"question": f"Who manages {depot} at {town}?"}
    if "first_question" in wanted:
        earlier, _, held = FACT.findall(shown["before"])[-1]
        first = {"first_question": f"How big is {earlier}?", "first_answer": f"{held} crates"}
        return first | {"question": f"And how about the one at {town}?", "answer": size}
    return {"question": f"How much does {depot} at {town} hold?", "answer": f"{size} crates"}


def script(endpoint, reply=good_reply):
    """Have the endpoint answer with a function's dict, text, or (status, body, headers)."""

    def answer(request):
        said = reply(request)
        if isinstance(said, tuple):
            return said
        return endpoint.completion(said if isinstance(said, str) else json.dumps(said))

    endpoint.reply = answer
    return endpoint
