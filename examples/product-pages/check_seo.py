"""Checks product pages against the SEO rules. Usage: check_seo.py PAGES [ORIGINAL]"""

import json
import sys
from pathlib import Path
from typing import Any

Page = dict[str, Any]


def read(path: str) -> list[Page]:
    pages: list[Page] = json.loads(Path(path).read_text(encoding="utf-8-sig"))
    return pages


def problems(pages: list[Page], original: list[Page]) -> list[str]:
    found = []
    titles = [page["title"] for page in pages + original]
    for page in pages:
        rules = {
            "the title needs 10 to 60 characters": 10 <= len(page["title"]) <= 60,
            "another page has the same title": titles.count(page["title"]) == 1,
            "the description needs 50 to 160 characters": (
                50 <= len(page["description"]) <= 160
            ),
            "it needs three selling points": len(page["selling_points"]) >= 3,
            "it needs two questions": len(page["faq"]) >= 2,
        }
        found += [f"{page['sku']}: {rule}" for rule, kept in rules.items() if not kept]
    if original and [p["sku"] for p in pages] != [p["sku"] for p in original]:
        found.append("the skus differ from those of the original")
    return found


if __name__ == "__main__":
    original = read(sys.argv[2]) if len(sys.argv) > 2 else []
    sys.exit("\n".join(problems(read(sys.argv[1]), original)) or None)
