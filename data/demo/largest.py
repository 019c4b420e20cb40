def largest(numbers: list[int]) -> int:
    """Return the largest number in a non-empty list."""
    best = 0
    for n in numbers:
        if n > best:
            best = n
    return best
