"""Exports the pages of every language for a shop's import. Usage: export.py FILE"""

import csv
import json
import sys
from pathlib import Path


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


rows = [["language", "sku", "title", "description", "selling_points", "faq"]]
for path in sorted(Path().glob("pages.*.json")):
    for page in json.loads(path.read_text(encoding="utf-8-sig")):
        faq = [f"{item['question']} {item['answer']}" for item in page["faq"]]
        texts = [page["sku"], page["title"], page["description"]]
        texts += ["\n".join(page["selling_points"]), "\n".join(faq)]
        rows.append([path.suffixes[0][1:], *map(as_text, texts)])

with open(sys.argv[1], "w", encoding="utf-8-sig", newline="") as file:
    csv.writer(file).writerows(rows)
print(f"Exported {len(rows) - 1} pages to {sys.argv[1]}.")
