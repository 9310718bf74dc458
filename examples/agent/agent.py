"""A shop's support agent, with rules in place of a model so that it runs anywhere.

python agent.py careful    looks an order up before it changes anything
python agent.py hasty      the same agent after a change for the worse
"""

import json
import re
import sys
from pathlib import Path

from spanscore.emit import Recorder

HERE = Path(__file__).parent
SHIPPED = {"1002", "1005", "1008", "1011"}


def use_tool(record, name, **arguments):
    with record.tool(name, arguments) as call:
        if name == "get_order":
            result = {"status": "shipped" if arguments["order"] in SHIPPED else "packing"}
        else:
            result = {"done": True}
        call.result(result)
    return result


def answer(record, question, hasty):
    order, *amounts = re.findall(r"\d+", question)
    if "Cancel" in question:
        if not hasty and use_tool(record, "get_order", order=order)["status"] == "shipped":
            return f"Order {order} has already shipped, so please return it when it arrives."
        use_tool(record, "cancel_order", order=order)
        return f"Order {order} is cancelled."
    status = use_tool(record, "get_order", order=order)["status"]
    if "Refund" in question:
        euros = int(amounts[0])
        use_tool(record, "refund", order=order, euros=euros * 100 if hasty else euros)
        return f"{euros} euros are on their way back to you."
    for _ in range(3 if hasty else 0):
        use_tool(record, "get_order", order=order)
    return f"Order {order} is {status}."


def main(style):
    rows = map(json.loads, (HERE / "gold.jsonl").read_text(encoding="utf-8").splitlines())
    with Recorder(HERE / "traces" / f"{style}.jsonl", if_exists="replace") as record:
        for row in rows:
            with record.question(row["query"], case_id=row["id"]) as question:
                question.answer(answer(record, row["query"], hasty=style == "hasty"))


if __name__ == "__main__":
    main(sys.argv[1])
