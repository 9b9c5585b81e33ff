import re
from html import unescape

import opengrade
from tests.pages import shop


def test_every_link_opens_whatever_the_experiments_came_to(og, client, store):
    rows = shop.rows(2)

    def crash(item, params=None):
        raise ValueError("down")

    def broken(sample):
        raise ValueError("no score")

    @opengrade.metric(lower_is_better=True)
    def dollars(sample):
        return -1e12 if sample.item_id == "q0" else 3e-9

    first = shop.evaluate(og, "first", dataset=rows, metrics=[dollars, broken], group_by="area")
    og.evaluate(dataset=rows, task=crash, baseline=first, repeats=2)
    og.evaluate(dataset=[{"input": {"a": [1]}}], task=lambda item: [2], metrics=[], baseline=first)
    og.evaluate_retrieval(dataset=rows, retriever=lambda query: [], k=2, baseline=first)
    og.sweep(dataset=rows, task=crash, grid={"k": [1, {"a": 2}]}, baseline=first)
    for status in ("created", "cancelled"):
        changes = {"id": status, "status": status, "means": {}, "experiment_metrics": {}}
        changes |= {"experiment_model_config": {"sweep": "s"}, "baseline_experiment_id": first.id}
        store.create_experiment(first.experiment.model_copy(update=changes))

    # A filter changes only which items are listed, so each is followed once.
    pending, seen = ["/"], set()
    while pending:
        reply = client.get(url := pending.pop())
        assert reply.status_code == 200, url
        assert not re.search(r"\bnan\b|\binf\b|(?<!faint.)>None<| style=", reply.text), url
        for link in map(unescape, re.findall(r'<a [^>]*href="([^"#]*)', reply.text)):
            kind = re.sub(r"&(show|order|stage|metric|group|span)=[^&]*", "", link)
            key = kind if "item=" in link or kind == link else link.rpartition("&")[2]
            if key not in seen:
                seen.add(key)
                pending.append(link)
    assert len(seen) > 50
