#!/usr/bin/env python3
"""Compares data/prices.toml with LiteLLM's price list, and exits with 1 if a price differs.

The list is model_prices_and_context_window.json in LiteLLM's repository, or its backup in the litellm package.
"""

import argparse
import json
import math
import re
import sys
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

Table = dict[str, Any]

PRICES_PATH = Path(__file__).resolve().parent.parent / "data/prices.toml"
# The prefix of LiteLLM's key for the models of each source.
KEY_PREFIXES = {
    "anthropic": "",
    "openai": "",
    "google": "gemini/",
    "kimi": "moonshot/",
    "glm": "zai/",
    "qwen": "dashscope/",
}
RATE_FIELDS = {
    "input": "input_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "output": "output_cost_per_token",
}


def load_prices() -> Table:
    # tomllib reads TOML 1.0, in which an inline table has no line break and no trailing comma.
    text = re.sub(r",\n\}", " }", PRICES_PATH.read_text(encoding="utf-8"))
    return tomllib.loads(re.sub(r"\n  ", " ", text))


def apply_schedule(entry: Table) -> Table:
    """Returns `entry` with the scheduled changes that are in effect by now."""
    for change in entry.get("scheduled_pricing", []):
        if datetime.fromisoformat(change["effective_at"]) <= datetime.now(UTC):
            entry = entry | change
    return entry


def list_rates(price: Table, entry: Table) -> Iterator[tuple[str, float, float]]:
    """Yields a name, our rate and LiteLLM's, in USD per million tokens."""
    above_tokens = price.get("above", 0)
    recurring = [item for item in price.get("discounts", []) if "until" not in item]
    off_peak_factor = recurring[0]["multiplier"] if recurring else 1
    for key, field in RATE_FIELDS.items():
        rate: float = price.get(key) or price["input"]
        if entry.get(field):
            yield key, rate, entry[field] * 1e6
        if off_peak_rate := entry.get("off_peak_pricing", {}).get(field):
            yield f"off-peak {key}", rate * off_peak_factor, off_peak_rate * 1e6
        for name, long_rate in entry.items():
            if tier := re.fullmatch(rf"{field}_above_(\d+)k_tokens", name):
                rates = price["long"] if int(tier[1]) * 1000 == above_tokens else price
                label = f"{key} above {tier[1]}k"
                yield label, rates.get(key, rates["input"]), long_rate * 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("litellm_json", type=Path)
    litellm = json.loads(parser.parse_args().litellm_json.read_bytes())

    compared_count = mismatch_count = 0
    for name, model in load_prices()["models"].items():
        if "price" not in model:
            continue
        source, model_id = name.split(":", 1)
        entry = litellm.get(KEY_PREFIXES.get(source, f"{source}/") + model_id, {})
        if RATE_FIELDS["input"] not in entry:
            print(f"{name}: not in LiteLLM's list")
            continue
        compared_count += 1
        for label, ours, listed in list_rates(model["price"], apply_schedule(entry)):
            if not math.isclose(ours, listed, rel_tol=1e-6):
                mismatch_count += 1
                print(f"{name}: {label} is {ours:g}, and {listed:g} in LiteLLM's list")
    print(f"{compared_count} models compared, {mismatch_count} rates differ")
    return 1 if mismatch_count else 0


if __name__ == "__main__":
    sys.exit(main())
